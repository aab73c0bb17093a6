"""Depth-first search without recursion, since a drain can be thousands of claims deep."""

from collections.abc import Iterator
from typing import Any

from clusterctl.model.verdicts import Effort, Verdict

Choices = Iterator[Any]
"""Makes a choice, yields the choices that follow from it, then takes it back. None is a goal."""

_EXHAUSTED = object()


def backtrack(root: Choices, effort: Effort) -> Verdict:
    """`ok` stops at the goal with its choices in force; `fail` has taken them all back."""
    stack = [root]
    while stack:
        if not effort.spend():
            return Verdict.UNDECIDED
        deeper = next(stack[-1], _EXHAUSTED)
        if deeper is None:
            return Verdict.OK
        if isinstance(deeper, Iterator):
            stack.append(deeper)
        else:
            stack.pop()
    # A branch may have ended early for want of effort.
    return Verdict.FAIL if effort.left >= 0 else Verdict.UNDECIDED
