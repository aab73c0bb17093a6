"""Agents that are closed to all but one request, as when room is being made for it."""

from clusterctl.placement.nodes import Node
from clusterctl.scheduling.queues import Request


class Keeps:
    def __init__(self) -> None:
        self.holders: dict[Node, Request] = {}
        self.promising: dict[Node, None] = {}
        """Those that may have the room for their request."""
        self._nodes: dict[Request, dict[Node, None]] = {}

    def close(self, node: Node, request: Request) -> None:
        self.holders[node] = request
        self._nodes.setdefault(request, {})[node] = None

    def open(self, node: Node) -> None:
        if request := self.holders.pop(node, None):
            self.promising.pop(node, None)
            del self._nodes[request][node]
            if not self._nodes[request]:
                del self._nodes[request]

    def of(self, request: Request) -> list[Node]:
        return list(self._nodes.get(request, ()))
