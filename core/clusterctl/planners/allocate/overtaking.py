"""Small work that starts ahead of a larger job of higher priority, and so can starve it."""

from collections.abc import Iterator, Sequence

from clusterctl.model.allocations import Waiting
from clusterctl.model.errors import Notice
from clusterctl.model.jobs import Claim
from clusterctl.model.resources import excess
from clusterctl.model.words import counted, listed
from clusterctl.placement.ledger import Ledger
from clusterctl.placement.shapes import Shape
from clusterctl.planners.allocate.room import Rooms

_FOR_ROOM = ("capacity", "fragmentation", "gang")
_MOST_NOTICES = 3


def overtaken(
    ledger: Ledger, rooms: Rooms, placements: Sequence[Claim], waiting: Sequence[Waiting]
) -> Iterator[Notice]:
    """Notices for the jobs of highest priority among those that were overtaken."""
    shapes = [ledger.shape(each.job) for each in waiting if each.reason in _FOR_ROOM]
    least = min((ledger.jobs[claim.job].priority for claim in placements), default=0)
    newcomers: dict[str, list[Shape]] = {}
    for claim in placements if shapes else ():
        newcomers.setdefault(claim.agent, []).append(ledger.shape(claim.job))
    told = 0
    for shape in sorted(shapes, key=lambda shape: -shape.job.priority):
        if shape.job.priority <= least or told == _MOST_NOTICES:
            return
        homes = [node.id for node in rooms.ground(shape).large_enough(shape)]
        ahead = [(a, s.job.id) for a in homes for s in newcomers.get(a, ()) if _overtakes(s, shape)]
        if ahead:
            told += 1
            yield _notice(shape, ahead)


def _overtakes(small: Shape, large: Shape) -> bool:
    if small.job.priority >= large.job.priority:
        return False
    return large.job.gang or bool(excess(large.resources, small.resources))


def _notice(shape: Shape, ahead: list[tuple[str, str]]) -> Notice:
    job, names = shape.job, listed(dict.fromkeys(job for _, job in ahead), 2)
    message = (
        f"{job.id} (priority {job.priority}) was overtaken by {counted(len(ahead), 'instance')}"
        f" of smaller work of lower priority ({names}), and starves for as long as such work fills"
        f" each gap; reserve an agent such as {ahead[0][0]} for it, or allow preemption"
    )
    return Notice("overtaken", job.id, message)
