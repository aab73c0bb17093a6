"""Why each request that the allocator could not serve still waits."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from clusterctl.model.allocations import Cause, Waiting
from clusterctl.model.fields import Resources
from clusterctl.model.plans import PlanError
from clusterctl.model.resources import excess, show, show_amount
from clusterctl.model.verdicts import Verdict
from clusterctl.model.words import listed
from clusterctl.planners.allocate.room import UNKNOWN, Rooms
from clusterctl.scheduling.accounts import Account
from clusterctl.scheduling.allocator import Allocator
from clusterctl.scheduling.doubts import in_doubt
from clusterctl.scheduling.kinds import Kind
from clusterctl.scheduling.queues import Request
from clusterctl.scheduling.seats import choices_matter


def explain_waiting(allocator: Allocator, rooms: Rooms | None = None) -> list[Waiting]:
    """One entry for each job, in the order of asking. Call it when nothing more can be served."""
    explainer = _Explainer(allocator, rooms or Rooms(allocator, []))
    result: dict[str, Waiting] = {}
    for request in allocator.requests:
        job = request.shape.job.id
        if job in result:
            result[job] = result[job]._replace(instances=result[job].instances + request.count)
        elif causes := tuple(explainer.causes(request)):
            result[job] = Waiting(job, request.count, causes)
        else:
            raise PlanError(f"{job} is left waiting, though nothing stops it")
    return list(result.values())


@dataclass
class _Explainer:
    allocator: Allocator
    rooms: Rooms
    _misfits: dict[Kind, Cause | None] = field(default_factory=dict)

    def causes(self, request: Request) -> Iterator[Cause]:
        for account in request.account.path:
            if account.role.limit and account.limiting(request.size) is account:
                yield over_limit(account, request.size)
        kind = request.lane.kind
        if kind not in self._misfits or request.shape.unmodelled:
            self._misfits[kind] = self._misfit(request)
        if misfit := self._misfits[kind]:
            yield misfit
        if crowded := self.allocator.headroom.crowding(request.account, request.size):
            yield self._crowding(request, *crowded)
        elif not misfit and (kept := self.allocator.kept_from(request)):
            yield self._guaranteed(request, kept)

    def _misfit(self, request: Request) -> Cause | None:
        seats, shape, wanted = self.allocator.seats, request.shape, request.at_once
        nodes, _ = seats.greedily(shape, wanted)
        if len(nodes) == wanted:
            return None
        if not nodes:
            return _for_gang(self.rooms.cause(shape), wanted)
        doubtful = in_doubt([shape.job], self.rooms.ground(shape).nodes)
        if choices_matter(shape) and seats.search(shape, wanted)[0] is Verdict.OK:
            return None
        if doubtful or choices_matter(shape):
            verdict, _ = seats.search(shape, wanted, unknown=True)
            if verdict is Verdict.OK:
                message = f"all {wanted:,} may fit, but that rests on a rule that is not modelled"
                return Cause(UNKNOWN, message, "check the `unmodelled` rules by hand")
            if verdict is Verdict.UNDECIDED:
                message = f"the search for places for all {wanted:,} of the gang ran out"
                return Cause(UNKNOWN, message, "raise --effort")
        message = f"all {wanted:,} must start together, and there is room for {len(nodes):,}"
        fix = f"make room for {wanted - len(nodes):,} more, or shrink the gang to {len(nodes):,}"
        return Cause("gang", message, fix)

    def _guaranteed(self, request: Request, kept: Resources) -> Cause:
        roles = _others(request, map(self.allocator.headroom.unmet, kept))
        message = f"it fits, but would take {show(kept)} that is kept for the guarantee of {roles}"
        return Cause("guarantee", message, "lower that guarantee, or add a machine")

    def _crowding(self, request: Request, parent: Account, kept: Resources) -> Cause:
        roles = _others(request, (self.allocator.headroom.unmet_below(parent, n) for n in kept))
        message = (
            f"it would take {show(kept)} of the limit of {parent.name}"
            f" that is kept for the guarantee of {roles}"
        )
        return Cause(
            "guarantee", message, f"lower that guarantee, or raise the limit of {parent.name}"
        )


def _others(request: Request, owed: Iterable[Iterable[Account]]) -> str:
    """The names of the roles that the request is not in."""
    roles = {role for each in owed for role in each if role not in request.account.path}
    return listed(sorted(role.name for role in roles))


def _for_gang(cause: Cause, members: int) -> Cause:
    """Why one instance has no place, said of those that must start together."""
    if members == 1:
        return cause
    message = f"{cause.message}; and all {members:,} must start together"
    return cause._replace(message=message, fix=f"for the first of the {members:,}, {cause.fix}")


def over_limit(account: Account, size: Resources) -> Cause:
    limit = account.role.limit
    after = {name: account.held.get(name, 0) + size[name] for name in limit if size.get(name)}
    over = excess(after, limit)
    figures = ", ".join(
        f"{show_amount(n, account.held.get(n, 0))} of {show_amount(n, limit[n])} {n}" for n in over
    )
    more = show({name: size[name] for name in over})
    message = f"{more} more would put {account.name} over its limit: it holds {figures}"
    fix = f"raise the limit of {account.name} to {show({name: after[name] for name in over})}"
    return Cause("limit", message, fix)
