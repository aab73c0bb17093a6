"""The two sides of a match, as tables.

An expression is evaluated once for each distinct combination of the attributes that it reads, not
once for each pair of ads.
"""

import json
from collections.abc import Iterable, Sequence
from functools import cached_property

from clusterctl.formats.htcondor.ads import Ad
from clusterctl.formats.htcondor.expressions import Target, is_secret, value_of
from clusterctl.formats.htcondor.formulas import UnevaluatedError, Value
from clusterctl.model.constraints import MACHINE

Row = tuple[str | None, ...]
"""Some attributes of one ad, each as the text of a label; None where it is undefined."""


class Column:
    """One attribute across the ads of one side."""

    def __init__(self, key: str, values: Iterable[Value]) -> None:
        self.key = key
        self.values: dict[str | None, Value] = {}
        """The distinct values, by their text."""
        self.texts: list[str | None] = []
        """One for each ad."""
        for value in values:
            text = value if value is None or isinstance(value, str) else json.dumps(value)
            self.values[text] = value
            self.texts.append(text)

    @cached_property
    def by_lower_case(self) -> dict[str, list[str]] | None:
        """None unless every value that is defined is a string."""
        index: dict[str, list[str]] = {}
        for value in self.values.values():
            if isinstance(value, str):
                index.setdefault(value.lower(), []).append(value)
            elif value is not None:
                return None
        return index


class Side:
    """The slots or the jobs, as expressions of the other side see them."""

    def __init__(self, ads: Sequence[Ad], alone: Target) -> None:
        self._ads = ads
        self._alone = alone
        self._columns: dict[str, Column] = {}
        self._rows: dict[tuple[str, ...], dict[Row, list[int]]] = {}

    def column(self, name: str) -> Column:
        """`name` is in lower case."""
        if name not in self._columns:
            if is_secret(name):
                raise UnevaluatedError(f"it reads {name}, which may be secret")
            key = name if name == MACHINE or not self._ads else self._ads[0].spellings[name]
            self._columns[name] = Column(key, (value_of(a, name, self._alone) for a in self._ads))
        return self._columns[name]

    def rows(self, names: tuple[str, ...]) -> dict[Row, list[int]]:
        """Each combination of these attributes, with the positions of the ads that have it."""
        if names not in self._rows:
            rows: dict[Row, list[int]] = {}
            columns = [self.column(name).texts for name in names]
            for position in range(len(self._ads)):
                rows.setdefault(tuple(texts[position] for texts in columns), []).append(position)
            self._rows[names] = rows
        return self._rows[names]

    def target(self, names: tuple[str, ...], row: Row) -> Target:
        return {n: self.column(n).values[text] for n, text in zip(names, row, strict=True)}.get
