"""Whether a plan is done in time, and which claims would be cut short if it were forced to be."""

from collections.abc import Iterator
from typing import NamedTuple

from clusterctl.model.clock import format_duration, format_instant
from clusterctl.model.cluster import Cluster
from clusterctl.model.fields import Duration, Instant
from clusterctl.model.plans import DrainPlan
from clusterctl.model.timing import Mode, Timing
from clusterctl.model.verdicts import Blocker
from clusterctl.model.words import counted, listed
from clusterctl.planners.timing.stopping import stop_of
from clusterctl.planners.timing.timeline import Pace, Timeline, timeline

_HARSHER: dict[Mode, tuple[Mode, ...]] = {
    "graceful": ("quick", "fast"),
    "quick": ("fast",),
    "fast": (),
}
_COSTS = {"quick": "ends retirement at once", "fast": "kills every claim at once"}


class CutShort(NamedTuple):
    """A claim that may still be on its agent when time is up."""

    claim: str
    agent: str
    told: Instant
    gone: Instant


class Overrun(NamedTuple):
    late: Duration
    cut_short: tuple[CutShort, ...]
    blockers: tuple[Blocker, ...]


def overrun(cluster: Cluster, plan: DrainPlan, timing: Timing, line: Timeline) -> Overrun | None:
    """How the plan misses the `deadline` or `empty_by` of its timing, if it does."""
    misses = _misses(line, timing)
    if not misses:
        return None
    rule = min(misses, key=lambda name: misses[name][0])
    limit, reached = misses[rule]
    fix = _fix(cluster, plan, timing, line)
    cut = tuple(_cut_short(cluster, plan, timing.mode, line, limit))
    by_job: dict[str, list[CutShort]] = {}
    for each in sorted(cut, key=lambda each: each.told - each.gone):
        by_job.setdefault(cluster.claims[each.claim].job, []).append(each)
    blockers = [
        Blocker(rule, job, _explain(cluster, claims, line.start, limit), fix)
        for job, claims in by_job.items()
    ]
    if not blockers:
        message = (
            "Every claim is gone in time, but start-up and service last until"
            f" {format_instant(reached)}, {format_duration(reached - limit)} too late."
        )
        blockers = [Blocker(rule, "the plan", message, fix)]
    return Overrun(max(end - due for due, end in misses.values()), cut, tuple(blockers))


def _misses(line: Timeline, timing: Timing) -> dict[str, tuple[Instant, Instant]]:
    """For each limit that is missed: the limit, and when the plan gets there."""
    emptied = line.waves[-1].emptied if line.waves else line.start
    limits = {"deadline": (timing.deadline, line.end), "empty-by": (timing.empty_by, emptied)}
    return {
        rule: (due, end) for rule, (due, end) in limits.items() if due is not None and end > due
    }


def _cut_short(
    cluster: Cluster, plan: DrainPlan, mode: Mode, line: Timeline, limit: Instant
) -> Iterator[CutShort]:
    retiring, seen = Pace(cluster).retiring, set()
    for wave, span in zip(plan.waves, line.waves, strict=True):
        for step, begins in zip(wave.steps, span.steps, strict=True):
            for move in step if span.emptied > limit else ():
                claim = cluster.claims[move.claim]
                told = span.start if claim.job in retiring else begins
                stop = stop_of(cluster, claim, mode)
                over = stop.ends is not None and stop.ends <= limit
                if (gone := stop.end(told)) > limit and not over and claim.id not in seen:
                    seen.add(claim.id)
                    yield CutShort(claim.id, move.source, told, gone)


def _explain(cluster: Cluster, claims: list[CutShort], start: Instant, limit: Instant) -> str:
    last = max(claims, key=lambda each: each.gone)
    job = cluster.jobs[cluster.claims[last.claim].job]
    causes = []
    if last.told > start:
        causes.append(f"has its turn only after {format_duration(last.told - start)}")
    if last.gone > last.told:
        why = "to finish or retire" if job.on_drain == "finish" else "to stop (its grace period)"
        causes.append(f"may take {format_duration(last.gone - last.told)} {why}")
    names = listed(each.claim for each in claims)
    who = "it" if len(claims) == 1 else last.claim
    return (
        f"{counted(len(claims), 'claim')} would be cut short: {names}. On {last.agent}, {who}"
        f" {' and '.join(causes)}, which is {format_duration(last.gone - limit)} too late."
    )


def _fix(cluster: Cluster, plan: DrainPlan, timing: Timing, line: Timeline) -> str:
    later = [
        f"--deadline {format_duration(end - line.start)}"
        if rule == "deadline"
        else f"--empty-by {format_instant(end)}"
        for rule, (_, end) in _misses(line, timing).items()
    ]
    fix = f"Allow more time, with {' and '.join(later)}"
    for mode in _HARSHER[timing.mode]:
        if not _misses(timeline(cluster, plan, timing._replace(mode=mode)), timing):
            return f"{fix}; or use --mode {mode}, which {_COSTS[mode]}."
    return f"{fix}."
