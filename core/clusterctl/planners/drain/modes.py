"""The three ways to drain: all in one wave, rolling, and retiring in waves."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from clusterctl.model.jobs import Claim
from clusterctl.model.plans import Step, Wave
from clusterctl.model.verdicts import Blocker, Progress, Verdict
from clusterctl.model.words import listed
from clusterctl.planners.drain.blockers import explain, judge, not_robust
from clusterctl.planners.drain.choosing import Chooser, Planned
from clusterctl.planners.drain.concessions import concedes
from clusterctl.planners.drain.guarantees import has_room_to_spare
from clusterctl.planners.drain.holds import holds
from clusterctl.planners.drain.proofs import never_drainable
from clusterctl.planners.drain.robustness import stress
from clusterctl.planners.drain.rolling import Roller, grouped
from clusterctl.planners.drain.sequencing import sequence
from clusterctl.planners.drain.wave import Drainer

_MOST_EXPLAINED = 20
_MOST_CLAIMS_TO_PROVE = 5_000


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


def draft(drainer: Drainer, machines: Sequence[str], most_down: int, progress: Progress) -> Draft:
    """The ledger is left as it was."""
    policy = drainer.policy
    if not machines:
        return Draft(Verdict.OK, lower_bound=0, is_proved_robust=True)
    if policy.rolling and not policy.retire:
        return _rolling(drainer, machines, most_down, progress)
    found = _together(drainer, machines)
    is_sound = found.waves and not found.waves[0].robustness.falls_short(drainer)
    if policy.skip_blocked and not is_sound:
        found = _as_many_as_can(drainer, machines) or found
    if found.verdict is Verdict.OK and policy.rolling:
        return _retiring(drainer, found, most_down)
    return found


def _together(drainer: Drainer, machines: Sequence[str]) -> Draft:
    room = judge(drainer, machines)
    is_held = bool(holds(drainer, machines))
    if is_held or room.verdict is not Verdict.OK:
        return Draft(
            Verdict.FAIL if is_held else room.verdict,
            blockers=lambda: explain(drainer, machines, room.verdict),
            need=Need(machines, room.stranded) if room.stranded else None,
        )
    robustness = stress(drainer, machines, want_steps=True)
    # First fit crowds a few agents; where it works, the scheduler's even spread is the better plan.
    steps = room.steps if robustness.steps is None else robustness.steps
    planned = Planned(Wave(tuple(machines), steps), robustness)
    return Draft(Verdict.OK, [planned], is_proved_robust=bool(robustness.robust))


def _as_many_as_can(drainer: Drainer, machines: Sequence[str]) -> Draft | None:
    free = [machine for machine in machines if not holds(drainer, [machine])]
    planned = Chooser(drainer, concedes(drainer)).widest(free, free) if free else None
    if planned is None:
        return None
    wave = planned.wave.machines
    blocked = [machine for machine in machines if machine not in wave]
    return Draft(
        Verdict.OK,
        [planned],
        lambda: _explain_each(drainer, blocked, beside=wave),
        blocked=blocked,
        is_proved_robust=bool(planned.robustness.robust),
    )


def _retiring(drainer: Drainer, whole: Draft, most_down: int) -> Draft:
    """The machines all close at once, so where claims go is settled; this only paces it."""
    (wave, robustness), ledger = whole.waves[0], drainer.ledger
    chunks = [
        group[start : start + most_down]
        for group in grouped(drainer, wave.machines)
        for start in range(0, len(group), most_down)
    ]
    chunk_of = {node.id: n for n, chunk in enumerate(chunks) for node in drainer.nodes_of(chunk)}
    moves = [move for step in wave.steps for move in step]
    fates, waves = {move.claim: move.fate for move in moves}, []
    with ledger.trial():
        site = drainer.cordon(wave.machines)
        drainer.retired = frozenset(site.closed)
        for number, chunk in enumerate(chunks):
            targets = {
                site.item(ledger.claims[move.claim]): ledger.nodes.get(move.target or "")
                for move in moves
                if chunk_of.get(move.source, 0) == number
            }
            steps: tuple[Step, ...] | None = sequence(drainer, site, targets, fates)
            if steps is None:
                break
            waves.append(Planned(Wave(tuple(chunk), steps), robustness))
        drainer.retired = frozenset()
    if len(waves) == len(chunks):
        return whole._replace(waves=waves, lower_bound=len(chunks))
    message = "The machines can be retired together, but no order was found for waves this small."
    blocker = Blocker("order", listed(wave.machines), message, "Leave out --rolling.")
    return Draft(Verdict.UNDECIDED, blockers=lambda: [blocker], lower_bound=len(chunks))


def _rolling(
    drainer: Drainer, machines: Sequence[str], most_down: int, progress: Progress
) -> Draft:
    held = holds(drainer, machines)
    # A budget that runs out part of the way holds no machine in particular.
    barred = {
        drainer.machine_of(claim)
        for hold in held
        if hold.gauge is None or not hold.gauge.allowed
        for claim in hold.claims
    }
    free = [machine for machine in machines if machine not in barred]
    roller = Roller(drainer, free, most_down, progress) if free else None
    waves, left = roller.best() if roller else ([], [])
    unplanned = barred.union(left)
    blocked = [machine for machine in machines if machine in unplanned]
    done = [machine for planned in waves for machine in planned.wave.machines]
    lower_bound = roller.lower_bound(done if drainer.policy.skip_blocked else free) if roller else 1
    stuck = [machine for machine in left if not holds(drainer, [machine])]
    stranded = judge(drainer, stuck[:1]).stranded if stuck and drainer.ledger.cluster.pools else ()
    need = Need(stuck[:1], stranded or drainer.evictees(stuck[:1])[0]) if stuck else None

    def blockers() -> list[Blocker]:
        with drainer.ledger.trial():
            found = explain(drainer, machines, Verdict.OK) if held else []
            for planned in waves if stuck else ():
                drainer.service(planned.wave)
            return found + _explain_each(drainer, stuck)

    if not blocked or (waves and drainer.policy.skip_blocked):
        proved = all(planned.robustness.robust for planned in waves)
        proved = proved and (len(waves) == 1 or _stays_robust(drainer, waves))
        return Draft(Verdict.OK, waves, blockers, need, blocked, lower_bound, proved)
    verdict = Verdict.FAIL if held or _is_proved(drainer, stuck, machines) else Verdict.UNDECIDED
    return Draft(verdict, (), blockers, need, blocked, lower_bound)


def _is_proved(drainer: Drainer, stuck: Sequence[str], machines: Sequence[str]) -> bool:
    """Whether some machine can be in no wave, or no machine in the first."""
    with drainer.effort.granted(max(drainer.effort.left, 200_000)):
        alone = [[machine] for machine in stuck[:_MOST_EXPLAINED]]
        if any(never_drainable(drainer, alone, earlier=machines)):
            return True
        if len(machines) == 1:
            return judge(drainer, machines).verdict is Verdict.FAIL
        if len(stuck) < len(machines) or drainer.policy.make_room:
            return False
        # Machines that fail alone could work together only by evicting one another's rivals.
        claims, _ = drainer.evictees(machines)
        wide = any(drainer.is_entangled(claim) for claim in claims)
        return not wide and all(judge(drainer, [m]).verdict is Verdict.FAIL for m in machines)


def _explain_each(
    drainer: Drainer, blocked: Sequence[str], beside: Sequence[str] = ()
) -> list[Blocker]:
    """Blockers of machines one by one. A cause that blocks several is given once."""
    blockers: dict[tuple[str, str], Blocker] = {}
    for machine in blocked[:_MOST_EXPLAINED]:
        with drainer.effort.granted(50_000):
            wave = [machine]
            room = judge(drainer, wave).verdict
            if beside and room is Verdict.OK and not holds(drainer, wave):
                wave = [*beside, machine]
                room = judge(drainer, wave).verdict
            found = explain(drainer, wave, room)
            for blocker in found or [not_robust(drainer, wave, stress(drainer, wave))]:
                named = blocker._replace(message=f"On {machine}: {blocker.message}")
                blockers.setdefault(blocker[:2], named)
    return list(blockers.values())


def _stays_robust(drainer: Drainer, waves: Sequence[Planned]) -> bool:
    """A scheduler's choices in one wave change the next, so allow for any claim being anywhere."""
    machines = [machine for planned in waves for machine in planned.wave.machines]
    claims, fates = drainer.evictees(machines)
    if len(claims) > _MOST_CLAIMS_TO_PROVE or concedes(drainer):
        return False
    with drainer.ledger.trial(), drainer.effort.granted(200_000):
        moving = [drainer.ledger.evict(claim.id) for claim in claims if fates[claim.id] == "move"]
        for planned in waves:
            with drainer.ledger.trial():
                site = drainer.cordon(planned.wave.machines)
                if not has_room_to_spare(site, [site.item(claim) for claim in moving]):
                    return False
    return True
