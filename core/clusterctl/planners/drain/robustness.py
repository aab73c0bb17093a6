"""Would a wave also work if a scheduler, not the plan, chose the agents?"""

import heapq
import random
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

from clusterctl.model.plans import Fate, Move, Step
from clusterctl.model.words import listed
from clusterctl.placement.nodes import Node
from clusterctl.placement.packing.greedy import bulk, hardest_first
from clusterctl.placement.packing.site import Item, Site, size_class
from clusterctl.placement.shapes import Shape
from clusterctl.placement.survey import survey
from clusterctl.planners.drain.concessions import expendable_bystanders
from clusterctl.planners.drain.guarantees import always_ends_well, has_room_to_spare
from clusterctl.planners.drain.wave import Drainer, to_steps

_MOST_SHOWN = 6
_MOST_SHUFFLES = 24
_SHUFFLED_CLAIMS = 1500


class Stranding(NamedTuple):
    """An order in which a scheduler that prefers the emptiest agent leaves a claim without one."""

    claim: str
    after: tuple[Move, ...]
    reason: str

    def __str__(self) -> str:
        order = listed((f"{move.claim} to {move.target}" for move in self.after), _MOST_SHOWN)
        first = f"may send {order}, and then" if order else "finds that"
        outcome = f"{self.claim} has no place: {self.reason}"
        return f"a scheduler that prefers the emptiest agent {first} {outcome}"


class Robustness(NamedTuple):
    robust: bool | None
    """True if proved, False if `stranding` shows otherwise, None if the orders tried all worked."""
    stranding: Stranding | None = None
    steps: tuple[Step, ...] | None = None
    """What such a scheduler would do, where that is itself a plan."""

    def falls_short(self, drainer: Drainer) -> bool:
        """Whether it keeps the verdict from being `ok`."""
        if drainer.policy.require_robust:
            return not self.robust
        return drainer.is_scheduled and self.stranding is not None


def stress(drainer: Drainer, machines: Sequence[str], want_steps: bool = False) -> Robustness:
    """Judge a wave that is free of holds. The ledger is left as it was."""
    ledger, policy = drainer.ledger, drainer.policy
    with ledger.trial():
        site = drainer.cordon(machines)
        claims, fates = drainer.evictees(machines)
        # A scheduler preempts expendable work wherever it is in the way.
        for claim in expendable_bystanders(drainer, machines):
            if not drainer.budgets.of_job(claim.job):
                ledger.evict(claim.id)
        for claim in claims:
            if fates[claim.id] == "move" and policy.is_expendable(ledger.jobs[claim.job].priority):
                fates[claim.id] = "move" if drainer.budgets.of_job(claim.job) else "yield"
        items = [site.item(claim) for claim in claims]
        moving = [item for item in items if fates[item.claim.id] == "move"]
        with site.effort.granted(20_000 + 20 * len(site.nodes)):
            proved = has_room_to_spare(site, moving)
        if proved and not want_steps:
            return Robustness(True)
        steps = None
        for number, order in enumerate(_orders(items)):
            outcome = _Scheduler(drainer, site, fates).run(order)
            if number == 0 and policy.expendable_below is None:
                steps = outcome.steps
            if proved or outcome.stranding:
                return Robustness(proved, None if proved else outcome.stranding, steps)
        leaving = frozenset(items) - frozenset(moving)
        return Robustness(
            always_ends_well(site, drainer.stepper, items, leaving) or None, None, steps
        )


def _orders(items: Sequence[Item]) -> Iterator[list[Item]]:
    """The kindest order, the harshest, then as many others as the wave's size allows."""
    hardest = hardest_first(items)
    yield hardest
    yield hardest[::-1]
    if len(items) > _SHUFFLED_CLAIMS:
        return
    yield list(items)
    sizes = bulk(items)
    yield sorted(items, key=lambda item: (len(item.shape.checks), sizes[item.shape]))
    shuffler = random.Random(0)
    by_name = sorted(items, key=lambda item: item.claim.id)
    for _ in range(min(_MOST_SHUFFLES, _SHUFFLED_CLAIMS // (len(items) + 1))):
        yield shuffler.sample(by_name, len(items))


class _Scheduler:
    """Puts each evicted claim on the emptiest agent that fits, and retries those that wait."""

    def __init__(self, drainer: Drainer, site: Site, fates: Mapping[str, Fate]) -> None:
        self._drainer, self._site, self._fates = drainer, site, fates
        self._ranked = sorted((-drainer.emptiness(n), n.id) for n in site.open_nodes())
        self._scores = {name: score for score, name in self._ranked}
        self._heaps: dict[Hashable, list[tuple[float, str]]] = {}

    def run(self, order: list[Item]) -> Robustness:
        site, stepper = self._site, self._drainer.stepper
        steps: list[list[Item]] = []
        waiting: list[Item] = []
        tidy = True
        with site.ledger.trial():
            queue = stepper.split(order, self._fates)
            while queue and (batch := self._allowed(queue)):
                for item in batch:
                    site.ledger.evict(item.claim.id)
                steps.append([item for item in batch if self._fates[item.claim.id] != "move"])
                waiting += [item for item in batch if self._fates[item.claim.id] == "move"]
                while landed := [item for item in waiting if self._land(item)]:
                    steps[-1] += landed
                    waiting = [item for item in waiting if item.node is None]
                tidy = tidy and not waiting
            made = to_steps(steps, self._fates)
            stranding = None
            if waiting and (queue or not self._drainer.policy.allow_waiting):
                moves = tuple(move for step in made for move in step if move.target)
                why = survey(site.ledger, waiting[0].shape, site.open_nodes()).nearest_miss
                stranding = Stranding(waiting[0].claim.id, moves, why or "there is no agent left")
        for item in order:
            item.node = None
        return Robustness(None, stranding, made if tidy and not queue else None)

    def _allowed(self, queue: list[list[Item]]) -> list[Item]:
        """Take the next step from the queue or, while others wait, what the budgets still allow."""
        stepper = self._drainer.stepper
        if stepper.allows(queue[0]):
            return queue.pop(0)
        for step in queue:
            batch: list[Item] = []
            limits: set[object] = set()
            for item in step:
                gauges = self._drainer.budgets.of_job(item.claim.job)
                if limits.isdisjoint(gauges) and stepper.allows([item]):
                    limits.update(gauges)
                    batch.append(item)
            if batch:
                taken = set(batch)
                step[:] = [item for item in step if item not in taken]
                queue[:] = filter(None, queue)
                return batch
        return []

    def _land(self, item: Item) -> bool:
        node = self._emptiest(item.shape)
        if node:
            self._site.put(item, node)
            self._scores[node.id] = -self._drainer.emptiness(node)
        return node is not None

    def _emptiest(self, shape: Shape) -> Node | None:
        """Agents only fill up, so each class keeps a heap that is brought up to date lazily."""
        site, key = self._site, size_class(shape)
        if key not in self._heaps:
            self._heaps[key] = self._ranked.copy()
        heap, refused, found = self._heaps[key], [], None
        while heap and not found:
            score, name = heap[0]
            node = site.ledger.nodes[name]
            if score != self._scores[name]:
                heapq.heapreplace(heap, (self._scores[name], name))
            elif site.fits(shape, node):
                found = node
            elif shape.checks[0].admits(node) and shape.checks[1].admits(node):
                refused.append(heapq.heappop(heap))
            else:
                heapq.heappop(heap)
        for entry in refused:
            heapq.heappush(heap, entry)
        return found
