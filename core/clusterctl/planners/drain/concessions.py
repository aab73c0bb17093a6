"""What a policy lets a wave concede when its claims do not fit: yielding, making room, waiting."""

from collections.abc import Iterator, Sequence

from clusterctl.model.jobs import Claim
from clusterctl.model.plans import Fate, Move, PlanError, Wave
from clusterctl.model.verdicts import Verdict
from clusterctl.planners.checker.drain import Replay
from clusterctl.planners.drain.making_room import make_room
from clusterctl.planners.drain.waivers import Waiver, waive
from clusterctl.planners.drain.wave import Attempt, Drainer


def concedes(drainer: Drainer) -> bool:
    policy = drainer.policy
    return policy.make_room or policy.allow_waiting or policy.expendable_below is not None


def attempt_conceding(drainer: Drainer, machines: Sequence[str]) -> Attempt:
    """As `Drainer.attempt`, conceding the least that the policy allows and the wave needs."""
    plain = drainer.attempt(machines)
    if plain.verdict is Verdict.OK or not concedes(drainer):
        return plain
    proved = True
    for found in _concessions(drainer, machines, plain):
        if found.verdict is Verdict.OK and _holds_up(drainer, machines, found):
            drainer.perform(machines, found.steps)
            return found
        proved = proved and found.verdict is Verdict.FAIL
    return plain._replace(verdict=Verdict.FAIL if proved else Verdict.UNDECIDED)


def _concessions(drainer: Drainer, machines: Sequence[str], plain: Attempt) -> Iterator[Attempt]:
    """One attempt for each concession, the mildest first. None of them changes the ledger."""
    policy, jobs = drainer.policy, drainer.ledger.jobs

    def to_yield(claim: Claim) -> Fate | None:
        return "yield" if policy.is_expendable(jobs[claim.job].priority) else None

    if policy.expendable_below is not None:
        yield _with_bystanders_yielding(drainer, machines, to_yield)
    if policy.make_room:
        with drainer.ledger.trial():
            found = make_room(drainer, machines, plain.stranded)
        yield found
    if policy.allow_waiting:
        yield _with_bystanders_yielding(drainer, machines, lambda c: to_yield(c) or "wait")


def expendable_bystanders(drainer: Drainer, machines: Sequence[str]) -> list[Claim]:
    """The claims on other machines that may give up their room, the most important first."""
    ledger, policy = drainer.ledger, drainer.policy
    if policy.expendable_below is None:
        return []
    own = {node.id for node in drainer.nodes_of(machines)}
    jobs = [j for j in ledger.jobs.values() if j.preemptible and policy.is_expendable(j.priority)]
    return [
        claim
        for job in sorted(jobs, key=lambda job: (-job.priority, job.id))
        for _, claim in sorted(ledger.claims_of[job.id].items())
        if claim.agent not in own and drainer.fate(claim) == "move"
        if not drainer.budgets.broken_by([claim]) and not drainer.budgets.is_ambiguous(claim)
    ]


def _with_bystanders_yielding(drainer: Drainer, machines: Sequence[str], waiver: Waiver) -> Attempt:
    ledger = drainer.ledger
    bystanders = expendable_bystanders(drainer, machines)
    alone = waive(drainer, machines, waiver)
    if alone.verdict is Verdict.OK or not bystanders:
        return alone
    claims, _ = drainer.evictees(machines)
    own_budgets = {gauge for claim in claims for gauge in drainer.budgets.of_job(claim.job)}
    with ledger.trial():
        shared = [c for c in bystanders if own_budgets.intersection(drainer.budgets.of_job(c.job))]
        gone = [ledger.evict(claim.id) for claim in bystanders if claim not in shared]
        found = waive(drainer, machines, waiver, yield_first=True)
        if found.verdict is not Verdict.OK:
            # Their going might itself have broken an affinity or a spread.
            unsure = shared or any(ledger.shape_of(claim).is_ordered for claim in claims)
            return found._replace(verdict=Verdict.UNDECIDED) if unsure else found
        drainer.perform(machines, found.steps)
        targets = {move.target for step in found.steps for move in step}
        site, yielding = drainer.cordon(machines), []
        for claim in gone:
            item, home = site.item(claim), ledger.nodes[claim.agent]
            room, _eligibility, *others = item.shape.checks
            if all(c.admits(home) for c in ([room, *others] if home.id in targets else others)):
                ledger.place(claim)
            else:
                yielding.append(Move(claim.id, claim.agent, fate="yield"))
    return found._replace(steps=(tuple(yielding), *found.steps) if yielding else found.steps)


def _holds_up(drainer: Drainer, machines: Sequence[str], found: Attempt) -> bool:
    """Concessions reach beyond the search's own rules: waiting claims must fit again, for one."""
    policy = drainer.policy._replace(assume_movable=drainer.unknown)
    with drainer.ledger.trial():
        try:
            Replay(drainer.ledger, drainer.budgets, policy).wave(Wave(tuple(machines), found.steps))
        except PlanError:
            return False
    return True
