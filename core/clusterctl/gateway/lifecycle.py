"""What becomes of a partition's applications and requests, and the callbacks that say so."""

from collections.abc import Callable
from itertools import count

from clusterctl.formats.yunikorn.messages import Allocation, Submission, Termination
from clusterctl.formats.yunikorn.work import size_of
from clusterctl.gateway.applications import Application, Ask, Stage
from clusterctl.gateway.books import Books
from clusterctl.gateway.events import Announcer
from clusterctl.gateway.gangs import Gangs
from clusterctl.gateway.overdue import Overdue
from clusterctl.gateway.queues import LiveQueue, QueueTree
from clusterctl.model.clock import DAY, MINUTE, SECOND
from clusterctl.model.cluster import Cluster
from clusterctl.model.errors import Notice
from clusterctl.protocols.applications import TRANSITIONS, Change, State
from clusterctl.simulation.timers import Clock

PLACEHOLDER_TIMEOUT = 15 * MINUTE
LINGER = 30 * SECOND
EXPIRY = 3 * DAY

_TIMED_OUT = "ResourceReservationTimeout"


class Lifecycle:
    def __init__(self, start: Cluster, announce: Announcer, warn: Callable[[Notice], None]) -> None:
        self.clock = Clock(start.now)
        self.books = Books(start)
        self.queues = QueueTree()
        self.applications: dict[str, Application] = {}
        self.overdue = Overdue(self.books, self.clock, announce, warn)
        self.numbers = count()
        self._announce = announce
        self._gangs = Gangs(self.books, announce)
        self._submitted: list[Ask] = []

    def settle(self) -> None:
        """Schedule until nothing changes: swaps, then placements, then help for what is overdue."""
        books, gangs = self.books, self._gangs
        while True:
            if gangs.changed:
                for ask in gangs.match():
                    self._submit(ask)
            for ask in books.grants(self.clock.now):
                self._started(ask)
            if gangs.changed:
                continue
            for ask in self._submitted:
                if ask.request:
                    self.overdue.watch(ask)
            self._submitted.clear()
            if (victims := self.overdue.run()) is None:
                return
            for victim in victims:
                self._note(victim)

    # Applications

    def admit(self, submission: Submission, queue: LiveQueue) -> Application:
        application = self.applications[submission.id] = Application(submission, queue)
        queue.members += 1
        self.books.order.arrivals[application.id] = next(self.numbers)
        self.books.caps.enrol(application)
        return application

    def fire(self, application: Application, change: Change, message: str = "") -> bool:
        """Apply a change to an application's state. False if it means nothing in that state."""
        state = TRANSITIONS.get((application.state, change))
        if state is None:
            return False
        application.state = state
        self._announce.state(application, self.clock.now, message)
        self.books.caps.recount(application)
        if application.linger:
            application.linger.cancel()
        application.linger = None
        if state is State.COMPLETING:
            application.linger = self.clock.after(LINGER, self._lingered, application)
        elif state in (State.COMPLETED, State.FAILED):
            self._retire(application)
            self.clock.after(EXPIRY, self.fire, application, Change.EXPIRE)
        return True

    def remove(self, application: Application) -> None:
        held = application.booked()
        for ask in list(application.asks.values()):
            self.drop(ask)
        self.fire(application, Change.IDLE)
        self._announce.released(held, Termination.STOPPED, "its application was removed")
        self._retire(application)

    def _retire(self, application: Application) -> None:
        for timer in filter(None, (application.linger, application.deadline)):
            timer.cancel()
        del self.applications[application.id], self.books.order.arrivals[application.id]
        self.queues.leave(application.queue)

    def end(self, application: Application, asks: list[Ask]) -> None:
        """Forget some of an application's asks, free their room, and move it on."""
        was_working = any(ask.is_booked and not ask.spec.needs.placeholder for ask in asks)
        for ask in asks:
            self.drop(ask)
        if application.placeholders:
            if was_working:
                self._rest(application)
        elif self.fire(application, Change.CLEARED):
            if application.real:
                self.fire(application, Change.START)
        elif application.state is State.COMPLETING and not application.linger:
            self.fire(application, Change.LINGERED)
        else:
            self._rest(application)

    def _rest(self, application: Application) -> None:
        if not application.pending and not application.real:
            self.fire(application, Change.IDLE)

    def _lingered(self, application: Application) -> None:
        application.linger = None
        if application.placeholders:
            self._release_placeholders(application)
        else:
            self.fire(application, Change.LINGERED)

    # Requests and allocations

    def add(self, application: Application, name: str, spec: Allocation) -> Ask:
        """A new ask, which has yet to `wait` or be placed."""
        ask = Ask(application, name, spec, next(self.numbers), self.clock.now)
        self.books.open(ask)
        self.fire(application, Change.ASK)
        return ask

    def wait(self, ask: Ask) -> None:
        """Have a pending ask served. A member of a task group looks to its placeholders first."""
        self._note(ask)
        if ask.spec.needs.placeholder or not ask.spec.needs.task_group:
            self._submit(ask)

    def _submit(self, ask: Ask) -> None:
        self.books.submit(ask)
        self._submitted.append(ask)

    def _note(self, ask: Ask) -> None:
        if ask.spec.needs.task_group:
            self._gangs.note(ask)

    def place(self, ask: Ask, node: str, *, echo: bool = True) -> None:
        """Book an ask on a node, without judging it."""
        self._part(ask)
        self.books.place(ask, node, self.clock.now)
        self._started(ask, echo)

    def _started(self, ask: Ask, echo: bool = True) -> None:
        application = ask.application
        self.overdue.forget(ask)
        self.overdue.changed()
        self.track(ask)
        if ask.spec.needs.placeholder:
            if size_of(application.reserved) == application.submission.gang:
                self.fire(application, Change.START)
        elif application.state is not State.RUNNING:
            self.fire(application, Change.START)
        if echo:
            self._announce.placed(ask, self.books.node_of(ask))

    def track(self, ask: Ask) -> None:
        """Tell its task group of an ask that holds room. A first placeholder starts the timer."""
        application = ask.application
        self._note(ask)
        if ask.spec.needs.placeholder and application.deadline is None:
            timeout = max(0, application.submission.timeout) or PLACEHOLDER_TIMEOUT
            application.deadline = self.clock.after(timeout, self._timed_out, application)

    def resize(self, old: Ask, spec: Allocation) -> Ask:
        """The same ask with the size of `spec`. It keeps its age, and its node if it has one."""
        claim = self.books.ledger.claims.get(old.claim)
        needs = old.spec.needs._replace(size=spec.needs.size)
        resized = old.spec._replace(needs=needs, quantities=spec.quantities)
        ask = Ask(old.application, old.id, resized, old.number, old.created)
        ask.claim = old.claim
        self._close(old)
        self.books.open(ask)
        if claim:
            self.books.place(ask, claim.agent, claim.started)
            self._note(ask)
        else:
            self.wait(ask)
        return ask

    def drop(self, ask: Ask) -> None:
        """Forget an ask and free its room. Its application's state is the caller's to move."""
        application = ask.application
        self._close(ask)
        if application.deadline and not application.placeholders:
            application.deadline.cancel()
            application.deadline = None

    def _close(self, ask: Ask) -> None:
        self._part(ask)
        self.overdue.forget(ask)
        self.overdue.changed()
        self.books.close(ask)
        self._note(ask)

    # Placeholders

    def _part(self, ask: Ask) -> None:
        """Call off the swap that an ask is in, if any."""
        if partner := ask.partner:
            ask.partner = partner.partner = None
            if partner.stage is Stage.SWAPPING:
                self._requeue(partner)

    def _requeue(self, ask: Ask) -> None:
        self.books.move(ask, Stage.PENDING)
        self.fire(ask.application, Change.ASK)
        self.wait(ask)

    def replace(self, placeholder: Ask, ask: Ask) -> None:
        """Finish a swap. The real request takes the same node, unless that would break a rule."""
        application, node = ask.application, self.books.node_of(placeholder)
        ask.partner = placeholder.partner = None
        self.drop(placeholder)
        if self.books.could_take_over(ask, node):
            if not application.placeholders:
                self._rest(application)
            self.place(ask, node)
        else:
            self._requeue(ask)
        self.end(application, [])

    def _timed_out(self, application: Application) -> None:
        application.deadline = None
        unplaced = []
        if application.state is State.ACCEPTED:
            change = Change.FAIL if application.submission.is_hard else Change.RESUME
            self.fire(application, change, _TIMED_OUT)
            unplaced = [ask for ask in application.asks.values() if not ask.is_booked]
        self._release_placeholders(application)
        for ask in unplaced:
            self.drop(ask)
        self._announce.cancelled(unplaced, Termination.TIMEOUT, "its gang timed out")

    def _release_placeholders(self, application: Application) -> None:
        unused = [
            ask
            for ask in application.asks.values()
            if ask.spec.needs.placeholder and ask.stage is Stage.PLACED
        ]
        for ask in unused:
            self.books.move(ask, Stage.RELEASING)
            self._note(ask)
        self._announce.released(unused, Termination.TIMEOUT, "the placeholder was not used in time")
