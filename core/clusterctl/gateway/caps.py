"""Caps that roles do not have: running applications, and what one user or group may hold."""

from collections.abc import Hashable, Iterable, Iterator

from clusterctl.formats.yunikorn.access import ANYONE
from clusterctl.formats.yunikorn.queues import Limit
from clusterctl.gateway.applications import Application
from clusterctl.gateway.queues import LiveQueue
from clusterctl.model.fields import Resources
from clusterctl.model.roles import Role
from clusterctl.protocols.applications import State
from clusterctl.scheduling.accounts import Account


class Cap:
    def __init__(self, limit: Limit) -> None:
        self.account = Account("", None)
        self.account.role = Role("", limit=limit.resources)
        self.places = limit.applications
        self.running = 0


class Caps:
    def __init__(self) -> None:
        self._caps: dict[Hashable, Cap] = {}
        self._has_refused = False
        self.has_eased = False
        """Set when work that was held back may now pass. Whoever acts on that clears it."""

    def admits(self, application: Application, size: Resources) -> bool:
        for cap in application.caps:
            is_full = not application.is_counted and 0 < cap.places <= cap.running
            if is_full or cap.account.limiting(size):
                self._has_refused = True
                return False
        return True

    def enrol(self, application: Application) -> None:
        """Put an application, with all that it holds, under the caps of its queue and its user."""
        application.caps = [
            self._caps.setdefault(key, Cap(limit)) for key, limit in _limits(application)
        ]
        application.is_counted = False
        self.recount(application)
        for ask in application.booked():
            self.charge(application, dict(ask.spec.needs.size), 1)

    def restart(self, applications: Iterable[Application]) -> None:
        """Count afresh, under a new configuration."""
        self._caps.clear()
        for application in applications:
            self.enrol(application)

    def charge(self, application: Application, size: Resources, sign: int) -> None:
        for cap in application.caps:
            cap.account.charge(size, sign)

    def recount(self, application: Application) -> None:
        """An application counts while it runs, and while it gathers its placeholders."""
        holds = application.real or application.placeholders
        gathers = application.state in (State.ACCEPTED, State.RESUMING) and holds
        is_counted = application.state is State.RUNNING or bool(gathers)
        if is_counted != application.is_counted:
            application.is_counted = is_counted
            for cap in application.caps:
                cap.running += 1 if is_counted else -1
            if self._has_refused:
                self._has_refused, self.has_eased = False, True


def _limits(application: Application) -> Iterator[tuple[Hashable, Limit]]:
    user, lineage = application.submission.user, application.queue.lineage
    group = _group(lineage, user.groups)
    for queue in lineage:
        if queue.parent and queue.quota.applications:
            yield queue, Limit(applications=queue.quota.applications)
        # The limit for `*` applies to each user alone, but to all other groups together.
        for limit in queue.limits:
            if user.name in limit.users or ANYONE in limit.users:
                yield (queue, "user", user.name), limit
                break
        for limit in queue.limits:
            if group in limit.groups:
                yield (queue, "group", group), limit


def _group(lineage: Iterable[LiveQueue], groups: tuple[str, ...]) -> str | None:
    """The one group that pays: the first with a limit, from the leaf upwards."""
    named = (name for queue in lineage for limit in queue.limits for name in limit.groups)
    return next((name for name in named if name in groups or (groups and name == ANYONE)), None)
