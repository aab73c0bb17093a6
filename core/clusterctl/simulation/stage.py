"""What replay and exploration share: each agent's startd, and what must never happen on it."""

from collections.abc import Sequence
from enum import StrEnum

from clusterctl.model.agents import Agent
from clusterctl.model.cluster import Cluster, by_id
from clusterctl.model.jobs import Claim, Job
from clusterctl.model.resources import excess, total
from clusterctl.placement.ledger import Ledger
from clusterctl.protocols.startd import (
    ClaimPolicy,
    Outcome,
    PartitionableStartd,
    Refusal,
    Size,
    Startd,
    Step,
    Tenant,
)
from clusterctl.simulation.script import Cue


class Fault(StrEnum):
    LOST_MATCH = "lost-match"
    GRANTED_TWICE = "granted-twice"
    OVER_COMMITTED = "over-committed"


class Stage:
    """One agent and its events. It is partitionable if any of its requests has a size."""

    def __init__(
        self, cluster: Cluster, agent: Agent, cues: Sequence[Cue], policy: ClaimPolicy
    ) -> None:
        self.agent = agent
        self._cluster = cluster
        self.sized = any(cue.event.resources is not None for cue in cues)
        self.startd = PartitionableStartd(policy, self._fits) if self.sized else Startd(policy)
        self.cues = [self._with_size(cue) for cue in cues]

    def _with_size(self, cue: Cue) -> Cue:
        if self.sized and cue.event.do == "request-claim" and cue.event.resources is None:
            return cue._replace(event=cue.event._replace(resources=self.agent.resources))
        return cue

    def _fits(self, parts: tuple[Tenant, ...], size: Size) -> bool:
        return not self.objections(parts, size)

    def objections(self, parts: tuple[Tenant, ...], size: Size) -> list[str]:
        """What the fit rule has against one more part, beside the snapshot's own claims."""
        cluster, name = self._cluster, self.agent.id
        residents = cluster.claims_on[name]
        sizes = [claim.size(cluster.jobs[claim.job]) for claim in residents]
        sizes += [dict(part.size) for part in parts]
        claims = [Claim(str(n), "job", name, resources=each) for n, each in enumerate(sizes)]
        job = Job("job", resources=dict(size))
        ledger = Ledger(
            Cluster(agents={name: self.agent}, jobs={job.id: job}, claims=by_id(claims))
        )
        shape, node = ledger.shape(job.id), ledger.nodes[name]
        if ledger.fits(shape, node, unknown=True):
            return []
        return [reason.message for reason in ledger.reasons(shape, node)]

    def fault(self, step: Step, used: bool) -> Fault | None:
        """Judge the answer to a claim request. `used` is whether its id was accepted before."""
        if step.outcome is Outcome.REFUSED:
            # A job that is turned away for its rank or its size leaves the id on offer.
            lost = not used and step.refusal not in (Refusal.RANK, Refusal.ROOM)
            return Fault.LOST_MATCH if lost else None
        if used:
            return Fault.GRANTED_TWICE
        if sizes := [dict(part.size) for part in step.slot.parts]:
            taken = total([self._cluster.used[self.agent.id], *sizes])
            if any(sizes[-1].get(name) for name in excess(taken, self.agent.resources)):
                return Fault.OVER_COMMITTED
        return None


def set_stages(cluster: Cluster, cues: Sequence[Cue], policy: ClaimPolicy) -> dict[str, Stage]:
    """A stage for each agent on which something happens."""
    grouped: dict[str, list[Cue]] = {}
    for cue in cues:
        grouped.setdefault(cue.agent, []).append(cue)
    return {
        name: Stage(cluster, cluster.agents[name], own, policy) for name, own in grouped.items()
    }
