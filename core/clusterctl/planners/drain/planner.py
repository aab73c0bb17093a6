"""Can these machines go down together, or in which waves?"""

from collections.abc import Iterable, Sequence

from clusterctl.model.cluster import Cluster
from clusterctl.model.errors import InputError, Notice
from clusterctl.model.plans import Addition, DrainPlan, DrainPolicy
from clusterctl.model.verdicts import (
    DEFAULT_EFFORT,
    Progress,
    Verdict,
    no_progress,
)
from clusterctl.planners.checker.drain import check_drain
from clusterctl.planners.drain.blockers import not_robust
from clusterctl.planners.drain.cautions import cautions
from clusterctl.planners.drain.drafts import Draft
from clusterctl.planners.drain.kubernetes import unless_outranked, unless_preempting
from clusterctl.planners.drain.pools import draft_with_pools, unless_pools_might
from clusterctl.planners.drain.result import DrainResult
from clusterctl.planners.drain.robustness import Robustness
from clusterctl.planners.drain.wave import Drainer
from clusterctl.planners.growth import with_machines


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
    drainer, found, grown = draft_with_pools(cluster, chosen, policy, list(added), effort, progress)
    progress("explaining", 0, 0)
    blockers = found.blockers()
    result = DrainResult(
        found.verdict, tuple(chosen), None, tuple(blockers), blocked=tuple(found.blocked)
    )._replace(lower_bound=found.lower_bound)
    if found.verdict is not Verdict.OK:
        return unless_outranked(drainer.ledger.cluster, unless_pools_might(drainer, result, effort))
    progress("checking the plan", 0, 0)
    waves = tuple(planned.wave for planned in found.waves)
    plan = DrainPlan(waves, policy, tuple(grown), found.lower_bound)
    check_drain(cluster, plan)
    notices = cautions(drainer.ledger.cluster, plan)
    result = result._replace(plan=plan, warnings=tuple(notices))
    return unless_preempting(drainer, _unless_shaky(drainer, found, result))


def _unless_shaky(drainer: Drainer, found: Draft, result: DrainResult) -> DrainResult:
    """Add what is known about robustness, which can be a warning or can undo an `ok`."""
    stranding = next(filter(None, (planned.robustness.stranding for planned in found.waves)), None)
    robustness = Robustness(False if stranding else found.is_proved_robust or None, stranding)
    result = result._replace(robust=robustness.robust, stranding=stranding)
    if robustness.falls_short(drainer):
        waves = [p.wave.machines for p in found.waves if p.robustness.stranding is stranding]
        blocker = not_robust(drainer, waves[0], robustness, try_adding=len(found.waves) == 1)
        return result._replace(verdict=Verdict.UNDECIDED, blockers=(blocker, *result.blockers))
    notices = [Notice("not-robust", stranding.claim, str(stranding))] if stranding else []
    return result._replace(warnings=(*notices, *result.warnings))
