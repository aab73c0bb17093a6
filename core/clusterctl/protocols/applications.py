"""The life of an application in YuniKorn."""

from collections.abc import Mapping
from enum import StrEnum


class State(StrEnum):
    NEW = "New"
    ACCEPTED = "Accepted"
    RUNNING = "Running"
    COMPLETING = "Completing"
    COMPLETED = "Completed"
    RESUMING = "Resuming"
    FAILING = "Failing"
    FAILED = "Failed"
    EXPIRED = "Expired"


class Change(StrEnum):
    ASK = "ask"
    """A request arrives."""
    START = "start"
    """Real work is placed, or the last placeholder of the gang."""
    IDLE = "idle"
    """Nothing real is held, and nothing waits."""
    LINGERED = "lingered"
    """It has been idle for 30 seconds."""
    FAIL = "fail"
    """A hard gang times out, or the partition is removed."""
    RESUME = "resume"
    """A soft gang times out."""
    CLEARED = "cleared"
    """It holds no placeholder any more."""
    EXPIRE = "expire"
    """It has been over for three days."""


TRANSITIONS: Mapping[tuple[State, Change], State] = {
    (State.NEW, Change.ASK): State.ACCEPTED,
    (State.NEW, Change.FAIL): State.FAILING,
    (State.ACCEPTED, Change.START): State.RUNNING,
    (State.ACCEPTED, Change.IDLE): State.COMPLETING,
    (State.ACCEPTED, Change.FAIL): State.FAILING,
    (State.ACCEPTED, Change.RESUME): State.RESUMING,
    (State.RUNNING, Change.IDLE): State.COMPLETING,
    (State.RUNNING, Change.FAIL): State.FAILING,
    (State.COMPLETING, Change.ASK): State.RUNNING,
    (State.COMPLETING, Change.START): State.RUNNING,
    (State.COMPLETING, Change.LINGERED): State.COMPLETED,
    (State.RESUMING, Change.CLEARED): State.ACCEPTED,
    (State.FAILING, Change.CLEARED): State.FAILED,
    (State.COMPLETED, Change.EXPIRE): State.EXPIRED,
    (State.FAILED, Change.EXPIRE): State.EXPIRED,
}
"""A change that has no entry leaves the state as it is."""
