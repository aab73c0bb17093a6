"""A double for tests, which records what it is told."""

from threading import Lock

from clusterctl.gateway.events import Event, Response


class Recorder:
    """Serves as a manager's callback, or as an event handler.

    Reading resets it. As a callback it labels events with `rm_id`, which callbacks are not told.
    """

    def __init__(self, rm_id: str = "") -> None:
        self.rm_id = rm_id
        self._lock = Lock()
        self._events: list[Event] = []
        self._is_handled = False

    def handle_event(self, event: Event) -> None:
        with self._lock:
            self._events.append(event)
            self._is_handled = event.callback == "UpdateApplication"

    def get_events(self) -> list[Event]:
        """The events since this was last asked, oldest first."""
        with self._lock:
            events, self._events = self._events, []
        return events

    def is_handled(self) -> bool:
        """Whether the last event was about an application, and has come since this was asked."""
        with self._lock:
            is_handled, self._is_handled = self._is_handled, False
        return is_handled

    def update_node(self, response: Response) -> None:
        self.handle_event(Event(self.rm_id, "UpdateNode", response))

    def update_application(self, response: Response) -> None:
        self.handle_event(Event(self.rm_id, "UpdateApplication", response))

    def update_allocation(self, response: Response) -> None:
        self.handle_event(Event(self.rm_id, "UpdateAllocation", response))
