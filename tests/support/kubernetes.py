"""Kubernetes objects for tests, with only the fields that matter to a case."""

import json

from clusterctl.formats.loader import loads

HOST = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
HARD = "requiredDuringSchedulingIgnoredDuringExecution"

_GROUPS = {
    "PodDisruptionBudget": "policy/v1",
    "PriorityClass": "scheduling.k8s.io/v1",
    "CSINode": "storage.k8s.io/v1",
    **dict.fromkeys(("Deployment", "StatefulSet", "DaemonSet"), "apps/v1"),
    **dict.fromkeys(("Job", "CronJob"), "batch/v1"),
}


def thing(kind, name, metadata=None, **body):
    """Any object. `name` may be `namespace/name`."""
    namespace, _, name = name.rpartition("/")
    metadata = {"name": name, **({"namespace": namespace} if namespace else {}), **(metadata or {})}
    return {"apiVersion": _GROUPS.get(kind, "v1"), "kind": kind, "metadata": metadata, **body}


def node(name, cpu="4", memory="64Gi", labels=None, pods="110", **spec):
    status = {
        "allocatable": {"cpu": cpu, "memory": memory, "pods": pods},
        "conditions": [{"type": "Ready", "status": "True"}],
    }
    labels = {HOST: name, **(labels or {})}
    return thing("Node", name, {"labels": labels}, spec=spec, status=status)


def container(name="main", ports=(), restartPolicy=None, **requests):  # noqa: N803
    body = {"name": name, "image": "example.invalid/app:1", "resources": {"requests": requests}}
    return body | {"ports": list(ports) or None, "restartPolicy": restartPolicy}


def pod(
    name, on=None, cpu="1", *, owner="ReplicaSet", labels=None, metadata=None, status=None, **spec
):
    """A ready pod, or a waiting one. `web-0` belongs to `web`, and has the label `app: web`."""
    app = name.rpartition("/")[2].rsplit("-", 1)[0]
    kind, _, controller = (owner or "").partition("/")
    owners = [{"kind": kind, "name": controller or app, "controller": True}] if owner else []
    metadata = {"labels": {"app": app, **(labels or {})}, "ownerReferences": owners} | (
        metadata or {}
    )
    spec = {"containers": [container(cpu=cpu)], "nodeName": on, **spec}
    state = {"phase": "Running", **ready(True)} if on else {"phase": "Pending"}
    return thing("Pod", name, metadata, spec=spec, status=state | (status or {}))


def ready(is_ready):
    return {"conditions": [{"type": "Ready", "status": str(is_ready)}]}


def replicas(app, nodes, cpu="1", **more):
    return [pod(f"{app}-{n}", on, cpu, **more) for n, on in enumerate(nodes.split())]


def matching(**labels):
    return {"matchLabels": labels}


def expression(key, operator, *values):
    return {"key": key, "operator": operator, "values": list(values)}


def node_terms(*terms):
    """A node selector. Each term is a list of expressions."""
    return {"nodeSelectorTerms": [{"matchExpressions": term} for term in terms]}


def shuns(selector, per=HOST, **term):
    return {"podAntiAffinity": {HARD: [{"labelSelector": selector, "topologyKey": per, **term}]}}


def seeks(selector, per=HOST, **term):
    return {"podAffinity": shuns(selector, per, **term)["podAntiAffinity"]}


def spread(selector, per=ZONE, **more):
    rule = {"labelSelector": selector, "topologyKey": per, "maxSkew": 1}
    return [{**rule, "whenUnsatisfiable": "DoNotSchedule", **more}]


def pdb(name, selector, status=None, **spec):
    return thing("PodDisruptionBudget", name, spec={"selector": selector, **spec}, status=status)


def mounts(*claims):
    return [{"name": name, "persistentVolumeClaim": {"claimName": name}} for name in claims]


def volume(claim, zone=None, driver=None, mode="ReadWriteOnce", labels=None):
    """A bound claim and its volume."""
    name = f"pv-{claim.replace('/', '-')}"
    disk = {"accessModes": [mode], "capacity": {"storage": "1Gi"}}
    if zone:
        disk["nodeAffinity"] = {"required": node_terms([expression(ZONE, "In", zone)])}
    if driver:
        disk["csi"] = {"driver": driver, "volumeHandle": name}
    binding = {
        "accessModes": [mode],
        "resources": {"requests": {"storage": "1Gi"}},
        "volumeName": name,
    }
    bound = {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}
    return [
        thing("PersistentVolume", name, {"labels": labels}, spec=disk),
        thing("PersistentVolumeClaim", claim, bound, spec=binding),
    ]


def attach_limit(name, driver, count):
    drivers = [{"name": driver, "nodeID": name, "allocatable": {"count": count}}]
    return thing("CSINode", name, spec={"drivers": drivers})


def dump(*objects):
    """The text that kubectl would print for objects, and lists of objects."""
    items = [item for each in objects for item in (each if isinstance(each, list) else [each])]
    return json.dumps({"apiVersion": "v1", "items": items, "kind": "List"})


def imported(*objects):
    return loads(dump(*objects))
