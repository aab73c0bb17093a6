"""Task groups: real requests wait for their group's placeholders, and then replace them."""

from clusterctl.formats.yunikorn.messages import Termination
from clusterctl.gateway.applications import Application, Ask, Stage
from clusterctl.gateway.books import Books
from clusterctl.gateway.events import Announcer
from clusterctl.model.resources import excess


class _Group:
    def __init__(self) -> None:
        self.unplaced: dict[Ask, None] = {}
        """Placeholders that wait for room."""
        self.free: dict[Ask, None] = {}
        """Placeholders that hold room which nothing has claimed."""
        self.held: dict[Ask, None] = {}
        """Real requests that wait for a placeholder."""
        self.loose: dict[Ask, None] = {}
        """Real requests that are left to the allocator, since there was no placeholder."""

    def parts(self) -> tuple[dict[Ask, None], ...]:
        return self.unplaced, self.free, self.held, self.loose


class Gangs:
    def __init__(self, books: Books, announce: Announcer) -> None:
        self._books = books
        self._announce = announce
        self._groups: dict[tuple[Application, str], _Group] = {}
        self.changed: dict[tuple[Application, str], None] = {}

    def note(self, ask: Ask) -> None:
        """File a member of a task group under the stage that it has now."""
        key = ask.application, ask.spec.needs.task_group
        group = self._groups.setdefault(key, _Group())
        for part in group.parts():
            part.pop(ask, None)
        if ask.stage is Stage.PENDING:
            (group.unplaced if ask.spec.needs.placeholder else group.held)[ask] = None
        elif ask.stage is Stage.PLACED and ask.spec.needs.placeholder:
            group.free[ask] = None
        self.changed[key] = None

    def match(self) -> list[Ask]:
        """Start every swap that can start. Returns the requests that no placeholder will serve."""
        loose: list[Ask] = []
        for key in self.changed:
            group = self._groups[key]
            if group.free or group.unplaced:
                for ask in group.loose:
                    self._books.withdraw(ask)
                group.held |= group.loose
                group.loose.clear()
            if group.free:
                for ask in sorted(group.held, key=lambda ask: ask.rank):
                    self._swap(ask, group)
            if not group.free and not group.unplaced:
                loose += group.held
                group.loose |= group.held
                group.held.clear()
            if not any(group.parts()):
                del self._groups[key]
        self.changed.clear()
        return loose

    def _swap(self, ask: Ask, group: _Group) -> None:
        books = self._books
        while group.free:
            placeholder = next(iter(group.free))
            del group.free[placeholder]
            books.move(placeholder, Stage.RELEASING)
            if excess(books.size(ask), books.size(placeholder)):
                message = f"the placeholder is too small for {ask.spec.key}"
                self._announce.released([placeholder], Termination.TIMEOUT, message)
                continue
            del group.held[ask]
            books.move(ask, Stage.SWAPPING)
            ask.partner, placeholder.partner = placeholder, ask
            message = f"{ask.spec.key} takes its place"
            self._announce.released([placeholder], Termination.REPLACED, message)
            return
