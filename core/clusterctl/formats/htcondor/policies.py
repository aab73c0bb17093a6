"""What slots want: `START` as a taint that accepted jobs tolerate, and `RANK` as numbers."""

from collections.abc import Container, Mapping, Sequence
from math import isfinite
from typing import Any

from clusterctl.formats.htcondor.ads import Ad, source_of
from clusterctl.formats.htcondor.expressions import (
    Inputs,
    Target,
    abridged,
    clauses,
    evaluate,
    holds,
    inputs,
    unmodelled,
)
from clusterctl.formats.htcondor.formulas import UnevaluatedError, Value
from clusterctl.formats.htcondor.sides import Row, Side
from clusterctl.model.agents import Agent
from clusterctl.model.constraints import Taint, Toleration
from clusterctl.model.fields import EMPTY, Milli
from clusterctl.model.resources import UNIT

_FIT_RULE = ("withinresourcelimits", "isvalidcheckpointplatform")
_HIGHEST_RANK = 10**12


class Policies:
    """The policies of slots towards some jobs."""

    def __init__(
        self,
        jobs: Mapping[str, Ad],
        waiting: Container[str],
        alone: Target,
        changing: Container[str],
    ) -> None:
        self._ids: Sequence[str] = list(jobs)
        self._jobs = Side(list(jobs.values()), alone)
        self._waiting = waiting
        self._changing = changing
        self._starts: dict[tuple[str, Inputs], Taint | bool] = {}
        self._taints: dict[tuple[str, tuple[Row, ...]], Taint] = {}
        self._ranks: dict[tuple[str, Inputs], Mapping[str, Milli]] = {}
        self.tolerations: dict[str, list[Toleration]] = {}
        """For each job, what the policies seen so far give it."""

    def apply(self, agent: Agent, ad: Ad) -> Agent:
        changes: dict[str, Any] = {}
        doubts = []
        for source in _conditions(ad) if agent.state == "up" else ():
            try:
                start = self._start(source, ad)
            except UnevaluatedError as error:
                doubts.append(unmodelled("START", source, error))
                continue
            if isinstance(start, Taint):
                changes["taints"] = (*changes.get("taints", ()), start)
            elif not start:
                changes["state"] = "cordoned"
        if rank := source_of(ad.get("Rank")):
            try:
                changes["ranks"] = self._rank(rank, ad)
            except UnevaluatedError as error:
                doubts.append(unmodelled("RANK", rank, error))
        return agent._replace(**changes, unmodelled=tuple(doubts)) if changes or doubts else agent

    def _start(self, source: str, ad: Ad) -> Taint | bool:
        reads = inputs(source, ad)
        if (source, reads) not in self._starts:
            if changing := [name for name, _ in reads.own if name in self._changing]:
                raise UnevaluatedError(f"it depends on the {changing[0]} that the slot has left")
            self._starts[source, reads] = self._judge(source, ad, reads.theirs)
        return self._starts[source, reads]

    def _judge(self, source: str, ad: Ad, names: tuple[str, ...]) -> Taint | bool:
        # A job that has none of the attributes stands for those that an overlay may add.
        takes_strangers = holds(source, ad, lambda _: None)
        if not names:
            return takes_strangers
        rows = self._jobs.rows(names)
        accepted = tuple(row for row in rows if holds(source, ad, self._jobs.target(names, row)))
        if takes_strangers and len(accepted) == len(rows):
            return True
        if (source, accepted) not in self._taints:
            key = f"START-{len(self._taints) + 1}"
            self._taints[source, accepted] = Taint(key, abridged(source))
            for position in (position for row in accepted for position in rows[row]):
                self.tolerations.setdefault(self._ids[position], []).append(Toleration(key))
        return self._taints[source, accepted]

    def _rank(self, source: str, ad: Ad) -> Mapping[str, Milli]:
        reads = inputs(source, ad)
        if (source, reads) not in self._ranks:
            ranks: dict[str, Milli] = {}
            for row, positions in self._jobs.rows(reads.theirs).items():
                if rank := as_rank(evaluate(source, ad, self._jobs.target(reads.theirs, row))):
                    jobs = (self._ids[position] for position in positions)
                    ranks |= {job: rank for job in jobs if job in self._waiting}
            self._ranks[source, reads] = ranks or EMPTY
        return self._ranks[source, reads]


def as_rank(value: Value) -> Milli:
    """What is not a number ranks 0."""
    if isinstance(value, int) or (isinstance(value, float) and isfinite(value)):
        return round(max(-_HIGHEST_RANK, min(value, _HIGHEST_RANK)) * UNIT)
    return 0


def _conditions(ad: Ad) -> list[str]:
    """What the slot asks of a job besides fitting in."""
    conditions = []
    for clause in clauses(_source(ad, "Requirements") or "Start"):
        if clause.lower() == "start":
            conditions.append(_source(ad, "Start") or "true")
        elif clause.lower() not in _FIT_RULE:
            conditions.append(clause)
    return [condition for condition in conditions if condition != "true"]


def _source(ad: Ad, name: str) -> str | None:
    raw = ad.get(name)
    return None if raw is None else source_of(raw) or ("true" if raw else "false")
