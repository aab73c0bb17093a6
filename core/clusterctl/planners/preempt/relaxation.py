"""Proofs that there is no plan, from a cluster in which every possible victim is gone already."""

from collections.abc import Sequence
from dataclasses import replace

from clusterctl.model.cluster import by_id
from clusterctl.model.fields import Resources
from clusterctl.model.jobs import Claim, Job
from clusterctl.model.resources import total
from clusterctl.model.verdicts import Effort, Verdict
from clusterctl.placement.ledger import Ledger
from clusterctl.placement.packing import pack
from clusterctl.planners.preempt.joint import Ceilings, order_matters
from clusterctl.scheduling.accounts import Accounts, times
from clusterctl.scheduling.preemption.best import Best
from clusterctl.scheduling.preemption.finder import SlotFinder
from clusterctl.scheduling.preemption.policy import Policy
from clusterctl.scheduling.preemption.roles import WithinRoles

_SHARE_OF_EFFORT = 8


def is_hopeless(
    finder: SlotFinder,
    jobs: Sequence[Job],
    stranded: Sequence[Job],
    ceilings: Ceilings,
    effort: Effort,
) -> bool:
    """Whether it is proved that the jobs cannot all have slots."""
    nodes = finder.ledger.nodes.values()
    for request in (finder.request(job.id) for job in stranded):
        if not any(finder.could_hold(request, node) for node in nodes):
            return True
    any_order = order_matters(finder.policy, jobs)
    for priority in dict.fromkeys(job.priority for job in stranded):
        if not effort.spend(len(finder.ledger.claims)):
            return False
        ahead = [job for job in jobs if job.priority >= priority]
        ledger = _relaxed(finder.policy, jobs if any_order else ahead, ceilings)
        suspects = [job for job in stranded if job.priority == priority]
        if isinstance(finder.policy, WithinRoles) and _over_limit(ledger, suspects):
            return True
        groups = [[job] for job in suspects] + [ahead] * (len(ahead) > 1)
        if any(_cannot_pack(ledger, group, effort, finder.unknown) for group in groups):
            return True
    return False


def _relaxed(policy: Policy, evictors: Sequence[Job], ceilings: Ceilings) -> Ledger:
    """Room that no plan can exceed, and no rule that evicting could break."""
    cluster = policy.ledger.cluster
    evictors = [job for job in evictors if not policy.barred(job)]
    capped = [job for job in evictors if job.priority in ceilings]
    gone = _prey(policy, [job for job in evictors if job.priority not in ceilings])
    levels = [ceilings[priority] for priority in {job.priority for job in capped}]
    top, most = max((each.top for each in levels), default=0), sum(each.victims for each in levels)
    at_risk = {job for job in _prey(policy, capped) - gone if cluster.jobs[job].priority <= top}
    kept: list[Claim] = []
    rationed: dict[str, list[Resources]] = {}
    for claim in cluster.claims.values():
        if (claim.job not in gone and claim.job not in at_risk) or _is_shielded(policy, claim):
            kept.append(claim)
        elif claim.job in at_risk and not cluster.agents[claim.agent].reservations:
            rationed.setdefault(claim.agent, []).append(claim.size(cluster.jobs[claim.job]))
    jobs = by_id(job._replace(affinity=(), spread=()) for job in cluster.jobs.values())
    ledger = Ledger(replace(cluster, jobs=jobs, claims=by_id(kept)))
    for agent, sizes in rationed.items():
        # Jobs under a ceiling take only so many victims, which are at best the largest.
        columns = {n: sorted((s.get(n, 0) for s in sizes), reverse=True) for n in total(sizes)}
        ledger.hold(agent, {name: sum(amounts[most:]) for name, amounts in columns.items()})
    return ledger


def _prey(policy: Policy, evictors: Sequence[Job]) -> set[str]:
    """The jobs whose claims any of these could evict, now or after other slots."""
    cluster = policy.ledger.cluster
    if evictors and isinstance(policy, WithinRoles) and policy.reclaim:
        return {job.id for job in cluster.jobs.values() if job.preemptible}
    unlike = {(j.priority, j.preemptible, j.revocable, cluster.role_of(j)): j for j in evictors}
    return {
        name
        for name, claims in cluster.claims_of.items()
        if claims and any(policy.may_evict(job, claims[0]) for job in unlike.values())
    }


def _is_shielded(policy: Policy, claim: Claim) -> bool:
    return isinstance(policy, Best) and not policy.break_budgets and policy.overdraft([claim]) > 0


def _over_limit(ledger: Ledger, jobs: Sequence[Job]) -> bool:
    accounts = Accounts(ledger)
    return any(accounts.of(job).limiting(times(job.resources, job.pending)) for job in jobs)


def _cannot_pack(ledger: Ledger, jobs: Sequence[Job], effort: Effort, unknown: bool) -> bool:
    if not effort.spend(sum(job.pending for job in jobs)):
        return False
    # No id in a snapshot holds a control character.
    claims = [Claim(f"{job.id}\0{n}", job.id, "") for job in jobs for n in range(job.pending)]
    steps = effort.left // _SHARE_OF_EFFORT
    share = Effort(steps)
    with ledger.trial():
        verdict = pack(ledger, claims, share, unknown).verdict
    effort.spend(steps - share.left)
    return verdict is Verdict.FAIL
