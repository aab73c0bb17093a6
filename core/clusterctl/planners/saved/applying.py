"""Checking a saved drain plan against the cluster as it is now."""

from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

from clusterctl.model.cluster import Cluster, by_id
from clusterctl.model.errors import Notice
from clusterctl.model.plans import DrainPlan, PlanError, Wave
from clusterctl.model.saved import SavedPlan
from clusterctl.model.verdicts import DEFAULT_EFFORT, Blocker, Progress, Verdict, no_progress
from clusterctl.model.words import counted, listed
from clusterctl.planners.checker.drain import apply_drain
from clusterctl.planners.drain.planner import plan_drain
from clusterctl.planners.saved.resuming import (
    check_wave_number,
    drain_plan_of,
    mark_serviced,
    serviced,
)
from clusterctl.planners.timing.windows import declines

_REPLAN = "Plan what is left again, with `clusterctl drain --resume PLAN`."


class Applied(NamedTuple):
    verdict: Verdict
    waves: dict[int, Wave]
    """By number, as they hold now. Empty unless the verdict is `ok`."""
    cluster: Cluster | None = None
    blockers: tuple[Blocker, ...] = ()
    warnings: tuple[Notice, ...] = ()
    proved_again: bool = False
    """The moves were found afresh, since a scheduler has renamed and moved claims in between."""


def apply_saved(
    cluster: Cluster,
    record: SavedPlan,
    wave: int | None = None,
    *,
    same_snapshot: bool = False,
    effort: int = DEFAULT_EFFORT,
    progress: Progress = no_progress,
) -> Applied:
    """Apply one wave, or all that are not done yet. Their machines get the label `SERVICED`."""
    plan, done = drain_plan_of(record), serviced(cluster, record)
    left = {
        number: each
        for number, each in enumerate(plan.waves, 1)
        if not (done.issuperset(each.machines) if each.machines else number in record.done)
    }
    check_wave_number(record, wave or 0)
    chosen = {n: w for n, w in left.items() if wave in (None, n)}
    if plan.waves and not chosen:
        subject = "the plan" if wave is None else f"wave {wave}"
        fix = f"Go on with wave {min(left)}." if left else "Nothing is left to do."
        blocker = Blocker("done", subject, "It has been carried out already.", fix)
        return Applied(Verdict.FAIL, {}, blockers=(blocker,))
    warnings = list(declines(cluster, {m for each in chosen.values() for m in each.machines}))
    if skipped := [str(number) for number in left if number < (wave or 0)]:
        message = f"nothing shows that wave{'s' * (len(skipped) > 1)} {listed(skipped)} came first"
        warnings.append(Notice("out-of-order", f"wave {wave}", message))
    if plan.policy.retire:
        cluster = _cordoned(cluster, [m for each in left.values() for m in each.machines])
    # A wave without machines only moves claims, so their names are all that it has.
    by_machine = all(each.machines for each in chosen.values())
    afresh = by_machine and cluster.scheduler is not None and not (same_snapshot and 1 in chosen)
    try:
        if afresh:
            result = _prove_again(cluster, plan, chosen, effort, progress)
        else:
            progress("checking the plan", 0, 0)
            result = Applied(Verdict.OK, chosen, _as_written(cluster, plan, chosen))
    except PlanError as error:
        stale = Blocker("stale", "the plan", f"It stops here: {error}.", _REPLAN)
        result = Applied(Verdict.FAIL, {}, blockers=(stale,))
    machines = (machine for each in result.waves.values() for machine in each.machines)
    return result._replace(
        cluster=result.cluster and mark_serviced(result.cluster, record, machines),
        warnings=(*warnings, *result.warnings),
        proved_again=afresh,
    )


def _cordoned(cluster: Cluster, machines: list[str]) -> Cluster:
    agents = (agent for machine in machines for agent in cluster.machines.get(machine, ()))
    cordoned = by_id(agent._replace(state="cordoned") for agent in agents if agent.state == "up")
    return replace(cluster, agents={**cluster.agents, **cordoned})


def _as_written(cluster: Cluster, plan: DrainPlan, chosen: dict[int, Wave]) -> Cluster:
    # Each run of consecutive waves is checked in one go, on one ledger.
    for _, run in groupby(enumerate(chosen), key=lambda pair: pair[1] - pair[0]):
        numbers = [number for _, number in run]
        part = plan._replace(
            waves=tuple(chosen[number] for number in numbers),
            additions=tuple(new for new in plan.additions if new.machine not in cluster.machines),
        )
        cluster = apply_drain(cluster, part, numbers[0])
    return cluster


def _prove_again(
    cluster: Cluster, plan: DrainPlan, chosen: dict[int, Wave], effort: int, progress: Progress
) -> Applied:
    """Only the machines that are really there count: none is added, from a pool or otherwise."""
    alone = plan.policy._replace(rolling=False, max_down=None, by=None, skip_blocked=False)
    current = given = replace(cluster, pools={})
    waves: dict[int, Wave] = {}
    warnings: list[Notice] = []
    for number, wave in chosen.items():
        progress("proving the waves again", len(waves), len(chosen))
        if missing := [machine for machine in wave.machines if machine not in cluster.machines]:
            raise PlanError(f"wave {number}: there is no machine {listed(missing)}")
        result = plan_drain(current, wave.machines, alone, effort=effort)
        if result.verdict is not Verdict.OK or result.plan is None:
            verdict = result.verdict
            # The waves before it were given other moves than those planned, and that may be why.
            if waves and plan_drain(given, wave.machines, alone, effort=effort).verdict != verdict:
                verdict = Verdict.UNDECIDED
            blockers = [b._replace(message=f"Wave {number}: {b.message}") for b in result.blockers]
            return Applied(verdict, {}, None, tuple(blockers), _not_added(plan))
        current = apply_drain(current, result.plan._replace(policy=plan.policy), number)
        waves[number] = result.plan.waves[0]
        warnings += result.warnings
    return Applied(Verdict.OK, waves, replace(current, pools=cluster.pools), (), tuple(warnings))


def _not_added(plan: DrainPlan) -> tuple[Notice, ...]:
    if not plan.additions:
        return ()
    machines = counted(len(plan.additions), "added machine")
    message = f"the plan relies on {machines}, and in a new dump only those that exist count"
    return (Notice("additions", plan.additions[0].like, message),)
