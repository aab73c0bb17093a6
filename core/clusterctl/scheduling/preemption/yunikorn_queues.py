"""What YuniKorn's tree of queues means for preemption: delays, fences and guarantees."""

from collections.abc import Sequence

from clusterctl.model.clock import SECOND
from clusterctl.model.fields import Duration, Resources
from clusterctl.model.resources import excess
from clusterctl.scheduling.accounts import Account

DEFAULT_DELAY = 30 * SECOND


def delay_of(account: Account) -> Duration:
    """How long the work of an account waits before it preempts."""
    delays = (each.role.preemption_delay for each in account.path)
    return next((delay for delay in delays if delay is not None), DEFAULT_DELAY)


def reaches(
    priority: int, ours: Sequence[Account], their_priority: int, theirs: Sequence[Account]
) -> bool:
    """Carry a priority up to the nearest common queue and down to the victim's, fence by fence."""
    for queue in ours:
        role = queue.role
        priority = role.priority_offset + (0 if role.priority_fence else priority)
        if queue in theirs:
            break
        if role.preemption == "fence":
            return False
    is_open = False
    for role in (queue.role for queue in reversed(theirs) if queue not in ours):
        if not role.priority_fence:
            priority -= role.priority_offset
        elif role.priority_offset > priority:
            return False
        is_open |= role.priority_fence
    return is_open or their_priority <= priority


def guarantee_left(queue: Account) -> dict[str, int]:
    """Its guarantee less what it holds: negative where it is above."""
    return {name: least - queue.held.get(name, 0) for name, least in queue.role.guarantee.items()}


def unused_guarantee(asker: Account) -> dict[str, int]:
    """The guarantee that a request can draw on: its queue's own, else the least of those above."""
    unused: dict[str, int] = {}
    for queue in asker.path[2:]:
        unused |= {name: min(n, unused.get(name, n)) for name, n in guarantee_left(queue).items()}
        if unused and queue is asker.path[2]:
            break
    return unused


def is_protected(victim: Account, asker: Account) -> bool:
    """Whether a guarantee on the victim's side is not exceeded."""
    shared = asker.path if asker.path[2].role.guarantee else ()
    return any(
        queue.role.guarantee and min(guarantee_left(queue).values()) >= 0
        for queue in victim.path
        if queue not in shared
    )


def beyond(amounts: Resources, room: Resources) -> dict[str, int]:
    """By how much the amounts pass the room, in the resources that the room names."""
    return excess({name: amounts.get(name, 0) for name in room}, room)
