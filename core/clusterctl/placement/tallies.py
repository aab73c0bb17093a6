"""Running counts of claims by domain, made when first needed and kept up by the ledger."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Protocol

from clusterctl.model.constraints import MACHINE
from clusterctl.model.jobs import Claim
from clusterctl.placement.nodes import Node


class Watcher(Protocol):
    """Told of each claim of some jobs as it comes (+1) and goes (-1)."""

    def count(self, claim: Claim, node: Node, change: int) -> None: ...


class ClaimsByJob(Protocol):
    def __getitem__(self, job: str, /) -> dict[str, Claim]:
        """The job's claims, by id."""


class Tally:
    """How many claims of some jobs each domain holds. Agents without the label share None."""

    __slots__ = ("counts", "jobs", "key")

    def __init__(self, jobs: frozenset[str], key: str) -> None:
        self.jobs = jobs
        self.key = key
        self.counts: dict[str | None, int] = {}

    def count(self, claim: Claim, node: Node, change: int) -> None:
        domain = node.labels.get(self.key)
        if now := self.counts.get(domain, 0) + change:
            self.counts[domain] = now
        else:
            del self.counts[domain]


class Territory:
    """The agents that take part in a spread rule, and the domains that they make up."""

    def __init__(self, key: str, includes: Callable[[Node], bool]) -> None:
        self.key = key
        self.includes = includes
        self.domains: Counter[str] = Counter()

    def count(self, node: Node, change: int) -> None:
        if self.includes(node):
            domain = node.labels[self.key]
            self.domains[domain] += change
            if not self.domains[domain]:
                del self.domains[domain]


class SpreadTally(Tally):
    """A tally within a territory, which also knows its emptiest domain."""

    __slots__ = ("territory",)

    def __init__(self, jobs: frozenset[str], territory: Territory) -> None:
        super().__init__(jobs, territory.key)
        self.territory = territory

    def count(self, claim: Claim, node: Node, change: int) -> None:
        if claim.phase != "terminating" and self.territory.includes(node):
            super().count(claim, node, change)

    def least(self, min_domains: int) -> int:
        if len(self.counts) < max(1, min_domains, len(self.territory.domains)):
            return 0
        return min(self.counts.values())


class Tallies:
    """All the counts of one ledger."""

    def __init__(self, nodes: Mapping[str, Node], claims_of: ClaimsByJob) -> None:
        self.watchers: dict[str, list[Watcher]] = {}
        self.territories: dict[Hashable, Territory] = {}
        self._nodes = nodes
        self._claims_of = claims_of
        self._tallies: dict[Hashable, Tally] = {}
        self._spreads: dict[Hashable, SpreadTally] = {}
        self._local: dict[str, bool] = {}

    def is_local(self, key: str) -> bool:
        """Whether each of a label's domains is one machine, as with a host name."""
        if key != MACHINE and key not in self._local:
            pairs = {(node.labels.get(key), node.agent.machine) for node in self._nodes.values()}
            self._local[key] = len(pairs) == len(dict(pairs)) == len({name for _, name in pairs})
        return key == MACHINE or self._local[key]

    def relabel(self) -> None:
        """Note that an agent came, or that its labels changed."""
        self._local.clear()

    def watch(self, jobs: frozenset[str], watcher: Watcher) -> None:
        """Tell the watcher of the jobs' claims: those there now, and every later change."""
        for job in jobs:
            self.watchers.setdefault(job, []).append(watcher)
        for claim, node in self.placed(jobs):
            watcher.count(claim, node, 1)

    def placed(self, jobs: frozenset[str]) -> Iterator[tuple[Claim, Node]]:
        for job in jobs:
            for claim in self._claims_of[job].values():
                yield claim, self._nodes[claim.agent]

    def tally(self, jobs: frozenset[str], key: str) -> Tally:
        if (jobs, key) not in self._tallies:
            self._tallies[jobs, key] = Tally(jobs, key)
            self.watch(jobs, self._tallies[jobs, key])
        return self._tallies[jobs, key]

    def spread(self, jobs: frozenset[str], name: Hashable, territory: Territory) -> SpreadTally:
        """`name` identifies the territory, so that equal ones are surveyed once."""
        if name not in self.territories:
            self.territories[name] = territory
            for node in self._nodes.values():
                territory.count(node, 1)
        if (jobs, name) not in self._spreads:
            self._spreads[jobs, name] = SpreadTally(jobs, self.territories[name])
            self.watch(jobs, self._spreads[jobs, name])
        return self._spreads[jobs, name]
