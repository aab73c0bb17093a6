"""Budgets that stop a drain: for good, for the moment, or by overlapping."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from clusterctl.formats.kubernetes.budgets import STALE_STATUS
from clusterctl.model.budgets import Budget
from clusterctl.model.cluster import Cluster
from clusterctl.model.jobs import Claim
from clusterctl.model.verdicts import Effort, Verdict
from clusterctl.model.words import counted, listed
from clusterctl.placement.budgets import Budgets, Gauge, is_available
from clusterctl.placement.ledger import Ledger
from clusterctl.placement.packing import pack
from clusterctl.planners.check.rules import CheckRule, Finding, sentence

_MOST_REPLICAS = 100
_STEPS_PER_FIX = 5_000


class BudgetFault(NamedTuple):
    finding: Finding
    budgets: tuple[str, ...]
    """With these set aside, a drain shows what else stands in its way."""


def budget_faults(ledger: Ledger) -> Iterator[BudgetFault]:
    cluster, budgets = ledger.cluster, Budgets(ledger)
    for budget in cluster.budgets.values():
        gauge = budgets.gauge(budget)
        if not gauge.allowed and (finding := _exhausted(ledger, gauge, budgets.instances(budget))):
            yield BudgetFault(finding, (budget.id,))
    overlaps: dict[tuple[str, ...], list[Claim]] = {}
    for job in cluster.jobs:
        if len(gauges := budgets.of_job(job)) > 1:
            refused = filter(budgets.is_ambiguous, _evictable(cluster, [job]))
            overlaps.setdefault(tuple(sorted(g.budget.id for g in gauges)), []).extend(refused)
    for names, claims in overlaps.items():
        if claims:
            yield BudgetFault(_overlap(cluster, names, claims), names)


def workloads(cluster: Cluster, jobs: Iterable[str]) -> list[str]:
    return sorted({cluster.jobs[job].lasting_name for job in jobs})


def _instances(cluster: Cluster, jobs: Iterable[str]) -> list[Claim]:
    held = (claim for job in dict.fromkeys(jobs) for claim in cluster.claims_of[job])
    return [claim for claim in held if claim.phase != "terminating"]


def _evictable(cluster: Cluster, jobs: Iterable[str]) -> list[Claim]:
    return _instances(cluster, (job for job in jobs if cluster.jobs[job].on_drain != "stay"))


def _machines(cluster: Cluster, claims: Iterable[Claim]) -> tuple[str, ...]:
    return tuple(sorted({cluster.agents[claim.agent].machine for claim in claims}))


def _exhausted(ledger: Ledger, gauge: Gauge, instances: int) -> Finding | None:
    """Why a budget allows no eviction now, if that can matter to a drain."""
    cluster, budget = ledger.cluster, gauge.budget
    evictable = _evictable(cluster, budget.jobs)
    held = [claim for claim in evictable if gauge.cost(claim, ledger.nodes[claim.agent])]
    pending = sum(cluster.jobs[job].pending for job in set(budget.jobs))
    if budget.stuck not in (None, STALE_STATUS) or not _has_slack(budget, instances):
        if not (evictable or pending):
            return None
        rule, (message, fix) = CheckRule.BUDGET_NEVER_ALLOWS, _never(ledger, gauge, instances)
    elif held:
        rule, (message, fix) = CheckRule.NOT_READY, _not_now(ledger, gauge, held, pending)
    else:
        return None
    return Finding(rule, budget.id, message, fix, ("budgets", budget.id), _machines(cluster, held))


def _has_slack(budget: Budget, instances: int) -> bool:
    """Whether it would allow an eviction with every instance there and healthy."""
    return max(instances, budget.expected or 0) > budget.required(instances)


def _never(ledger: Ledger, gauge: Gauge, instances: int) -> tuple[str, str]:
    cluster, budget = ledger.cluster, gauge.budget
    whose = listed(workloads(cluster, budget.jobs))
    if budget.stuck not in (None, STALE_STATUS):
        message = f"The budget allows no eviction of {whose}: {budget.stuck}."
        return message, "Give it a whole number as min_available, or delete it."
    setting = (
        f"min_available {budget.min_available}"
        if budget.max_unavailable is None
        else f"max_unavailable {budget.max_unavailable}"
    )
    message = (
        f"With {setting}, {gauge.required:,} must stay healthy, and {whose} has"
        f" {counted(max(instances, budget.expected or 0), 'instance')}."
        " No eviction is ever allowed, so waiting does not help."
    )
    fixes = [*_more_replicas(ledger, budget, instances), "set max_unavailable to 1"]
    price = ", at the price of a short outage" if instances == 1 else ""
    return message, sentence("; or ".join(fixes) + price)


def _more_replicas(ledger: Ledger, budget: Budget, instances: int) -> Iterator[str]:
    """The fewest further instances that give the budget slack, if there is room for them."""
    cluster = ledger.cluster

    def helps(more: int) -> bool:
        expected = None if budget.expected is None else budget.expected + more
        return _has_slack(budget._replace(expected=expected), instances + more)

    more = next(filter(helps, range(1, _MOST_REPLICAS)), 0)
    job = next((job for job in budget.jobs if cluster.jobs[job].on_drain == "move"), None)
    if not more or job is None:
        return
    with ledger.trial():
        # No claim that was read has an empty agent, or this character in its id.
        replicas = [Claim(f"{job}\0{number}", job, "") for number in range(more)]
        packing = pack(ledger, replicas, Effort(_STEPS_PER_FIX))
    if packing.verdict is Verdict.OK:
        name = cluster.jobs[job].lasting_name
        yield f"run {counted(more, 'more instance')} of {name}, for which there is room"


def _not_now(ledger: Ledger, gauge: Gauge, held: Sequence[Claim], pending: int) -> tuple[str, str]:
    cluster, budget = ledger.cluster, gauge.budget
    if budget.stuck:
        return f"The budget allows no eviction for now: {budget.stuck}.", "Check again shortly."
    claims = _instances(cluster, budget.jobs)
    unready = [f"{c.id} on {c.agent}" for c in claims if not is_available(c, ledger.nodes[c.agent])]
    missing = (budget.expected or 0) - len(claims) - pending
    causes = [f"{listed(unready)} {'is' if len(unready) == 1 else 'are'} not ready"] * bool(unready)
    causes += [f"{counted(pending, 'instance is', 'instances are')} pending"] * bool(pending)
    causes += [f"{counted(missing, 'instance is', 'instances are')} missing"] * (missing > 0)
    message = (
        f"The budget allows no eviction for now: {gauge.required:,} must stay healthy and"
        f" {counted(gauge.healthy, 'is', 'are')}, because {'; '.join(causes)}."
    )
    fix = f"Get {counted(gauge.required + 1 - gauge.healthy, 'more instance')} healthy"
    if not any(claim.healthy for claim in held):
        fix += ", or set evict_unhealthy to always (unhealthyPodEvictionPolicy: AlwaysAllow)"
    return message, f"{fix}."


def _overlap(cluster: Cluster, budgets: Sequence[str], claims: Sequence[Claim]) -> Finding:
    message = (
        f"{listed(sorted(claim.id for claim in claims))} {'is' if len(claims) == 1 else 'are'}"
        f" under the budgets {listed(budgets)}. Kubernetes refuses to evict a pod that more than"
        " one budget selects, whatever they allow."
    )
    whose = listed(workloads(cluster, (claim.job for claim in claims)))
    return Finding(
        CheckRule.OVERLAPPING_BUDGETS,
        " + ".join(budgets),
        message,
        f"Remove or narrow budgets until only one selects {whose}.",
        ("budgets", budgets[-1]),
        _machines(cluster, claims),
    )
