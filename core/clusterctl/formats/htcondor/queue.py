"""The names of jobs, and which job runs on which slot."""

from collections.abc import Iterable, Sequence
from operator import itemgetter

from clusterctl.formats.discrepancies import Discrepancies
from clusterctl.formats.htcondor.ads import Ad

IDLE = 1
RUNNING = (2, 6, 7)
"""Running, sending its output, or suspended."""

_NO_SLOT_UNIVERSES = (7, 9, 12)
"""Scheduler, grid and local jobs never ask for a slot."""


class Queue:
    """Jobs go by `13.0`, or by `schedd#13.0` if the dump has those of several schedds."""

    def __init__(self, ads: Sequence[Ad], claimed: Iterable[Ad], found: Discrepancies) -> None:
        ordered = sorted(zip(map(_order, ads), ads, strict=True), key=itemgetter(0))
        schedds = {*(order[0] for order, _ in ordered), *map(_schedd, claimed)}
        self._qualified = len(schedds - {""}) > 1
        self.jobs: dict[str, Ad] = {}
        self._on_slot: dict[str, str] = {}
        for (schedd, cluster, process), ad in ordered:
            name = self._name(schedd, f"{cluster}.{process}")
            if name in self.jobs:
                found.add("listed-twice", name, f"job {name} is listed twice; it counts once")
            elif ad.get("JobUniverse") not in _NO_SLOT_UNIVERSES:
                self.jobs[name] = ad
                if ad.get("JobStatus") in RUNNING:
                    self._on_slot[ad.text("RemoteHost")] = name

    def _name(self, schedd: str, number: str) -> str:
        return f"{schedd}#{number}" if self._qualified else number

    def job_on(self, slot: Ad) -> str:
        """The name of a claimed slot's job, or the slot's own if there is no telling."""
        if slot.get("Activity") == "Idle":
            return slot.text("Name")
        parts = slot.text("GlobalJobId").rsplit("#", 2)
        if len(parts) == 3 and parts[1]:
            return self._name(parts[0], parts[1])
        if job := self._on_slot.get(slot.text("Name")):
            return job
        return (not self._qualified and slot.text("JobId")) or slot.text("Name")


def _schedd(ad: Ad) -> str:
    return ad.text("GlobalJobId").rsplit("#", 2)[0]


def _order(ad: Ad) -> tuple[str, int, int]:
    cluster, process = ad.get("ClusterId"), ad.get("ProcId")
    if not (type(cluster) is type(process) is type(ad.get("JobStatus")) is int):
        raise ad.fault("needs whole numbers as ClusterId, ProcId and JobStatus")
    return _schedd(ad), cluster, process
