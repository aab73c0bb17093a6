"""From a first attempt to a verdict: improving a plan, or finding one, or proving there is none."""

from collections.abc import Sequence
from contextlib import suppress

from clusterctl.model.jobs import Job
from clusterctl.model.verdicts import Effort, Progress, Verdict
from clusterctl.planners.preempt.attempts import (
    Attempt,
    Outcome,
    OutOfEffortError,
    Taken,
    plain_outcome,
    total_harm,
)
from clusterctl.planners.preempt.joint import Ceilings, JointSearch, order_matters
from clusterctl.planners.preempt.relaxation import is_hopeless
from clusterctl.planners.preempt.shares import Sharing
from clusterctl.scheduling.preemption.best import Best
from clusterctl.scheduling.preemption.finder import SlotFinder
from clusterctl.scheduling.preemption.policy import Harm, Policy

# Improving on a plan that works is worth only part of the effort.
_SHARING_PART = 4
_IMPROVING_PART = 20


def settle(
    policy: Policy,
    jobs: Sequence[Job],
    first: Attempt,
    effort: int,
    unknown: bool,
    progress: Progress,
) -> Outcome:
    """The answer for jobs that are in turn, given what to make of an unknown fit."""
    finder = SlotFinder(policy, Effort(effort), unknown)
    if first.unplaced:
        progress("looking for another way", 0, 0)
        verdict, taken = _rescue(finder, jobs, first, Effort(effort))
        if verdict is not Verdict.OK:
            return Outcome(verdict, first.taken, first.unplaced)
        first = Attempt(taken, {}, exact=False)
    if outcome := plain_outcome(policy, first):
        return outcome
    # Every plan must pay for the first slot, so it is enough that the rest came free.
    if first.exact and not total_harm(first.taken[1:]).victims and not order_matters(policy, jobs):
        return Outcome(Verdict.OK, first.taken, {}, optimal=True)
    progress("looking for fewer victims", 0, 0)
    return _improve(finder, jobs, first.taken, effort)


def _rescue(
    finder: SlotFinder, jobs: Sequence[Job], first: Attempt, effort: Effort
) -> tuple[Verdict, list[Taken]]:
    """A dead end proves nothing if an earlier slot could have been chosen otherwise."""
    policy = finder.policy
    if not isinstance(policy, Best) and policy.repeatable:
        return Verdict.FAIL, []
    stranded = [job for job in jobs if job.id in first.unplaced]
    if first.exact and len(jobs) == 1 and jobs[0].pending == 1:
        return Verdict.FAIL, []
    ceilings = _ceilings(jobs, first.taken, above=stranded[0].priority)
    if is_hopeless(finder, jobs, stranded, ceilings, effort):
        return Verdict.FAIL, []
    with suppress(OutOfEffortError):
        sharing = _sharing(finder, jobs, Effort(effort.left // 2))
        if sharing and jobs[0] is stranded[0]:
            if (shares := sharing.cheapest()) is None:
                return Verdict.FAIL, []
            if len(jobs) == 1 and (taken := sharing.carry_out(shares)):
                return Verdict.OK, taken
    try:
        taken = JointSearch(finder, jobs, ceilings, effort).any_plan()
    except OutOfEffortError:
        return Verdict.UNDECIDED, []
    if taken is None:
        return Verdict.FAIL, []
    # A scheduler might make these choices, or those of the first attempt.
    return (Verdict.OK, taken) if isinstance(policy, Best) else (Verdict.UNDECIDED, [])


def _improve(finder: SlotFinder, jobs: Sequence[Job], taken: list[Taken], effort: int) -> Outcome:
    with suppress(OutOfEffortError):
        sharing = _sharing(finder, jobs, Effort(effort // _SHARING_PART))
        if sharing and len(jobs) == 1 and (shares := sharing.cheapest()):
            least = finder.policy.harm([claim for share in shares for claim in share.victims])
            taken = min(taken, sharing.carry_out(shares) or taken, key=total_harm)
            if total_harm(taken) == least._replace(overdraft=0):
                return Outcome(Verdict.OK, taken, {}, optimal=True)
    # Work that fits as it is stays without victims, whatever that costs the jobs below it.
    ceilings = _ceilings(jobs, taken, above=jobs[-1].priority)
    harmless = {priority: harm for priority, harm in ceilings.items() if not harm.victims}
    search = JointSearch(finder, jobs, harmless, Effort(effort // _IMPROVING_PART))
    try:
        return Outcome(Verdict.OK, search.better_than(total_harm(taken)) or taken, {}, optimal=True)
    except OutOfEffortError:
        return Outcome(Verdict.OK, search.best or taken, {})


def _sharing(finder: SlotFinder, jobs: Sequence[Job], effort: Effort) -> Sharing | None:
    """The knapsack for the first job, where it applies."""
    policy = finder.policy
    if not isinstance(policy, Best) or policy.break_budgets or order_matters(policy, jobs):
        return None
    return Sharing(finder, policy, jobs[0], effort)


def _ceilings(jobs: Sequence[Job], taken: list[Taken], above: int) -> Ceilings:
    """The harm that each higher priority does as things stand."""
    priorities = {job.id: job.priority for job in jobs}
    ceilings: dict[int, Harm] = {}
    for slot, harm in taken:
        if (priority := priorities[slot.job]) > above:
            ceilings[priority] = ceilings.get(priority, Harm()).plus(harm)
    return ceilings
