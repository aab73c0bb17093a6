"""Agents in a strategy's order, indexed so that a search passes over those without room.

The index knows some sizes that are in demand, and gives each one bit. An agent carries the bits
of the sizes that it cannot take, and a block of agents the bits that all its members carry. A
search skips whatever lacks room for a known size no larger than its own. The index only rules
agents out: the fit rule judges those that are left.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Hashable, Iterator, Sequence
from functools import reduce
from itertools import accumulate
from math import isqrt
from operator import and_, or_
from typing import Any

from clusterctl.placement.ledger import Ledger
from clusterctl.placement.nodes import Node
from clusterctl.placement.shapes import Demand, Shape
from clusterctl.scheduling.strategies import Strategy

_MOST_SIZES = 1024
_SMALLEST_BLOCK = 8

_Key = tuple[Any, int, Node]


class _Sizes:
    """Demands, each with the reach of the shape that made it, as bits."""

    def __init__(self, sizes: Sequence[tuple[Demand, Hashable]]) -> None:
        self.count = len(sizes)
        self.of_reach: dict[Hashable, int] = {}
        asking: dict[int, dict[int, int]] = {}
        for number, (demand, reach) in enumerate(sizes):
            self.of_reach[reach] = self.of_reach.get(reach, 0) | 1 << number
            for dimension, amount in demand:
                bits = asking.setdefault(dimension, {})
                bits[amount] = bits.get(amount, 0) | 1 << number
        self._scales: list[tuple[int, list[int], list[int]]] = []
        for dimension, bits in asking.items():
            amounts = sorted(bits)
            larger = accumulate((bits[amount] for amount in reversed(amounts)), or_, initial=0)
            self._scales.append((dimension, amounts, list(larger)[::-1]))

    def beyond(self, room: Sequence[int]) -> int:
        """The sizes that need more than this of some resource."""
        bits = 0
        for dimension, amounts, larger in self._scales:
            bits |= larger[bisect_right(amounts, room[dimension])]
        return bits


class _Block:
    """A run of agents in order, and the sizes that each cannot take."""

    __slots__ = ("all_lack", "keys", "lacks")

    def __init__(self, keys: list[_Key], lacks: list[int]) -> None:
        self.keys = keys
        self.lacks = lacks
        self.all_lack: int = reduce(and_, lacks)
        """It may miss bits after an agent leaves; a search that finds nothing restores them."""


class Ranking:
    """Finds the agents that a shape fits, best first. `touch` every agent that changes."""

    def __init__(self, ledger: Ledger, strategy: Strategy) -> None:
        self._ledger = ledger
        self._strategy = strategy
        self._changed = dict.fromkeys(ledger.nodes.values())
        self._keys: dict[Node, _Key] = {}
        self._blocks: list[_Block] = []
        self._bounds: list[_Key] = []
        """The least key of each block but the first."""
        self._wanted: dict[tuple[Demand, Hashable], None] = {}
        self._sizes = _Sizes([])
        self._within: dict[tuple[Demand, Hashable], int] = {}
        self._ineligible: dict[Node, int] = {}
        self._misses = 0

    def expect(self, shape: Shape) -> None:
        """Say that a shape will be searched for, so that the index can cover it."""
        if len(self._wanted) < _MOST_SIZES:
            self._wanted[shape.demand, shape.reach] = None

    def touch(self, node: Node, redescribed: bool = False) -> None:
        """`redescribed` says that more has changed than the claims on it."""
        self._changed[node] = None
        if redescribed:
            self._ineligible.pop(node, None)

    def fitting(self, shape: Shape) -> Iterator[Node]:
        """In the strategy's order. Change nothing while reading it."""
        self._catch_up()
        need, fits = self._need(shape), self._ledger.fits
        for block in self._blocks:
            if block.all_lack & need:
                continue
            for position, lacks in enumerate(block.lacks):
                if not lacks & need:
                    node = block.keys[position][2]
                    if fits(shape, node):
                        yield node
                    else:
                        block.lacks[position] |= self._learn(shape, node)
            block.all_lack = reduce(and_, block.lacks)

    def _need(self, shape: Shape) -> int:
        """The known sizes that an agent must be able to take, if it is to take this one."""
        size = shape.demand, shape.reach
        need = self._within.get(size)
        if need is None:
            room = [0] * len(self._ledger.dimensions)
            for dimension, amount in shape.demand:
                room[dimension] = amount
            need = self._sizes.of_reach.get(shape.reach, 0) & ~self._sizes.beyond(room)
            if size in self._wanted:
                self._within[size] = need
        return need

    def _learn(self, shape: Shape, node: Node) -> int:
        self._misses += 1
        if self._ledger.eligible(shape, node):
            return 0
        bits = self._sizes.of_reach.get(shape.reach, 0)
        self._ineligible[node] = self._ineligible.get(node, 0) | bits
        return bits

    def _catch_up(self) -> None:
        # Covering new sizes takes a pass over the agents, so it waits until it would have paid.
        outgrown = self._misses > len(self._keys) and len(self._wanted) > self._sizes.count
        if outgrown or len(self._changed) > _SMALLEST_BLOCK + len(self._keys) // 2:
            self._rebuild()
        for node in self._changed:
            if node in self._keys:
                self._remove(self._keys.pop(node))
            if self._ledger.nodes.get(node.id) is node:
                self._keys[node] = key = self._key(node)
                self._insert(key, self._lacks(node))
        self._changed.clear()

    def _rebuild(self) -> None:
        self._sizes = _Sizes(list(self._wanted))
        self._within.clear()
        self._changed.clear()
        self._misses = 0
        self._keys = {node: self._key(node) for node in self._ledger.nodes.values()}
        keys, size = sorted(self._keys.values()), self._block_size()
        runs = [keys[start : start + size] for start in range(0, len(keys), size)]
        self._blocks = [_Block(run, [self._lacks(key[2]) for key in run]) for run in runs]
        self._bounds = [run[0] for run in runs[1:]]

    def _key(self, node: Node) -> _Key:
        return self._strategy.key(node, self._ledger), node.index, node

    def _lacks(self, node: Node) -> int:
        if len(node.claims) >= node.slots:
            return -1
        return self._sizes.beyond(node.free) | self._ineligible.get(node, 0)

    def _block_size(self) -> int:
        return max(_SMALLEST_BLOCK, isqrt(len(self._keys)) // 2)

    def _remove(self, key: _Key) -> None:
        number = bisect_right(self._bounds, key)
        block = self._blocks[number]
        position = bisect_left(block.keys, key)
        del block.keys[position], block.lacks[position]
        if not block.keys:
            del self._blocks[number]
            if self._bounds:
                del self._bounds[max(0, number - 1)]

    def _insert(self, key: _Key, lacks: int) -> None:
        if not self._blocks:
            self._blocks.append(_Block([key], [lacks]))
            return
        number = bisect_right(self._bounds, key)
        block = self._blocks[number]
        position = bisect_left(block.keys, key)
        block.keys.insert(position, key)
        block.lacks.insert(position, lacks)
        block.all_lack &= lacks
        half = len(block.keys) // 2
        if half > self._block_size():
            halves = slice(half), slice(half, None)
            self._blocks[number : number + 1] = [
                _Block(block.keys[h], block.lacks[h]) for h in halves
            ]
            self._bounds.insert(number, block.keys[half])
