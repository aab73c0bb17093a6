"""Branch and bound over the sets of victims on one agent."""

from bisect import bisect_left
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cache
from itertools import accumulate
from math import inf
from typing import NamedTuple

from clusterctl.model.jobs import Claim
from clusterctl.model.verdicts import Effort

Test = Callable[[list[Claim]], bool]


class Item(NamedTuple):
    """A candidate, as the search sees it."""

    claim: Claim
    gains: tuple[int, ...]
    """How much of each shortage its eviction makes up."""
    age: int
    kind: Hashable
    """Items of one kind differ only in age, and come youngest first."""


def how_many(amounts: list[int], shortage: int) -> int | None:
    """How many of the largest amounts make up a shortage; None if all of them do not."""
    sums = list(accumulate(sorted(amounts, reverse=True), initial=0))
    return bisect_left(sums, shortage) if sums[-1] >= shortage else None


class Cover:
    """The sets of items that make up some shortages and pass two tests.

    The shortages only prune: `suffices` has the last word. `allowed` must hold for every part of
    a set that it holds for.
    """

    def __init__(
        self,
        items: Sequence[Item],
        shortages: Sequence[int],
        allowed: Test,
        suffices: Test,
        effort: Effort,
    ) -> None:
        self._items = items
        self._shortages = shortages
        self._allowed = allowed
        self._suffices = suffices
        self._effort = effort
        self._to_beat: tuple[float, float] = (inf, inf)
        self._tail = cache(self._sums_from)

    def cheapest(self) -> list[Claim] | None:
        """The fewest victims, then the least running time, as far as the effort reaches."""
        best = None
        for best, age in self._walk():
            self._to_beat = (len(best), age)
        return best

    def every(self) -> Iterator[list[Claim]]:
        """Every set with nobody to spare, up to swapping items of one kind; and some others."""
        return (victims for victims, _ in self._walk())

    def _walk(self) -> Iterator[tuple[list[Claim], int]]:
        items = self._items
        # Each frame: the next item to try, the victims so far, what is still short, their age.
        stack: list[tuple[int, list[Claim], Sequence[int], int]] = [(0, [], self._shortages, 0)]
        while stack and self._effort.spend():
            index, chosen, short, age = stack.pop()
            if not self._promising(index, len(chosen), short, age):
                continue
            item, other = items[index], index + 1
            while other < len(items) and items[other].kind == item.kind:
                other += 1
            stack.append((other, chosen, short, age))
            chosen, age = [*chosen, item.claim], age + item.age
            if (len(chosen), age) >= self._to_beat or not self._allowed(chosen):
                continue
            short = [lack - gain for lack, gain in zip(short, item.gains, strict=True)]
            if max(short, default=0) <= 0 and self._suffices(chosen):
                yield chosen, age
            else:
                stack.append((index + 1, chosen, short, age))

    def _promising(self, index: int, count: int, short: Sequence[int], age: int) -> bool:
        """Whether one or more of the items from `index` on could finish a better set."""
        largest, youngest = self._tail(index)
        more = max([1, *map(bisect_left, largest, short)])
        return more < len(youngest) and (count + more, age + youngest[more]) < self._to_beat

    def _sums_from(self, index: int) -> tuple[list[list[int]], list[int]]:
        """Running totals over the rest: of each gain, largest first; and of age, least first."""
        rest = self._items[index:]
        columns = zip(*(item.gains for item in rest), strict=True)
        largest = [list(accumulate(sorted(gains, reverse=True), initial=0)) for gains in columns]
        return largest, list(accumulate(sorted(item.age for item in rest), initial=0))
