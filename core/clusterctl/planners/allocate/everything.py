"""Whether all the pending work can start, where serving it in turn left some waiting."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from clusterctl.model.cluster import Cluster, by_id
from clusterctl.model.constraints import MACHINE
from clusterctl.model.jobs import Claim, Job
from clusterctl.model.resources import excess, total
from clusterctl.model.selectors import Requirement, Selector
from clusterctl.model.verdicts import Effort, Verdict
from clusterctl.placement.ledger import Ledger
from clusterctl.placement.packing import pack
from clusterctl.scheduling.accounts import times
from clusterctl.scheduling.allocator import Allocator
from clusterctl.scheduling.doubts import in_doubt
from clusterctl.scheduling.headroom import reserved_for
from clusterctl.scheduling.seats import Seats


def place_everything(allocator: Allocator, effort: int) -> tuple[Verdict, Sequence[Claim]]:
    """Places for every pending instance, or a proof that there are none.

    The allocator has served nothing yet. On `ok` the claims are placed; otherwise it is spoilt.
    """
    cluster = allocator.ledger.cluster
    jobs = [job for job in cluster.jobs.values() if job.pending]
    if _is_too_much(allocator, jobs):
        return Verdict.FAIL, ()
    if sum(job.pending for job in jobs) > effort:
        return Verdict.UNDECIDED, ()
    claims = [Claim(allocator.new_claim_id(j.id), j.id, "") for j in jobs for _ in range(j.pending)]
    ledger = _search_ledger(cluster, allocator.seats, jobs)
    packing = pack(ledger, claims, Effort(effort))
    if packing.verdict is Verdict.OK:
        placed = [claim._replace(started=cluster.now) for claim in packing.placed]
        return _admit(allocator, jobs, placed), placed
    if packing.verdict is Verdict.FAIL and in_doubt(jobs, ledger.nodes.values()):
        packing = pack(ledger, claims, Effort(effort), unknown=True)
    return Verdict.FAIL if packing.verdict is Verdict.FAIL else Verdict.UNDECIDED, ()


def _is_too_much(allocator: Allocator, jobs: Iterable[Job]) -> bool:
    """Whether the sum of the work is over the free room or a limit, wherever it goes."""
    ledger, accounts = allocator.ledger, allocator.accounts
    asked = [(accounts.of(job), times(job.resources, job.pending)) for job in jobs]
    free = total(excess(ledger.free(node), {}) for node in ledger.nodes.values())
    return bool(excess(total(size for _, size in asked), free)) or any(
        role.limiting(total(size for account, size in asked if role in account.path))
        for role in accounts.roles.values()
        if role.role.limit
    )


def _search_ledger(cluster: Cluster, seats: Seats, jobs: Iterable[Job]) -> Ledger:
    narrowed = by_id(_clear_of_windows(job, seats) for job in jobs)
    ledger = Ledger(replace(cluster, jobs={**cluster.jobs, **narrowed}))
    for offer in cluster.offers.values():
        ledger.hold_offer(offer)
    return ledger


def _clear_of_windows(job: Job, seats: Seats) -> Job:
    """The search knows no windows, so they become part of the job's selectors."""
    # Selectors also decide which domains a spread counts, and windows must not.
    if job.spread or not job.runtime:
        return job
    end = seats.now + job.runtime
    closed = tuple(
        name for name, window in seats.windows.items() if window.overlaps(seats.now, end)
    )
    away = Requirement(MACHINE, "notin", closed)
    options = job.where or (Selector(()),)
    return job._replace(where=tuple(Selector((*each.requirements, away)) for each in options))


def _admit(allocator: Allocator, jobs: Iterable[Job], claims: Iterable[Claim]) -> Verdict:
    """Place the claims, unless a guarantee or a window that the search did not see forbids it."""
    ledger, headroom = allocator.ledger, allocator.headroom
    # Other places could leave more for guarantees only if some room is not counted towards them.
    shapes = [ledger.shape(job.id) for job in jobs]
    fixed = not any(
        each.tolerates_cordon or headroom.has_reservations(each.role) for each in shapes
    )
    for claim in claims:
        shape, node = ledger.shape(claim.job), ledger.nodes[claim.agent]
        account = allocator.accounts.of(shape.job)
        if headroom.crowding(account, shape.resources):
            return Verdict.FAIL
        if excess(headroom.lacking(account, shape.resources), reserved_for(shape.role, node)):
            return Verdict.FAIL if fixed else Verdict.UNDECIDED
        if allocator.seats.would_cross_window(shape, node):
            return Verdict.UNDECIDED
        allocator.place(claim)
    return Verdict.OK
