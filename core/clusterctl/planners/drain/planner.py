"""Can these machines go down together, or in which waves?"""

from collections.abc import Iterable, Sequence

from clusterctl.model.cluster import Cluster
from clusterctl.model.errors import InputError, Notice
from clusterctl.model.plans import Addition, DrainPlan, DrainPolicy
from clusterctl.model.verdicts import (
    DEFAULT_EFFORT,
    Blocker,
    Effort,
    Progress,
    Verdict,
    no_progress,
)
from clusterctl.model.words import listed
from clusterctl.placement.ledger import Ledger
from clusterctl.planners.checker.drain import check_drain
from clusterctl.planners.drain import adding
from clusterctl.planners.drain.cautions import cautions
from clusterctl.planners.drain.modes import Draft, draft
from clusterctl.planners.drain.result import DrainResult
from clusterctl.planners.drain.wave import Drainer
from clusterctl.planners.growth import additions, distinct, headroom, pool_members, with_machines

_MOST_POOL_ROUNDS = 40
_MOST_SHOWN = 12


def plan_drain(
    cluster: Cluster,
    machines: Iterable[str],
    policy: DrainPolicy = DrainPolicy(),  # noqa: B008  # a named tuple is immutable
    *,
    added: Sequence[Addition] = (),
    effort: int = DEFAULT_EFFORT,
    progress: Progress = no_progress,
) -> DrainResult:
    """Plan the drain of some machines, after adding `added` and any that pools must give."""
    if policy.by is not None:
        cluster.label_values(policy.by)
    if policy.retire and policy.allow_waiting:
        raise InputError("claims cannot wait for machines that are retired", hint="choose one")
    chosen = with_machines(cluster, added).select_machines(machines)
    progress("planning", 0, 0)
    drainer, found, grown = _with_pools(cluster, chosen, policy, list(added), effort, progress)
    progress("explaining", 0, 0)
    blockers = found.blockers()
    result = DrainResult(
        found.verdict, tuple(chosen), None, tuple(blockers), blocked=tuple(found.blocked)
    )._replace(lower_bound=found.lower_bound)
    if found.verdict is not Verdict.OK:
        return _unless_reserved(drainer, chosen, _unless_pools_might(drainer, result, effort))
    progress("checking the plan", 0, 0)
    waves = tuple(planned.wave for planned in found.waves)
    plan = DrainPlan(waves, policy, tuple(grown), found.lower_bound)
    check_drain(cluster, plan)
    notices = cautions(drainer.ledger.cluster, plan)
    return _judge_robustness(drainer, found, result._replace(plan=plan, warnings=tuple(notices)))


def _drainer(
    cluster: Cluster, machines: Sequence[str], policy: DrainPolicy, effort: int
) -> Drainer:
    ledger = Ledger(cluster)
    for job in cluster.jobs.values():
        if job.nominated and job.pending and cluster.agents[job.nominated].machine not in machines:
            ledger.hold(job.nominated, job.resources, cluster.role_of(job))
    return Drainer(ledger, policy, Effort(effort))


def _with_pools(
    cluster: Cluster,
    machines: list[str],
    policy: DrainPolicy,
    added: list[Addition],
    effort: int,
    progress: Progress,
) -> tuple[Drainer, Draft, list[Addition]]:
    """Add machines from the pools for as long as room is what is lacking, and they bring some."""
    most_down = policy.most_down(len(cluster.machines))
    first = None
    for _ in range(_MOST_POOL_ROUNDS):
        drainer = _drainer(with_machines(cluster, added), machines, policy, effort)
        found = draft(drainer, machines, most_down, progress)
        first = first or (drainer, found, added)
        if not cluster.pools or not (need := found.need):
            return drainer, found, added
        if not (more := adding.from_pools(drainer, need.machines, need.stranded, added)):
            break
        added = added + more
    # Machines that do not lift every blocker are not worth naming, unless a plan uses them.
    return (drainer, found, added) if found.verdict is Verdict.OK or not first else first


def _unless_pools_might(drainer: Drainer, result: DrainResult, effort: int) -> DrainResult:
    """With pools, `fail` must hold even if each gave its most, of every kind that it has."""
    cluster = drainer.ledger.cluster
    if result.verdict is not Verdict.FAIL or not cluster.pools:
        return result
    claims, _ = drainer.evictees(result.machines)
    ample: dict[str, Addition] = {}
    for pool in cluster.pools.values():
        for like in distinct(cluster, pool_members(cluster, pool)):
            copies = additions(cluster, like, min(headroom(cluster, pool), len(claims)))
            ample |= {addition.machine: addition for addition in copies}
    grown = with_machines(cluster, ample.values())
    hopeful = _drainer(grown, result.machines, drainer.policy._replace(skip_blocked=False), effort)
    most_down = drainer.policy.most_down(len(cluster.machines))
    if draft(hopeful, result.machines, most_down, no_progress).verdict is Verdict.FAIL:
        return result
    message = "No choice of machines within the pools' limits was found, but none is ruled out."
    blocker = Blocker("pools", listed(cluster.pools), message, "Raise a pool's max, or use --add.")
    return result._replace(verdict=Verdict.UNDECIDED, blockers=(*result.blockers, blocker))


def _unless_reserved(drainer: Drainer, machines: Sequence[str], result: DrainResult) -> DrainResult:
    """Room kept for a nominated instance binds only work that does not outrank it."""
    jobs = drainer.ledger.jobs
    nominees = [job for job in jobs.values() if job.nominated and job.pending]
    if not nominees or not any(blocker.rule == "resources" for blocker in result.blockers):
        return result
    names = listed(f"{job.id} on {job.nominated}" for job in nominees)
    notice = Notice("nominated", nominees[0].id, f"room is kept for pending work: {names}")
    top = max(jobs[claim.job].priority for claim in drainer.evictees(machines)[0])
    outranked = any(job.priority < top for job in nominees)
    verdict = Verdict.UNDECIDED if outranked else result.verdict
    return result._replace(verdict=verdict, warnings=(notice,))


def _judge_robustness(drainer: Drainer, found: Draft, result: DrainResult) -> DrainResult:
    policy = drainer.policy
    shaky = next((p for p in found.waves if p.robustness.stranding), None)
    robust = False if shaky else found.is_proved_robust or None
    result = result._replace(robust=robust, stranding=shaky and shaky.robustness.stranding)
    if result.stranding:
        claim, after, reason = result.stranding
        order = listed((f"{move.claim} to {move.target}" for move in after), _MOST_SHOWN)
        message = (
            f"a scheduler that prefers the emptiest agent may send {order or 'nothing anywhere'},"
            f" and then {claim} has no place: {reason}"
        )
        fix = "Steer each claim to the agent that the plan names, and pass --directed."
        if shaky and (
            more := adding.for_robustness(drainer, shaky.wave.machines, len(found.waves))
        ):
            fix = f"{fix[:-1]}; or add a machine like {more} (--add 1 --like {more})."
        if not (drainer.is_scheduled or policy.require_robust):
            return result._replace(
                warnings=(Notice("not-robust", claim, message), *result.warnings)
            )
        blocker = Blocker("not-robust", claim, f"There is a plan, but {message}.", fix)
    elif policy.require_robust and not robust:
        message = "Every order that was tried worked, but that is no proof."
        blocker = Blocker("not-robust", "search", message, "Add room, or drop --require-robust.")
    else:
        return result
    return result._replace(verdict=Verdict.UNDECIDED, blockers=(blocker, *result.blockers))
