"""Keys in order, each with some bits, in a B-tree that passes over those with unwanted bits."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from functools import reduce
from operator import and_
from typing import Any

_WIDTH = 16
"""A block is built with this many members, and is split when it has more than twice as many."""


class _Block:
    """A leaf has keys and their bits. Any other block has the same for each of its children.

    A child's key is a lower bound, which is not read for the first. Its bits are common to all
    that is below it. Some may be missing after a removal, until a search restores them.
    """

    __slots__ = ("bits", "children", "keys")

    def __init__(self, keys: list[Any], bits: list[int], children: list["_Block"]) -> None:
        self.keys = keys
        self.bits = bits
        self.children = children

    def common(self) -> int:
        return reduce(and_, self.bits)

    def position_of(self, key: Any) -> int:
        """That of the child in which the key belongs."""
        return bisect_right(self.keys, key, 1) - 1

    def insert(self, key: Any, bits: int) -> None:
        if not self.children:
            position = bisect_left(self.keys, key)
            self.keys.insert(position, key)
            self.bits.insert(position, bits)
            return
        position = self.position_of(key)
        child = self.children[position]
        child.insert(key, bits)
        self.bits[position] &= bits
        if len(child.keys) > 2 * _WIDTH:
            upper = _Block(child.keys[_WIDTH:], child.bits[_WIDTH:], child.children[_WIDTH:])
            del child.keys[_WIDTH:], child.bits[_WIDTH:], child.children[_WIDTH:]
            self.keys.insert(position + 1, upper.keys[0])
            self.bits.insert(position + 1, upper.common())
            self.children.insert(position + 1, upper)

    def remove(self, key: Any) -> None:
        position = self.position_of(key)
        if self.children:
            self.children[position].remove(key)
            if self.children[position].keys:
                return
            del self.children[position]
        del self.keys[position], self.bits[position]

    def without(self, unwanted: int) -> Iterator[Any]:
        for position, bits in enumerate(self.bits):
            if bits & unwanted:
                continue
            if self.children:
                yield from self.children[position].without(unwanted)
                self.bits[position] = self.children[position].common()
            else:
                yield self.keys[position]


def _above(blocks: list[_Block]) -> _Block:
    return _Block([each.keys[0] for each in blocks], [each.common() for each in blocks], blocks)


class Sieve:
    """No two keys may be equal."""

    def __init__(self, keys: Sequence[Any] = (), bits: Sequence[int] = ()) -> None:
        """The keys are in order already."""
        root = _Block(list(keys), list(bits), [])
        while len(root.keys) > 2 * _WIDTH:
            runs = [slice(start, start + _WIDTH) for start in range(0, len(root.keys), _WIDTH)]
            root = _above([_Block(root.keys[r], root.bits[r], root.children[r]) for r in runs])
        self._root = root

    def insert(self, key: Any, bits: int) -> None:
        if len(self._root.keys) >= 2 * _WIDTH:
            self._root = _above([self._root])
        self._root.insert(key, bits)

    def remove(self, key: Any) -> None:
        self._root.remove(key)

    def mark(self, key: Any, bits: int) -> None:
        """Give a key more bits. Unlike other changes, this may be done during a search."""
        block = self._root
        while block.children:
            block = block.children[block.position_of(key)]
        block.bits[block.position_of(key)] |= bits

    def without(self, unwanted: int) -> Iterator[Any]:
        """In order, the keys that have none of these bits."""
        return self._root.without(unwanted)
