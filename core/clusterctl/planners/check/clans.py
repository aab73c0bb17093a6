"""Which jobs are tied to each other by peer rules, and what a shape needs apart from those."""

from collections.abc import Collection, Hashable, Iterable

from clusterctl.model.constraints import Peers, Spread
from clusterctl.model.fields import EMPTY
from clusterctl.model.jobs import Claim, Job
from clusterctl.model.resources import excess
from clusterctl.placement.ledger import Ledger
from clusterctl.placement.nodes import Node
from clusterctl.placement.shapes import Shape

Clan = frozenset[str]
"""Jobs whose affinity, anti-affinity and spread rules refer to each other, and to no others."""


def peer_terms(job: Job) -> tuple[Peers | Spread, ...]:
    return (*job.affinity, *job.anti_affinity, *job.spread)


def peer_keys(jobs: Iterable[Job]) -> set[str]:
    """The labels by which the jobs' rules count instances."""
    return {key for job in jobs for key in (*job.max_per, *(t.per for t in peer_terms(job)))}


def selected_keys(shapes: Iterable[Shape]) -> set[str]:
    """The labels by which the shapes choose agents."""
    keys: set[str] = set()
    for shape in shapes:
        pins = [selector for volume in shape.volumes for selector in volume.where]
        keys.update(test.key for each in (*shape.selectors, *pins) for test in each.requirements)
    return keys


def noticed_keys(shapes: Collection[Shape]) -> set[str]:
    """The only labels that make a difference to the shapes."""
    return selected_keys(shapes) | peer_keys(shape.job for shape in shapes)


def clans(ledger: Ledger) -> list[Clan]:
    """Every job is in exactly one. Claims of different clans compete only for single agents."""
    members = {job: [job] for job in ledger.jobs}
    for job in ledger.jobs.values():
        for term in peer_terms(job):
            for other in ledger.relations.selected(job, term):
                if members[other] is not members[job.id]:
                    small, large = sorted((members[other], members[job.id]), key=len)
                    large += small
                    members.update(dict.fromkeys(small, large))
    return [frozenset(clan) for clan in {id(clan): clan for clan in members.values()}.values()]


def own_needs(shape: Shape) -> Hashable:
    """Shapes that agree in this fit the same agents, peer rules aside."""
    return shape.demand, shape.reach, shape.role, shape.ports, shape.volumes, shape.unmodelled


def without_peers(ledger: Ledger, claim: Claim) -> Shape:
    """The claim's shape, as a job that counts nobody and that nobody counts."""
    job = ledger.jobs[claim.job]
    loner = job._replace(id="", max_per=EMPTY, affinity=(), anti_affinity=(), spread=())
    return Shape(loner, ledger.cluster.role_of(job), claim, ledger.dimensions)


def is_cornered(ledger: Ledger, shape: Shape, nodes: Iterable[Node]) -> bool:
    """Whether every agent is too small or against its rules, so that freeing room cannot help."""
    sizeless = shape.checked_by(ledger.checks(shape)[1:])
    return not any(
        ledger.fits(sizeless, node, True) and not excess(shape.resources, node.agent.resources)
        for node in nodes
    )
