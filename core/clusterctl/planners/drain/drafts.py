"""What a way of draining hands to the planner."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from clusterctl.model.jobs import Claim
from clusterctl.model.verdicts import Blocker, Verdict
from clusterctl.planners.drain.choosing import Planned


class Need(NamedTuple):
    """Machines whose claims lack room."""

    machines: Sequence[str]
    stranded: Sequence[Claim]


class Draft(NamedTuple):
    """A plan that is not checked yet, or the reasons that there is none."""

    verdict: Verdict
    waves: Sequence[Planned] = ()
    blockers: Callable[[], list[Blocker]] = list
    """Fixes take time to try, so they are worked out only for the draft that is kept."""
    need: Need | None = None
    blocked: Sequence[str] = ()
    lower_bound: int = 1
    is_proved_robust: bool = False
