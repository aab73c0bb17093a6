"""The three ways to drain: all in one wave, rolling, and retiring in waves."""

from collections.abc import Sequence

from clusterctl.model.plans import Step, Wave
from clusterctl.model.verdicts import Blocker, Progress, Verdict
from clusterctl.model.words import listed
from clusterctl.planners.drain.blockers import explain, explain_each, judge
from clusterctl.planners.drain.choosing import Chooser, Planned, with_robustness
from clusterctl.planners.drain.concessions import concedes
from clusterctl.planners.drain.drafts import Draft, Need
from clusterctl.planners.drain.holds import holds
from clusterctl.planners.drain.robustness import stress
from clusterctl.planners.drain.roll_drafts import draft_roll
from clusterctl.planners.drain.rolling import grouped
from clusterctl.planners.drain.sequencing import sequence
from clusterctl.planners.drain.wave import Drainer


def draft(drainer: Drainer, machines: Sequence[str], most_down: int, progress: Progress) -> Draft:
    """The ledger is left as it was."""
    policy = drainer.policy
    if not machines:
        return Draft(Verdict.OK, lower_bound=0, is_proved_robust=True)
    if policy.rolling and not policy.retire:
        return draft_roll(drainer, machines, most_down, progress)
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
    robustness = stress(drainer, machines, want_steps=True, exhaustive=True)
    # First fit crowds a few agents; where it works, the scheduler's even spread is the better plan.
    steps = room.steps if robustness.steps is None else robustness.steps
    planned = Planned(Wave(tuple(machines), steps), robustness)
    return Draft(Verdict.OK, [planned], is_proved_robust=bool(robustness.robust))


def _as_many_as_can(drainer: Drainer, machines: Sequence[str]) -> Draft | None:
    free = [machine for machine in machines if not holds(drainer, [machine])]
    planned = Chooser(drainer, concedes(drainer)).widest(free, free) if free else None
    if planned is None:
        return None
    (planned,) = with_robustness(drainer, [planned])
    wave = planned.wave.machines
    blocked = [machine for machine in machines if machine not in wave]
    return Draft(
        Verdict.OK,
        [planned],
        lambda: explain_each(drainer, blocked, beside=wave),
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
