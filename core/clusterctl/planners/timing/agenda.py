"""Everything about a drain plan that has to do with time."""

from collections.abc import Sequence
from typing import NamedTuple

from clusterctl.model.clock import parse_instant
from clusterctl.model.cluster import Cluster
from clusterctl.model.errors import InputError, Notice
from clusterctl.model.maintenance import InverseOffer, Window
from clusterctl.model.plans import DrainPlan
from clusterctl.model.timing import Timing
from clusterctl.planners.timing.countdown import Countdown, countdown
from clusterctl.planners.timing.deadline import Overrun, overrun
from clusterctl.planners.timing.timeline import Timeline, timeline
from clusterctl.planners.timing.windows import clashes, inverse_offers_of, windows_of

_END_OF_TIME = parse_instant("9000-12-31T23:59:59Z")


class Agenda(NamedTuple):
    timing: Timing
    timeline: Timeline
    overrun: Overrun | None = None
    """How the plan misses its deadline. If it does, nothing is scheduled or asked for."""
    windows: Sequence[Window] = ()
    inverse_offers: Sequence[InverseOffer] = ()
    countdown: Countdown | None = None
    """Given `empty_by`."""
    warnings: tuple[Notice, ...] = ()


def plan_time(cluster: Cluster, plan: DrainPlan, timing: Timing) -> Agenda:
    """The cluster must hold the plan's added machines."""
    line = timeline(cluster, plan, timing)
    if line.end > _END_OF_TIME:
        raise InputError("the plan would last beyond the year 9000", hint="check the durations")
    if missed := overrun(cluster, plan, timing, line):
        return Agenda(timing, line, missed)
    windows, by = windows_of(plan, timing, line), timing.empty_by
    return Agenda(
        timing,
        line,
        windows=windows,
        inverse_offers=inverse_offers_of(cluster, plan, windows),
        countdown=None if by is None else countdown(cluster, plan, timing, by),
        warnings=tuple(clashes(cluster, plan, timing, line)),
    )
