"""The three ways to drain: all in one wave, rolling, and retiring in waves."""

from collections.abc import Sequence

from clusterctl.model.plans import Wave
from clusterctl.model.verdicts import Progress, Verdict
from clusterctl.planners.drain.blockers import explain, explain_each, judge
from clusterctl.planners.drain.choosing import Chooser, Planned, with_robustness
from clusterctl.planners.drain.drafts import Draft, Need
from clusterctl.planners.drain.holds import holds, may_revive
from clusterctl.planners.drain.retiring import draft_retirement
from clusterctl.planners.drain.robustness import stress
from clusterctl.planners.drain.roll_drafts import draft_roll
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
        return draft_retirement(drainer, found, most_down)
    return found


def _together(drainer: Drainer, machines: Sequence[str]) -> Draft:
    room = judge(drainer, machines)
    held = holds(drainer, machines)
    if held or room.verdict is not Verdict.OK:
        verdict = Verdict.FAIL if held else room.verdict
        return Draft(
            Verdict.UNDECIDED
            if room.verdict is not Verdict.FAIL and may_revive(drainer, held)
            else verdict,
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
    planned = Chooser(drainer).widest(free, free) if free else None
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
