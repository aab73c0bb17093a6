"""Policies for choosing among the agents that a job fits."""

from collections.abc import Iterator
from typing import Any

from clusterctl.model.resources import PORTS
from clusterctl.placement.ledger import Ledger
from clusterctl.placement.nodes import Node
from clusterctl.placement.shapes import Shape

_COMMON = ("cpus", "mem", "disk", PORTS)
_FINENESS = 40


class Strategy:
    """An order of agents, and a choice among those that fit. As it stands: first fit."""

    def key(self, node: Node, ledger: Ledger) -> Any:
        """Lower comes first; ties go by file order. It may depend on this agent alone."""
        return 0

    def choose(self, shape: Shape, fitting: Iterator[Node], ledger: Ledger) -> Node | None:
        """One of the agents that fit, which are found on demand, in order."""
        return next(fitting, None)


class Pack(Strategy):
    """The fullest agent, keeping those with scarce resources such as GPUs until last."""

    def key(self, node: Node, ledger: Ledger) -> Any:
        return _scarce(node, ledger), _emptiness(node, ledger)


class Spread(Strategy):
    """The emptiest agent."""

    def key(self, node: Node, ledger: Ledger) -> Any:
        return -_emptiness(node, ledger)


def _scarce(node: Node, ledger: Ledger) -> tuple[int, int]:
    """How many scarce resources it has, and how much of them is free."""
    names = [name for name, size in node.agent.resources.items() if size and name not in _COMMON]
    return len(names), sum([node.free[ledger.dimensions[name]] for name in names])


def _emptiness(node: Node, ledger: Ledger) -> int:
    """The mean free part of its resources, in fixed point."""
    parts = [
        (free << _FINENESS) // size
        for free, size in zip(node.free, node.capacity, strict=True)
        if size
    ]
    return sum(parts) // len(parts) if parts else 0
