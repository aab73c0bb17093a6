"""Which jobs are tied to each other by peer rules."""

from collections.abc import Iterable

from clusterctl.model.constraints import Peers, Spread
from clusterctl.model.jobs import Job
from clusterctl.placement.ledger import Ledger

Clan = frozenset[str]
"""Jobs whose affinity, anti-affinity and spread rules refer to each other, and to no others."""


def peer_terms(job: Job) -> tuple[Peers | Spread, ...]:
    return (*job.affinity, *job.anti_affinity, *job.spread)


def peer_keys(jobs: Iterable[Job]) -> set[str]:
    """The labels by which the jobs' rules count instances."""
    return {key for job in jobs for key in (*job.max_per, *(t.per for t in peer_terms(job)))}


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
