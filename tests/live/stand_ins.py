"""What kubelets and the node-lifecycle controller would do, and an audit of every pod event."""

import queue
import threading
import time
from contextlib import suppress
from datetime import UTC, datetime
from http.client import HTTPException

from tests.live.control_plane import ApiError, path_of

CORDON_TAINT = {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}
_LAG = 0.2
"""Seconds for a pod to start or stop, so that a drain which does not wait is caught."""


def name_of(pod):
    return f"{pod['metadata']['namespace']}/{pod['metadata']['name']}"


def app_of(pod):
    return pod["metadata"]["labels"]["app"]


def condition(pod, kind):
    return next((c for c in pod["status"].get("conditions", ()) if c["type"] == kind), {})


def is_leaving(pod):
    return "deletionTimestamp" in pod["metadata"]


def is_healthy(pod):
    return condition(pod, "Ready").get("status") == "True" and not is_leaving(pod)


def _state(event, pod):
    node = pod["spec"].get("nodeName")
    if not node:
        return f"waits {condition(pod, 'PodScheduled').get('message', '')}"
    if event == "DELETED":
        return f"gone from {node}"
    if is_leaving(pod):
        return f"leaves {node} {condition(pod, 'DisruptionTarget').get('reason', '')}"
    return f"{'ready' if is_healthy(pod) else 'starts'} on {node}"


class Audit:
    """Counts healthy pods itself, from the API server's events. It trusts no budget's status."""

    def __init__(self):
        self.pods = {}
        self.changed = time.monotonic()
        self.start(())

    def start(self, budgets):
        """`budgets` are triples: a name, the apps covered, and how many must stay healthy."""
        self._budgets = budgets
        self.broken, self.preempted, self.evictions = set(), set(), 0
        self.journal = []

    def see(self, event, pod):
        uid, self.changed = pod["metadata"]["uid"], time.monotonic()
        before = self.pods.get(uid)
        if event == "DELETED":
            self.pods.pop(uid, None)
        else:
            self.pods[uid] = pod
        if (state := _state(event, pod)) != (before and _state("", before)):
            self.journal.append(f"{self.changed:.2f} {name_of(pod)} {state}\n")
        if condition(pod, "DisruptionTarget").get("reason") == "PreemptionByScheduler":
            self.preempted.add(name_of(pod))
        if before and is_healthy(before) and (event == "DELETED" or not is_healthy(pod)):
            self.evictions += 1
            for name, apps, least in self._budgets:
                healthy = sum(is_healthy(p) and app_of(p) in apps for p in self.pods.values())
                if app_of(pod) in apps and healthy < least:
                    self.broken.add(f"{name} fell to {healthy}, under {least}")

    def current(self):
        return list(self.pods.values())


class StandIns:
    def __init__(self, plane):
        self.audit = Audit()
        self._plane = plane
        self._chores = queue.SimpleQueue()
        self._threads = [
            threading.Thread(target=_until_the_server_stops, args=[work], daemon=True)
            for work in (self._watch_pods, self._watch_nodes, self._do_chores)
        ]
        for thread in self._threads:
            thread.start()

    def check(self):
        """An audit that has stopped listening would pass anything."""
        if not all(thread.is_alive() for thread in self._threads):
            raise RuntimeError("the connection to the API server was lost")

    def _watch_pods(self):
        for event, pod in self._plane.watch("/api/v1/pods"):
            self.audit.see(event, pod)
            if event != "DELETED" and pod["spec"].get("nodeName"):
                self._chores.put((time.monotonic() + _LAG, pod))

    def _do_chores(self):
        while True:
            due, pod = self._chores.get()
            time.sleep(max(0, due - time.monotonic()))
            metadata, phase = pod["metadata"], pod["status"]["phase"]
            if is_leaving(pod) and phase == "Failed":
                at_once = {"gracePeriodSeconds": 0, "preconditions": {"uid": metadata["uid"]}}
                self._try("DELETE", path_of(pod), at_once)
            elif is_leaving(pod) or phase == "Pending":
                status = {"phase": "Failed"} if is_leaving(pod) else _running()
                patch = {"metadata": {"resourceVersion": metadata["resourceVersion"]}}
                self._try("PATCH", f"{path_of(pod)}/status", {**patch, "status": status})

    def _watch_nodes(self):
        """Admission taints a new node as not ready, and a cordon brings a taint of its own."""
        for event, node in self._plane.watch("/api/v1/nodes"):
            taints = node["spec"].get("taints", [])
            wanted = [t for t in taints if not t["key"].startswith("node.kubernetes.io/")]
            wanted += [CORDON_TAINT] * node["spec"].get("unschedulable", False)
            if event != "DELETED" and wanted != taints:
                self._try("PATCH", path_of(node), {"spec": {"taints": wanted}})

    def _try(self, method, path, body):
        """The object may have changed or gone since the event; a later event covers that."""
        try:
            self._plane.request(method, path, body)
        except ApiError as error:
            if error.status not in (404, 409):
                raise


def _running():
    now = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
    ready = {"type": "Ready", "status": "True", "lastTransitionTime": now}
    return {"phase": "Running", "startTime": now, "conditions": [ready]}


def _until_the_server_stops(work):
    with suppress(OSError, HTTPException):
        work()
