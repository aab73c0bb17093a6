"""Which jobs the affinity, anti-affinity and spread rules of other jobs refer to."""

from collections.abc import Callable, Mapping
from functools import cached_property

from clusterctl.model.constraints import Peers, Spread
from clusterctl.model.jobs import Job
from clusterctl.model.selectors import Selector


class Relations:
    """An index over the jobs. It holds until a job that `concerns` it comes or goes."""

    def __init__(self, jobs: Mapping[str, Job]) -> None:
        self._jobs = jobs
        self._matches: dict[Selector, frozenset[str]] = {}

    def concerns(self, job: Job) -> bool:
        return bool(self._matches or job.affinity or job.anti_affinity or job.spread)

    def selected(self, owner: Job, term: Peers | Spread) -> frozenset[str]:
        if term.match is None:
            return frozenset(term.jobs or (owner.id,))
        if term.match not in self._matches:
            self._matches[term.match] = self._matching(term.match)
        return self._matches[term.match].union(term.jobs)

    def _matching(self, selector: Selector) -> frozenset[str]:
        narrowed = [
            [job for value in values for job in self._labelled.get((key, value), ())]
            for key, operator, values in selector.requirements
            if operator == "in"
        ]
        candidates = min(narrowed, key=len, default=self._jobs.values())
        return frozenset(job.id for job in candidates if selector.matches(job.labels))

    @cached_property
    def _labelled(self) -> Mapping[tuple[str, str], list[Job]]:
        index: dict[tuple[str, str], list[Job]] = {}
        for job in self._jobs.values():
            for pair in job.labels.items():
                index.setdefault(pair, []).append(job)
        return index

    @cached_property
    def shunned_by(self) -> Mapping[str, dict[str, set[str]]]:
        """For each job and each kind of domain, the jobs whose anti-affinity selects it."""
        return self._selecting(lambda job: job.anti_affinity)

    @cached_property
    def sought_by(self) -> Mapping[str, dict[str, set[str]]]:
        """The same for affinity."""
        return self._selecting(lambda job: job.affinity)

    def _selecting(
        self, terms: Callable[[Job], tuple[Peers, ...]]
    ) -> Mapping[str, dict[str, set[str]]]:
        index: dict[str, dict[str, set[str]]] = {}
        for job in self._jobs.values():
            for term in terms(job):
                for other in self.selected(job, term):
                    index.setdefault(other, {}).setdefault(term.per, set()).add(job.id)
        return index
