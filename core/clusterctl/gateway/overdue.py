"""What is done for a request that has waited: it reserves a node, and later it preempts."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from clusterctl.formats.yunikorn.messages import Termination
from clusterctl.gateway.applications import Ask, Stage
from clusterctl.gateway.books import Books
from clusterctl.gateway.events import Announcer
from clusterctl.model.clock import SECOND
from clusterctl.model.errors import Notice
from clusterctl.model.fields import Instant
from clusterctl.model.jobs import Claim
from clusterctl.model.resources import excess
from clusterctl.model.slots import Slot
from clusterctl.placement.nodes import Node
from clusterctl.scheduling.preemption.finder import SlotFinder
from clusterctl.scheduling.preemption.yunikorn import YuniKorn, delay_of
from clusterctl.simulation.timers import Clock, Timer

RESERVATION_DELAY = 2 * SECOND
PREEMPTION_PAUSE = 15 * SECOND
"""Between two attempts of one request to preempt."""
REVIEW_PAUSE = SECOND
"""Between two looks at all that is overdue, so that a backlog is not walked after every call."""


class _Wait:
    __slots__ = ("node", "since", "timer", "tried", "victims")

    def __init__(self, since: Instant) -> None:
        self.since = since
        self.node: str | None = None
        """The node that it has reserved."""
        self.victims: list[Ask] = []
        self.tried: Instant | None = None
        self.timer: Timer | None = None

    @property
    def awaits_victims(self) -> bool:
        return any(victim.stage is Stage.RELEASING for victim in self.victims)


class _LivePolicy(YuniKorn):
    """The policy, told what the ledger does not record."""

    def __init__(self, books: Books, now: Instant) -> None:
        super().__init__(books.ledger, books.allocator.accounts)
        self.now = now
        self._asks = books.asks

    def is_in_transit(self, claim: Claim) -> bool:
        return claim.id not in self._asks or self._asks[claim.id].stage is not Stage.PLACED

    def seniority(self, claim: Claim) -> Any:
        return self._asks[claim.id].rank[1:]


class Overdue:
    def __init__(
        self, books: Books, clock: Clock, announce: Announcer, warn: Callable[[Notice], None]
    ) -> None:
        self._books = books
        self._clock = clock
        self._announce = announce
        self._warn = warn
        self._waits: dict[Ask, _Wait] = {}
        self._reserved: dict[str, Ask] = {}
        self._due: dict[Ask, None] = {}
        self._overdue: dict[Ask, None] = {}
        self._reviewed: Instant | None = None
        self._is_review_set = False
        self._hopeless: set[tuple[str, str]] = set()
        """What has failed for a job in this run, and so would for its other requests."""

    def watch(self, ask: Ask) -> None:
        """Keep an eye on a request that the allocator could not place."""
        if ask not in self._waits:
            self._waits[ask] = _Wait(min(ask.created, self._clock.now))
            self._due[ask] = None

    def forget(self, ask: Ask) -> None:
        if ask in self._waits:
            self._unreserve(ask)
            if timer := self._waits.pop(ask).timer:
                timer.cancel()
            self._overdue.pop(ask, None)

    def node_removed(self, node: str) -> None:
        if ask := self._reserved.get(node):
            self._unreserve(ask)
            self._waits[ask].victims = []

    def changed(self) -> None:
        """Something has happened that may help the requests which are overdue."""
        if self._overdue and not self._is_review_set:
            if self._reviewed is None or self._clock.now >= self._reviewed + REVIEW_PAUSE:
                self._review()
            else:
                self._is_review_set = True
                self._clock.at(self._reviewed + REVIEW_PAUSE, self._review)

    def restart(self) -> None:
        """Look at every request again, since delays and guarantees may have changed."""
        self._due |= dict.fromkeys(self._waits)

    def _review(self) -> None:
        self._reviewed, self._is_review_set = self._clock.now, False
        self._due |= self._overdue

    def run(self) -> list[Ask] | None:
        """Act for the requests that are due. Returns the victims; None if none was due."""
        if not self._due:
            return None
        due = sorted(self._due.keys() & self._waits.keys(), key=lambda ask: ask.rank)
        self._due.clear()
        self._hopeless.clear()
        victims: list[Ask] = []
        for ask in due:
            if ask.request is None:
                self.forget(ask)
            else:
                victims += self._help(ask, self._waits[ask])
        return victims

    def _help(self, ask: Ask, wait: _Wait) -> list[Ask]:
        now, is_pinned = self._clock.now, bool(ask.spec.needs.required_node)
        reserves_at = wait.since + (0 if is_pinned else RESERVATION_DELAY)
        preempts_at = self._preempts_at(ask, wait)
        times = [time for time in (reserves_at, preempts_at) if time is not None]
        if later := [time for time in times if time > now]:
            self._remind(ask, wait, min(later))
        if min(times) > now:
            return []
        self._overdue[ask] = None
        if preempts_at is not None and preempts_at <= now and (victims := self._preempt(ask, wait)):
            return victims
        if not self._books.has_quota(ask):
            if not wait.awaits_victims:
                self._unreserve(ask)
        elif reserves_at <= now:
            self._find_reservation(ask, wait)
        return []

    def _remind(self, ask: Ask, wait: _Wait, when: Instant) -> None:
        if wait.timer and wait.timer.due == when:
            return
        if wait.timer:
            wait.timer.cancel()
        wait.timer = self._clock.at(when, self._due.setdefault, ask)

    # Reservations

    def _find_reservation(self, ask: Ask, wait: _Wait) -> None:
        ledger, pinned = self._books.ledger, ask.spec.needs.required_node
        if wait.node and not self._could_hold(ask, ledger.nodes[wait.node]):
            self._unreserve(ask)
        if wait.node or ("reserve", ask.job) in self._hopeless:
            return
        if pinned or len(self._reserved) < len(ledger.nodes):
            nodes = [n for n in self._open_to(ask, bool(pinned)) if self._could_hold(ask, n)]
            if nodes:
                order = self._books.node_order
                self._reserve(ask, min(nodes, key=lambda node: order.key(node, ledger)).id)
                return
        self._hopeless.add(("reserve", ask.job))

    def _could_hold(self, ask: Ask, node: Node) -> bool:
        shape = self._books.ledger.shape(ask.job)
        is_large_enough = not excess(shape.resources, node.agent.resources)
        return is_large_enough and self._books.ledger.eligible(shape, node)

    def _open_to(self, ask: Ask, displaces: bool) -> Iterator[Node]:
        """The nodes that it may reserve. Some requests can displace an ordinary reservation."""
        nodes, pinned = self._books.ledger.nodes, ask.spec.needs.required_node
        for name in [pinned] if pinned in nodes else nodes:
            holder = self._reserved.get(name, ask)
            if holder is ask or (displaces and not self._is_firm(holder)):
                yield nodes[name]

    def _is_firm(self, holder: Ask) -> bool:
        return bool(self._waits[holder].victims or holder.spec.needs.required_node)

    def _reserve(self, ask: Ask, node: str) -> None:
        self._unreserve(ask)
        if holder := self._reserved.get(node):
            self._unreserve(holder)
        self._waits[ask].node, self._reserved[node] = node, ask
        self._books.allocator.keep_for(node, ask.request)

    def _unreserve(self, ask: Ask) -> None:
        wait = self._waits[ask]
        if wait.node is not None:
            del self._reserved[wait.node]
            self._books.allocator.keep_for(wait.node, None)
            wait.node = None

    # Preemption

    def _preempts_at(self, ask: Ask, wait: _Wait) -> Instant | None:
        if wait.victims or ask.request is None:
            return None
        if ask.spec.needs.required_node:
            return wait.since
        if not ask.spec.needs.preempts:
            return None
        first = wait.since + delay_of(ask.request.account)
        return first if wait.tried is None else max(first, wait.tried + PREEMPTION_PAUSE)

    def _preempt(self, ask: Ask, wait: _Wait) -> list[Ask]:
        wait.tried, books = self._clock.now, self._books
        if ("preempt", ask.job) in self._hopeless:
            return []
        slot = self._find_slot(ask)
        if not slot:
            self._hopeless.add(("preempt", ask.job))
            return []
        wait.victims = [books.asks[name] for name in slot.victims]
        for victim in wait.victims:
            books.move(victim, Stage.RELEASING)
        self._announce.released(wait.victims, Termination.PREEMPTED, f"for {ask.spec.key}")
        self._reserve(ask, slot.agent)
        return wait.victims

    def _find_slot(self, ask: Ask) -> Slot | None:
        if not self._books.caps.admits(ask.application, self._books.size(ask)):
            return None
        with self._outlook() as policy:
            if policy.barred(self._books.ledger.jobs[ask.job]):
                return None
            slot = SlotFinder(policy).find(ask.job, self._open_to(ask, displaces=True))
        if slot is None and policy.gave_up:
            message = (
                f"a request of {ask.application.id} needs more victims than YuniKorn takes at once;"
                " it would evict some in vain, and here none is evicted"
            )
            self._warn(Notice("futile-preemption", ask.application.id, message))
        return slot

    @contextmanager
    def _outlook(self) -> Iterator[YuniKorn]:
        """The policy, on accounts as they will be when the preemptions under way are over."""
        books = self._books
        holders = (ask for ask in self._reserved.values() if self._waits[ask].victims)
        changes = [(ask, 1) for ask in holders]
        changes += [(ask, -1) for ask in books.releasing if ask.partner is None]
        charges = [
            (books.allocator.accounts.of(books.ledger.jobs[a.job]), a, n) for a, n in changes
        ]
        for account, ask, sign in charges:
            account.charge(books.size(ask), sign)
        policy = _LivePolicy(books, self._clock.now)
        try:
            yield policy
        finally:
            policy.detach()
            for account, ask, sign in charges:
                account.charge(books.size(ask), -sign)
