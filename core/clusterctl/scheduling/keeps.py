"""Agents that are closed to all but one request, as when room is being made for it."""

from collections.abc import Iterable, Iterator

from clusterctl.placement.ledger import Ledger
from clusterctl.placement.nodes import Node
from clusterctl.scheduling.queues import Request


class Keeps:
    def __init__(self) -> None:
        self.holders: dict[Node, Request] = {}
        self._promising: dict[Node, None] = {}
        """Those that may have the room for their request."""
        self._nodes: dict[Request, dict[Node, None]] = {}

    def close(self, node: Node, request: Request) -> None:
        self.holders[node] = request
        self._nodes.setdefault(request, {})[node] = None

    def open(self, node: Node) -> None:
        if request := self.holders.pop(node, None):
            self._promising.pop(node, None)
            del self._nodes[request][node]
            if not self._nodes[request]:
                del self._nodes[request]

    def with_room(self, ledger: Ledger, freed: Iterable[Node]) -> Iterator[tuple[Node, Request]]:
        """The agents that now have the room for their request, given where some was freed."""
        self._promising.update((node, None) for node in freed if node in self.holders)
        for node in list(self._promising):
            request = self.holders[node]
            if ledger.checks(request.shape)[0].admits(node):
                yield node, request
            else:
                del self._promising[node]

    def of(self, request: Request) -> list[Node]:
        return list(self._nodes.get(request, ()))
