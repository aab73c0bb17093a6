"""What becomes of an HTCondor shadow, and of its claim, when a job ends."""

from collections.abc import Mapping
from enum import IntEnum, StrEnum

from clusterctl.model.fields import Duration


class Exit(IntEnum):
    """A job's result, as its shadow reports it. Only after EXITED can the claim run another."""

    EXITED = 100
    REQUEUE = 107
    NOT_STARTED = 108
    CLAIM_CLOSING = 115


class ShadowReuse(StrEnum):
    SAME_CLAIM = "same-claim"
    """HTCondor today: a shadow takes further jobs only on the claim that it was spawned for."""
    ACROSS_CLAIMS = "across-claims"
    """When its claim is over, it waits for the schedd to get another."""
    AFTER_ERRORS = "after-errors"
    """It waits for another claim only after an eviction or a refused start."""


OUTLIVES_CLAIM: Mapping[ShadowReuse, frozenset[Exit]] = {
    ShadowReuse.SAME_CLAIM: frozenset(),
    ShadowReuse.ACROSS_CLAIMS: frozenset({Exit.EXITED, Exit.CLAIM_CLOSING}),
    ShadowReuse.AFTER_ERRORS: frozenset({Exit.REQUEUE, Exit.NOT_STARTED}),
}
"""The results after which a shadow stays although its claim is gone."""


def is_over(worklife: Duration | None, age: Duration) -> bool:
    """Whether a claim or a shadow takes no further job. Zero allows one; None is no limit."""
    return worklife is not None and (age > worklife or not worklife)
