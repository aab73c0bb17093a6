"""Trying a saved plan's slots again, just before anything is killed."""

from clusterctl.model.cluster import Cluster
from clusterctl.model.plans import PlanError
from clusterctl.model.slots import PreemptPlan
from clusterctl.planners.checker.preempt import finder_for, objection_to


def revalidate(cluster: Cluster, plan: PreemptPlan) -> PreemptPlan:
    """The plan without victims that have ended or are no longer needed. It never gains one.

    Raises PlanError if a slot has gone stale.
    """
    finder = finder_for(cluster, plan)
    slots = []
    for saved in plan.slots:
        slot = finder.validate(saved)
        if slot is None:
            left = tuple(name for name in saved.victims if name in finder.ledger.claims)
            slot = saved._replace(victims=left)
        if objection := objection_to(finder, slot, plan):
            raise PlanError(f"the slot of {slot.job} on {slot.agent} is stale: {objection}")
        finder.take(slot)
        slots.append(slot)
    return plan._replace(slots=tuple(slots))
