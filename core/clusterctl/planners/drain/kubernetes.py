"""Where a real scheduler's preemption reaches into a drain."""

from collections.abc import Iterator, Sequence

from clusterctl.model.cluster import Cluster
from clusterctl.model.errors import Notice
from clusterctl.model.jobs import Job
from clusterctl.model.plans import DrainPolicy
from clusterctl.model.verdicts import Blocker, Effort, Verdict
from clusterctl.model.words import listed
from clusterctl.placement.ledger import Ledger
from clusterctl.planners.drain.result import DrainResult
from clusterctl.planners.drain.waivers import could_preempt_on
from clusterctl.planners.drain.wave import Drainer


def drainer_for(
    cluster: Cluster, machines: Sequence[str], policy: DrainPolicy, effort: int
) -> Drainer:
    """A drainer on which the room that is kept for nominated instances is taken."""
    ledger = Ledger(cluster)
    for job, agent, _ in _nominations(cluster, machines):
        ledger.hold(agent, job.resources, cluster.role_of(job))
    return Drainer(ledger, policy, Effort(effort))


def _nominations(cluster: Cluster, machines: Sequence[str]) -> Iterator[tuple[Job, str, bool]]:
    """Each that binds a claim of the machines, and whether it binds them all.

    A nomination keeps room from work of equal or lower priority.
    """
    nominees = [job for job in cluster.jobs.values() if job.nominated and job.pending]
    agents = {agent.id for m in machines for agent in cluster.machines[m]} if nominees else set()
    jobs = (cluster.jobs[claim.job] for agent in agents for claim in cluster.claims_on[agent])
    priorities = {job.priority for job in jobs if job.on_drain == "move"}
    for job in nominees if priorities else ():
        if job.nominated and job.nominated not in agents and job.priority >= min(priorities):
            yield job, job.nominated, job.priority >= max(priorities)


def unless_outranked(cluster: Cluster, result: DrainResult) -> DrainResult:
    """A lack of room is no proof if some claims could take what was kept."""
    kept = list(_nominations(cluster, result.machines))
    if not kept or not any(blocker.rule == "resources" for blocker in result.blockers):
        return result
    names = listed(f"{job.id} on {agent}" for job, agent, _ in kept)
    notice = Notice("nominated", kept[0][0].id, f"room is kept for pending work: {names}")
    verdict = result.verdict if all(binds for *_, binds in kept) else Verdict.UNDECIDED
    return result._replace(verdict=verdict, warnings=(notice,))


def unless_preempting(drainer: Drainer, result: DrainResult) -> DrainResult:
    """Kubernetes does not let a pod wait that can preempt, and budgets would not stop it."""
    ledger = drainer.ledger
    blockers: dict[str, Blocker] = {}
    for claim in [ledger.claims[move.claim] for move in result.moves() if move.fate == "wait"]:
        if claim.job not in blockers and (agent := could_preempt_on(drainer, claim)):
            message = (
                f"{claim.id} would not wait: it can preempt work of lower priority on {agent}."
            )
            fix = "Add room for it, or pass --expendable-below if that work may go."
            blockers[claim.job] = Blocker("would-preempt", claim.job, message, fix)
    if not blockers:
        return result
    return result._replace(
        verdict=Verdict.UNDECIDED, blockers=(*blockers.values(), *result.blockers)
    )
