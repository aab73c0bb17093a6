"""Allocation plans, and the reasons why work is left waiting."""

from typing import NamedTuple

from clusterctl.model.jobs import Claim
from clusterctl.model.offers import Offer


class AllocationPlan(NamedTuple):
    placements: tuple[Claim, ...] = ()
    """New instances of pending jobs, in the order in which they were served."""
    offers: tuple[Offer, ...] = ()
    """Made of the room that was left after those."""


class Cause(NamedTuple):
    """One thing that keeps a job waiting, and what would lift it."""

    reason: str
    message: str
    fix: str


class Waiting(NamedTuple):
    """Instances of a job that got no place."""

    job: str
    instances: int
    causes: tuple[Cause, ...]
    """At least one. All of them must be lifted."""

    @property
    def reason(self) -> str:
        return self.causes[0].reason

    @property
    def message(self) -> str:
        return "; also, ".join(cause.message for cause in self.causes)

    @property
    def fix(self) -> str:
        return "; and ".join(cause.fix for cause in self.causes)
