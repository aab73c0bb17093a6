"""An application and its requests, as a partition keeps them."""

from enum import Enum, auto
from typing import TYPE_CHECKING

from clusterctl.formats.yunikorn.messages import Allocation, Submission
from clusterctl.formats.yunikorn.work import Needs
from clusterctl.gateway.queues import LiveQueue
from clusterctl.model.fields import Instant
from clusterctl.protocols.applications import State
from clusterctl.scheduling.queues import Request
from clusterctl.simulation.timers import Timer

if TYPE_CHECKING:
    from clusterctl.gateway.caps import Cap


class Stage(Enum):
    PENDING = auto()
    SWAPPING = auto()
    """It takes a placeholder's room once the manager confirms that the placeholder has gone."""
    PLACED = auto()
    RELEASING = auto()
    """Its release has been announced. It holds its room until the manager confirms."""
    GONE = auto()


class Ask:
    """One allocation, from the request for it to its release."""

    __slots__ = (
        "application",
        "claim",
        "created",
        "id",
        "job",
        "number",
        "partner",
        "request",
        "spec",
        "stage",
    )

    def __init__(
        self, application: "Application", name: str, spec: Allocation, number: int, now: Instant
    ) -> None:
        self.application = application
        self.id = name
        """Its key; in the older form, the key and a number."""
        self.spec = spec
        self.number = number
        """Its place in the order of arrival."""
        self.created = now if spec.created is None else spec.created
        self.stage = Stage.PENDING
        self.job = ""
        self.claim = ""
        """Its name in the ledger, which is unique across applications."""
        self.request: Request | None = None
        """Set while the allocator is looking for room for it."""
        self.partner: Ask | None = None
        """In a swap, the placeholder of a real request, and the other way round."""

    @property
    def is_booked(self) -> bool:
        return self.stage is Stage.PLACED or self.stage is Stage.RELEASING

    @property
    def rank(self) -> tuple[int, Instant, int]:
        return -self.spec.needs.priority, self.created, self.number


class Application:
    def __init__(self, submission: Submission, queue: LiveQueue) -> None:
        self.id = submission.id
        self.submission = submission
        self.queue = queue
        self.state = State.NEW
        self.asks: dict[str, Ask] = {}
        self.repeats: dict[str, dict[str, Ask]] = {}
        """The asks of each key that came in the older form."""
        self.granted: dict[str, int] = {}
        """How many of such a key's numbers are used up."""
        self.lost: set[str] = set()
        """Keys whose node was removed, until the manager releases them."""
        self.jobs: dict[Needs, str] = {}
        self.pending = 0
        self.real = 0
        """How many allocations it holds, without placeholders."""
        self.placeholders = 0
        self.reserved: dict[str, int] = {}
        """What its placeholders hold."""
        self.caps: list[Cap] = []
        self.is_counted = False
        """Whether it takes one of the places that `maxapplications` allows."""
        self.linger: Timer | None = None
        self.deadline: Timer | None = None
        """When its placeholders time out."""

    def booked(self) -> list[Ask]:
        return [ask for ask in self.asks.values() if ask.is_booked]
