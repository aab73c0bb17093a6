"""What a policy lets a wave concede when its claims do not fit: yielding, making room, waiting."""

from collections.abc import Callable, Iterator, Sequence
from itertools import combinations

from clusterctl.model.jobs import Claim
from clusterctl.model.plans import Fate, Move, PlanError, Wave
from clusterctl.model.verdicts import Verdict
from clusterctl.placement.packing.greedy import first_fit, hardest_first
from clusterctl.planners.checker.drain import Replay
from clusterctl.planners.drain.holds import holds
from clusterctl.planners.drain.making_room import make_room
from clusterctl.planners.drain.wave import Attempt, Drainer

_MOST_TO_ENUMERATE = 9

_Waiver = Callable[[Claim], Fate | None]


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


def _with_bystanders_yielding(
    drainer: Drainer, machines: Sequence[str], waiver: _Waiver
) -> Attempt:
    ledger = drainer.ledger
    bystanders = expendable_bystanders(drainer, machines)
    if not bystanders:
        return _waiving(drainer, machines, waiver)
    claims, _ = drainer.evictees(machines)
    own_budgets = {gauge for claim in claims for gauge in drainer.budgets.of_job(claim.job)}
    with ledger.trial():
        shared = [c for c in bystanders if own_budgets.intersection(drainer.budgets.of_job(c.job))]
        gone = [ledger.evict(claim.id) for claim in bystanders if claim not in shared]
        found = _waiving(drainer, machines, waiver)
        if found.verdict is not Verdict.OK:
            # Their going might itself have broken an affinity or a spread.
            unsure = shared or any(ledger.shape_of(claim).is_ordered for claim in claims)
            return found._replace(verdict=Verdict.UNDECIDED) if unsure else found
        drainer.perform(machines, found.steps)
        targets = {move.target for step in found.steps for move in step}
        site, yielding = drainer.cordon(machines), []
        for claim in gone:
            item, home = site.item(claim), ledger.nodes[claim.agent]
            checks = item.shape.checks[2:] if home.id not in targets else item.shape.checks
            if all(check.admits(home) for check in checks if check is not item.shape.checks[1]):
                ledger.place(claim)
            else:
                yielding.append(Move(claim.id, claim.agent, fate="yield"))
    return found._replace(steps=(tuple(yielding), *found.steps) if yielding else found.steps)


def _waiving(drainer: Drainer, machines: Sequence[str], waiver: _Waiver) -> Attempt:
    """Let as few claims as can be found go without a place, within their budgets."""
    claims, fates = drainer.evictees(machines)
    options = {c.id: fate for c in claims if fates[c.id] == "move" and (fate := waiver(c))}

    def within_budgets(wanted: Sequence[str]) -> dict[str, Fate]:
        chosen: dict[str, Fate] = {}
        for name in wanted:
            free = not drainer.budgets.of_job(drainer.ledger.claims[name].job)
            if free or not holds(drainer, machines, {**chosen, name: options[name]}):
                chosen[name] = options[name]
        return chosen

    plain = drainer.would(machines)
    if plain.verdict is Verdict.OK or not options:
        return plain
    stranded = [claim.id for claim in plain.stranded if claim.id in options]
    found = drainer.would(machines, within_budgets(stranded))
    if found.verdict is not Verdict.OK:
        found = drainer.would(machines, within_budgets(list(dict.fromkeys([*stranded, *options]))))
    if found.verdict is Verdict.OK:
        return _fewer_waived(drainer, machines, found)
    return _enumerate(drainer, machines, options) or found._replace(verdict=Verdict.UNDECIDED)


def _fewer_waived(drainer: Drainer, machines: Sequence[str], found: Attempt) -> Attempt:
    """Give a place after all to the waived claims for which there is one."""
    ledger = drainer.ledger
    waived = {m.claim: m.fate for step in found.steps for m in step if m.fate in ("wait", "yield")}
    claims = [ledger.claims[name] for name in waived]
    with ledger.trial():
        drainer.perform(machines, found.steps)
        site = drainer.cordon(machines)
        items = hardest_first([site.item(claim) for claim in claims])
        waiting = [item for item in items if waived[item.claim.id] == "wait"]
        left = first_fit(site, waiting) + first_fit(site, [i for i in items if i not in waiting])
    if len(left) == len(waived):
        return found
    fewer = drainer.would(machines, {item.claim.id: waived[item.claim.id] for item in left})
    return fewer if fewer.verdict is Verdict.OK else found


def _enumerate(
    drainer: Drainer, machines: Sequence[str], options: dict[str, Fate]
) -> Attempt | None:
    """Try every set of waivers, if there are few enough to."""
    if len(options) > _MOST_TO_ENUMERATE:
        return None
    proved = True
    for size in range(len(options) + 1):
        for waived in map(dict, combinations(options.items(), size)):
            if not holds(drainer, machines, waived):
                found = drainer.would(machines, waived)
                if found.verdict is Verdict.OK:
                    return found
                proved = proved and found.verdict is Verdict.FAIL
    return Attempt(Verdict.FAIL) if proved else None


def _holds_up(drainer: Drainer, machines: Sequence[str], found: Attempt) -> bool:
    """Concessions reach beyond the search's own rules: waiting claims must fit again, for one."""
    policy = drainer.policy._replace(assume_movable=drainer.unknown)
    with drainer.ledger.trial():
        try:
            Replay(drainer.ledger, drainer.budgets, policy).wave(Wave(tuple(machines), found.steps))
        except PlanError:
            return False
    return True


def could_preempt_on(drainer: Drainer, claim: Claim) -> str | None:
    """An agent on which Kubernetes would make room for the claim, were it left waiting."""
    ledger = drainer.ledger
    if ledger.cluster.scheduler != "kubernetes" or drainer.policy.directed:
        return None
    shape, priority = ledger.shape_of(claim), ledger.jobs[claim.job].priority
    for node in drainer.nodes if shape.job.preempts else ():
        lower = [c.id for c in node.claims.values() if ledger.jobs[c.job].priority < priority]
        if lower and node.id != claim.agent and ledger.eligible(shape, node):
            with ledger.trial():
                for name in (claim.id, *lower):
                    ledger.evict(name)
                if ledger.fits(shape, node, unknown=True):
                    return node.id
    return None
