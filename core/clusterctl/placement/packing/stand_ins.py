"""Items under looser or tighter rules than their own, for which order does not matter."""

from collections.abc import Hashable, Sequence

from clusterctl.placement.nodes import Node
from clusterctl.placement.packing.site import Item, Site
from clusterctl.placement.peers import is_ordered, tallies_of
from clusterctl.placement.reasons import Reason
from clusterctl.placement.shapes import Shape
from clusterctl.placement.tallies import SpreadTally, Tally


def relax(items: Sequence[Item]) -> list[Item]:
    """Stand-ins for the items, free of affinity and spread."""
    shapes = {
        shape: shape.checked_by([check for check in shape.checks if not is_ordered(check)])
        for shape in dict.fromkeys(item.shape for item in items)
        if shape.is_ordered
    }
    return [Item(item.claim, shapes.get(item.shape, item.shape)) for item in items]


def _wide_tallies(site: Site, group: Sequence[Item]) -> list[Tally] | None:
    """The counts that a group's order depends on; None if one is by single machines."""
    tallies = []
    for shape in dict.fromkeys(item.shape for item in group):
        for check in shape.checks:
            for tally in tallies_of(check):
                if not site.ledger.tallies.is_local(tally.key):
                    tallies.append(tally)
                elif is_ordered(check):
                    return None
    return tallies


class _SameDomains:
    """A check that keeps a claim on agents which count for the same domains as a given one."""

    def __init__(self, tallies: Sequence[Tally], node: Node) -> None:
        self._tallies = tallies
        self.domains = self._domains(node)

    def _domains(self, node: Node) -> tuple[Hashable, ...]:
        return tuple(
            (node.labels.get(t.key), isinstance(t, SpreadTally) and t.territory.includes(node))
            for t in self._tallies
        )

    def admits(self, node: Node) -> bool:
        return self._domains(node) == self.domains

    def explain(self, node: Node) -> list[Reason]:
        return []


def confine(site: Site, group: Sequence[Item]) -> dict[Item, Item]:
    """Stand-ins for a placed group that may move wherever its order still holds."""
    tallies = _wide_tallies(site, group)
    if tallies is None:
        return {}
    shapes: dict[Hashable, Shape] = {}
    stand_ins = {}
    for item in group:
        if item.node:
            fence = _SameDomains(tallies, item.node)
            kept = [check for check in item.shape.checks if not set(tallies_of(check)) & {*tallies}]
            shape = shapes.setdefault(
                (item.shape, fence.domains), item.shape.checked_by([*kept, fence])
            )
            stand_ins[item] = Item(item.claim, shape)
    return stand_ins
