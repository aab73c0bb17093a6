"""Whether the work that waits at the end of a run would wait for ever."""

from collections.abc import Sequence

from clusterctl.model.allocations import Waiting
from clusterctl.model.errors import Notice
from clusterctl.model.slots import PreemptPolicy
from clusterctl.model.verdicts import Verdict
from clusterctl.model.words import listed
from clusterctl.placement.ledger import Ledger
from clusterctl.planners.allocate.room import UNKNOWN
from clusterctl.scheduling.preemption.finder import SlotFinder
from clusterctl.scheduling.preemption.registry import default_rules, make_policy

_LASTING = ("no-match", "too-large")
"""The causes that no freed room would lift."""


def judge(ledger: Ledger, unplaced: Sequence[Waiting]) -> tuple[Verdict, list[Notice]]:
    """`fail` needs a job that waits whatever becomes of the things that the run leaves out."""
    if not unplaced:
        return Verdict.OK, []
    stuck = [each for each in unplaced if any(c.reason != UNKNOWN for c in each.causes)]
    crowded = [each.job for each in stuck if not any(c.reason in _LASTING for c in each.causes)]
    hopeful, warnings = set[str](), []
    if crowded and (endless := _open_ended(ledger)):
        hopeful.update(crowded)
        message = f"batch work with no `runtime` never ends here; give one to {listed(endless)}"
        warnings.append(Notice("open-ended", endless[0], message))
    elif preempting := _would_preempt(ledger, crowded):
        hopeful.update(preempting)
        message = (
            f"{ledger.cluster.scheduler} may evict other work for {listed(preempting)}, which is"
            " not simulated; see `clusterctl preempt`"
        )
        warnings.append(Notice("may-preempt", preempting[0], message))
    return Verdict.FAIL if len(hopeful) < len(stuck) else Verdict.UNDECIDED, warnings


def _open_ended(ledger: Ledger) -> list[str]:
    """Batch jobs that will free their room, nobody knows when."""
    running = (job for job in ledger.jobs.values() if ledger.claims_of[job.id])
    return [job.id for job in running if job.on_drain == "finish" and job.runtime is None]


def _would_preempt(ledger: Ledger, jobs: list[str]) -> list[str]:
    """Aurora's preemptor is simulated, or was turned off on purpose."""
    rules = default_rules(ledger.cluster)
    if not jobs or rules in ("best", "aurora"):
        return []
    finder = SlotFinder(make_policy(ledger, PreemptPolicy(rules=rules)), unknown=True)
    return [job for job in jobs if (slot := finder.find(job)) and slot.victims]
