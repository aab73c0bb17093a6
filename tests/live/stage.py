"""Putting a scenario on the control plane, and taking it off again."""

import time
from collections import Counter

from tests.live.control_plane import path_of, wait_for
from tests.live.scenario import NAMESPACES, PRIORITIES
from tests.live.stand_ins import StandIns, app_of, condition, is_healthy, is_leaving
from tests.support import kubernetes as k

_QUIET = 3
"""Seconds without an event after which nothing more will happen: above the scheduler's back-off."""
_NAMESPACED = (
    "/apis/policy/v1/namespaces/{}/poddisruptionbudgets",
    "/apis/apps/v1/namespaces/{}/deployments",
    "/apis/apps/v1/namespaces/{}/replicasets",
    "/apis/apps/v1/namespaces/{}/statefulsets",
    "/apis/apps/v1/namespaces/{}/daemonsets",
    "/apis/batch/v1/namespaces/{}/jobs",
    "/api/v1/namespaces/{}/pods",
    "/api/v1/namespaces/{}/persistentvolumeclaims",
)
_CLUSTER_WIDE = ("/api/v1/persistentvolumes", "/apis/storage.k8s.io/v1/csinodes", "/api/v1/nodes")


class Stage:
    def __init__(self, plane):
        self.plane = plane
        self._stand_ins = StandIns(plane)
        self.audit = self._stand_ins.audit
        for name, labels in NAMESPACES.items():
            plane.create(k.thing("Namespace", name, {"labels": labels}))
            accounts = f"/api/v1/namespaces/{name}/serviceaccounts"
            wait_for("a service account", lambda path=accounts: plane.items(path))
        for name, value in PRIORITIES.items():
            plane.create(k.thing("PriorityClass", name, value=value))

    def fill(self, scenario):
        """The real scheduler places the pods, and may leave some pending."""
        for thing in (*scenario.nodes, *scenario.storage, *(a.manifest() for a in scenario.apps)):
            self.plane.create(thing)
        self.settle(scenario)

    def trim(self, scenario):
        """Scale each workload down to what was placed, then put its budget on."""
        while waiting := Counter(map(app_of, self.pending())):
            for app in scenario.apps:
                if app.name in waiting:
                    self._shrink(app, waiting[app.name])
            self.settle(scenario)
        for app in scenario.apps:
            if app.budget:
                self.plane.create(app.pdb())
        self.settle(scenario)

    def _shrink(self, app, by):
        if app.kind == "DaemonSet":
            app.replicas = 0
            self.plane.request("DELETE", path_of(app.manifest()))
            return
        app.replicas -= by
        size = {"parallelism" if app.kind == "Job" else "replicas": app.replicas}
        self.plane.request("PATCH", path_of(app.manifest()), {"spec": size})

    def settle(self, scenario):
        """Wait until every pod exists, and is ready or has been turned down by the scheduler."""
        began = time.monotonic()

        def is_settled():
            self._stand_ins.check()
            pods = self.audit.current()
            return (
                Counter(map(app_of, pods)) == Counter({a.name: a.replicas for a in scenario.apps})
                and all(is_healthy(pod) or _is_refused(pod) for pod in pods)
                and time.monotonic() - max(began, self.audit.changed) > _QUIET
                and all(map(_is_current, self.plane.items("/apis/policy/v1/poddisruptionbudgets")))
            )

        wait_for("the pods to settle", is_settled, seconds=400)

    def pending(self):
        return [pod for pod in self.audit.current() if not pod["spec"].get("nodeName")]

    def clear(self):
        self.audit.start(())
        at_once = {"gracePeriodSeconds": 0, "propagationPolicy": "Background"}

        def is_clear():
            for path in (each.format(name) for each in _NAMESPACED for name in NAMESPACES):
                self.plane.request("DELETE", path, at_once)
            time.sleep(1)
            return not self.plane.items("/api/v1/pods")

        wait_for("the pods to go", is_clear)
        for path in _CLUSTER_WIDE:
            self.plane.request("DELETE", path)


def _is_refused(pod):
    refused = condition(pod, "PodScheduled").get("reason") == "Unschedulable"
    return refused and not is_leaving(pod) and not pod["status"].get("nominatedNodeName")


def _is_current(pdb):
    return pdb["status"].get("observedGeneration") == pdb["metadata"]["generation"]
