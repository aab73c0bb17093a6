"""What the user should know about a dump: what it lacks, and what could not be modelled."""

from collections.abc import Collection, Iterator

from clusterctl.formats.kubernetes.nodes import Node
from clusterctl.formats.kubernetes.pods import Pod
from clusterctl.formats.kubernetes.records import DUMP_AGAIN, Dump
from clusterctl.formats.kubernetes.rules import GATE
from clusterctl.model.cluster import Cluster
from clusterctl.model.constraints import OWN_RULE
from clusterctl.model.errors import Notice
from clusterctl.model.words import counted, listed


def gaps(dump: Dump, nodes: Collection[Node], strays: Collection[Pod]) -> Iterator[Notice]:
    """Signs that the dump is not the whole cluster."""
    namespaces = {record.namespace for record in dump.records.get("Pod", {}).values()}
    if not namespaces:
        message = f"the dump has no pods, so every node looks empty; {DUMP_AGAIN}"
        yield Notice("partial-dump", "pods", message)
    elif len(namespaces) == 1 and any(node.has_kubelet for node in nodes):
        message = f"every pod is in the namespace {min(namespaces)}; was -A left out?"
        yield Notice("partial-dump", "pods", message)
    if strays:
        missing = sorted({pod.node for pod in strays})
        message = (
            f"left out {counted(len(strays), 'pod')} on {counted(len(missing), 'node')} that the"
            f" dump does not have: {listed(missing)}"
        )
        yield Notice("partial-dump", missing[0], message)


def doubts(dump: Dump, cluster: Cluster) -> Iterator[Notice]:
    """One notice for each kind of rule that was not modelled."""
    owners: dict[str, set[str]] = {}
    gated, attached = set(), False
    for job in cluster.jobs.values():
        own = [claim for claim in cluster.claims_of[job.id] if claim.volumes or claim.unmodelled]
        for rule in job.unmodelled + tuple(rule for claim in own for rule in claim.unmodelled):
            owners.setdefault(rule.removeprefix(OWN_RULE).strip(), set()).add(job.lasting_name)
        volumes = job.volumes + tuple(volume for claim in own for volume in claim.volumes)
        attached = attached or any(volume.driver for volume in volumes)
        if any(test.key.startswith(GATE) for each in job.where for test in each.requirements):
            gated.add(job.lasting_name)
    for rule, jobs in sorted(owners.items()):
        message = f"not modelled: {rule}, in {counted(len(jobs), 'job')}: {listed(sorted(jobs))}"
        yield Notice("unmodelled", min(jobs), message)
    if gated:
        message = f"pods behind a scheduling gate fit nowhere: {listed(sorted(gated))}"
        yield Notice("scheduling-gate", min(gated), message)
    if attached and "CSINode" not in dump.records:
        message = "the dump has no csinodes, so limits on attached volumes are not checked"
        yield Notice("partial-dump", "csinodes", message)
