"""Would a wave also work if a scheduler, not the plan, chose the agents?"""

import random
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from clusterctl.model.plans import Step
from clusterctl.placement.packing.greedy import bulk, hardest_first
from clusterctl.placement.packing.site import Item
from clusterctl.planners.drain.concessions import expendable_bystanders
from clusterctl.planners.drain.guarantees import always_ends_well, has_room_to_spare
from clusterctl.planners.drain.scheduler import Scheduler, Stranding
from clusterctl.planners.drain.wave import Drainer

_MOST_SHUFFLES = 24
_SHUFFLED_CLAIMS = 1500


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
        for number, order in enumerate(_orders(items, want_steps)):
            outcome = Scheduler(drainer, site, fates).run(order)
            if number == 0 and want_steps and policy.expendable_below is None:
                steps = outcome.steps
            if proved or outcome.stranding:
                return Robustness(proved, None if proved else outcome.stranding, steps)
        leaving = frozenset(items) - frozenset(moving)
        return Robustness(
            always_ends_well(site, drainer.stepper, items, leaving) or None, None, steps
        )


def _orders(items: Sequence[Item], kind_first: bool) -> Iterator[list[Item]]:
    """The kindest order, the harshest, then as many others as the wave's size allows."""
    hardest = hardest_first(items)
    if kind_first or len(items) <= _SHUFFLED_CLAIMS:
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
