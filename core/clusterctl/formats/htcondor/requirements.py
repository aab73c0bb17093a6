"""From the `Requirements` of jobs to selectors over the labels of agents."""

import re
from collections.abc import Container, Iterable
from functools import partial
from itertools import product
from math import prod

from clusterctl.formats.htcondor.ads import Ad, source_of
from clusterctl.formats.htcondor.expressions import (
    Inputs,
    abridged,
    clauses,
    holds,
    inputs,
    is_secret,
    parse,
    unmodelled,
)
from clusterctl.formats.htcondor.formulas import UnevaluatedError
from clusterctl.formats.htcondor.memo import Memo
from clusterctl.formats.htcondor.sides import Column, Row, Side
from clusterctl.model.constraints import MACHINE, OWN_RULE
from clusterctl.model.selectors import Requirement, Selector

Options = tuple[tuple[Requirement, ...], ...]
"""Tests of labels, of which any one set must hold."""

_ANYWHERE: Options = ((),)
_MOST_OPTIONS = 1000
_SIZE = re.compile(
    r"(?:TARGET\.)?(\w+) ?(?:>= ?(?:MY\.)?Request\1|(>=? ?[0-9]{1,15}))", re.IGNORECASE
)
_EQUALITY = re.compile(r"v[0-9]+|[=!]=|is|isnt|&&|\|\||[!()]")
_OTHER = "\uffff"
"""A text that no expression mentions."""


class Requirements:
    """Turns the `Requirements` of jobs into selectors."""

    def __init__(self, slots: Side, resources: Container[str], changing: Container[str]) -> None:
        self._slots = slots
        self._resources = resources
        self._changing = changing
        """Attributes of slots that change as jobs come and go."""
        self._settled: dict[str, Options | str] = {}
        """The clauses that mean the same in every job."""
        self._memos: dict[str, Memo[Options | str]] = {}
        self._options: dict[tuple[str, Inputs], Options | str] = {}
        self.labels: dict[str, Column] = {}
        """The attributes that selectors test, which agents must carry."""

    def of(self, job: Ad) -> tuple[tuple[Selector, ...], tuple[str, ...]]:
        """A job's `where` and `unmodelled`."""
        raw = job.get("Requirements")
        source = source_of(raw) or ("false" if raw in (False, 0) else "true")
        factors, doubts = [], []
        for clause in clauses(source):
            options = self._settled.get(clause) or self._personal(clause, job)
            if isinstance(options, str):
                doubts.append(options)
            elif options is not _ANYWHERE:
                factors.append(options)
        if not factors:
            return (), tuple(doubts)
        if prod(map(len, factors)) > _MOST_OPTIONS:
            return (), (*doubts, f"{OWN_RULE} Requirements with too many alternatives")
        return tuple([Selector(sum(choice, ())) for choice in product(*factors)]), tuple(doubts)

    def _personal(self, clause: str, job: Ad) -> Options | str:
        if clause in self._memos:
            return self._memos[clause](job)
        self._memos[clause] = Memo(partial(self._translated, clause))
        return self._translated(clause, job)

    def _translated(self, clause: str, job: Ad) -> Options | str:
        try:
            if self._follows_from_size(clause, job):
                return _ANYWHERE
            key = clause, inputs(clause, job)
            if key not in self._options:
                self._options[key] = self._translate(clause, job, key[1])
                is_impersonal = all(each.scope == "target" for _, each in parse(clause).references)
                if is_impersonal and not _SIZE.fullmatch(clause):
                    self._settled[clause] = self._options[key]
        except UnevaluatedError as error:
            return f"{OWN_RULE} {unmodelled('Requirements', clause, error)}"
        return self._options[key]

    def _follows_from_size(self, clause: str, job: Ad) -> bool:
        """The fit rule tests the request, and with 2048 requested `Memory >= 1024` holds too."""
        size = _SIZE.fullmatch(clause)
        if not size or size[1].lower() not in self._resources:
            return False
        if size[2] is None:
            self._settled[clause] = _ANYWHERE
            return True
        return holds(f"MY.Request{size[1]} {size[2]}", job, lambda _: None)

    def _translate(self, clause: str, job: Ad, reads: Inputs) -> Options | str:
        try:
            if changing := [name for name in reads.theirs if name in self._changing]:
                raise UnevaluatedError(f"it depends on the {changing[0]} that a slot has left")
            if secrets := [name for name, _ in reads.own if is_secret(name)]:
                raise UnevaluatedError(f"it reads {secrets[0]}, which may be secret")
            names = tuple(sorted(reads.theirs, key=lambda n: len(self._slots.column(n).values)))
            if not names:
                options = _ANYWHERE if holds(clause, job, lambda _: None) else ()
            elif (by_name := self._by_equality(clause, job, names)) is not None:
                options = by_name
            else:
                options = self._by_trial(clause, job, names)
        except UnevaluatedError as error:
            return f"{OWN_RULE} {unmodelled('Requirements', clause, error)}"
        if options is not _ANYWHERE:
            self.labels |= {column.key: column for column in map(self._slots.column, names)}
        # No agent has a label by this name, and a refusal then quotes the clause.
        return options or ((Requirement(f"({abridged(clause)})".replace('"', "'"), "exists"),),)

    def _by_equality(self, clause: str, job: Ad, names: tuple[str, ...]) -> Options | None:
        """For `Machine == "a"` and its like, only the values that are mentioned need trying."""
        formula, operands, references = parse(clause)
        column = self._slots.column(names[0])
        own = [job.get(each.name) for _, each in references if each.is_own(job)]
        plain = len(names) == 1 and all(map(_EQUALITY.fullmatch, formula))
        if not plain or any(map(source_of, own)) or not column.by_lower_case:
            return None

        def passes(value: str | None) -> bool:
            return holds(clause, job, lambda _: value)

        others_pass = passes(_OTHER)
        words = [word for word in (*operands, *own) if isinstance(word, str)]
        tried = (v for word in words for v in column.by_lower_case.get(word.lower(), [word]))
        exceptions = tuple(value for value in dict.fromkeys(tried) if passes(value) != others_pass)
        lacking = None in column.values
        if others_pass:
            tests = [Requirement(column.key, "notin", exceptions)] * bool(exceptions)
            tests += [Requirement(column.key, "exists")] * (lacking and not passes(None))
            return (tuple(tests),) if tests else _ANYWHERE
        if names[0] not in (MACHINE, "name") and column.values.keys() <= set(exceptions):
            return _ANYWHERE
        options = [(_one_of(column, exceptions),)] if exceptions else []
        return (*options, *[(_one_of(column, [None]),)] * (lacking and passes(None)))

    def _by_trial(self, clause: str, job: Ad, names: tuple[str, ...]) -> Options:
        """Try every combination. The last attribute, which varies most, is tested as a set."""
        rows = self._slots.rows(names)
        passing = [row for row in rows if holds(clause, job, self._slots.target(names, row))]
        if len(passing) == len(rows):
            return _ANYWHERE
        groups: dict[tuple[Row, bool], list[str | None]] = {}
        for row in passing:
            groups.setdefault((row[:-1], row[-1] is None), []).append(row[-1])
        columns = [self._slots.column(name) for name in names]
        return tuple(
            tuple(map(_one_of, columns, [*([text] for text in fixed), last]))
            for (fixed, _), last in groups.items()
        )


def _one_of(column: Column, texts: Iterable[str | None]) -> Requirement:
    values = tuple(text for text in texts if text is not None)
    return Requirement(column.key, "in" if values else "absent", values)
