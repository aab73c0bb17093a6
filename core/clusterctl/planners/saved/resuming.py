"""How far a saved plan has got: by its own record, by the snapshot, or by the operator."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from clusterctl.model.cluster import Cluster, by_id
from clusterctl.model.errors import InputError, Notice
from clusterctl.model.plans import Addition, DrainPlan, PlanError
from clusterctl.model.saved import SERVICED, SavedPlan
from clusterctl.model.verdicts import Blocker
from clusterctl.model.words import counted, listed


class Remainder(NamedTuple):
    machines: list[str]
    """Those that are still to be serviced, in the plan's order."""
    notices: list[Notice]


def drain_plan_of(record: SavedPlan) -> DrainPlan:
    if not isinstance(record.plan, DrainPlan):
        raise InputError("this is a plan of `preempt`, which has no waves")
    return record.plan


def check_wave_number(record: SavedPlan, number: int) -> None:
    if number > (waves := len(drain_plan_of(record).waves)):
        raise InputError(f"there is no wave {number}: the plan has {counted(waves, 'wave')}")


def still_to_add(cluster: Cluster, additions: Iterable[Addition]) -> tuple[Addition, ...]:
    return tuple(new for new in additions if new.machine not in cluster.machines)


def stale(error: PlanError, fix: str) -> Blocker:
    return Blocker("stale", "the plan", f"It stops here: {error}.", fix)


def serviced(cluster: Cluster, record: SavedPlan) -> set[str]:
    """The machines of waves that are recorded as done, and those that the snapshot shows to be."""
    plan = drain_plan_of(record)
    done = {machine for number in record.done for machine in plan.waves[number - 1].machines}
    for machine in (machine for wave in plan.waves for machine in wave.machines):
        agents = cluster.machines.get(machine)
        if agents is None:
            if plan.policy.retire:
                done.add(machine)
        elif all(agent.labels.get(SERVICED) == record.id for agent in agents):
            done.add(machine)
    return done


def mark_serviced(cluster: Cluster, record: SavedPlan, machines: Iterable[str]) -> Cluster:
    marked = by_id(
        agent._replace(labels={**agent.labels, SERVICED: record.id})
        for machine in machines
        for agent in cluster.machines[machine]
    )
    return replace(cluster, agents={**cluster.agents, **marked})


def remainder(cluster: Cluster, record: SavedPlan, waves_done: int = 0) -> Remainder:
    """What to plan again. `waves_done` says that so many of the first waves are done as well."""
    check_wave_number(record, waves_done)
    if record.purpose:
        cause = f"this plan makes room for {record.purpose.job}, so there is nothing to resume"
        raise InputError(cause, hint="plan it again with --for")
    plan = drain_plan_of(record)
    planned = [machine for wave in plan.waves for machine in wave.machines]
    if planned and cluster.machines.keys().isdisjoint(planned) and not plan.policy.retire:
        hint = "is this the cluster that the plan was made for?"
        raise InputError("none of the plan's machines is in the snapshot", hint=hint)
    done = serviced(cluster, record._replace(done=(*record.done, *range(1, waves_done + 1))))
    left = [machine for machine in planned if machine not in done]
    notices = []
    if gone := [machine for machine in left if machine not in cluster.machines]:
        message = f"left out, being no longer in the cluster: {listed(gone)}"
        notices.append(Notice("resume", gone[0], message))
    if planned and not done:
        message = "nothing shows that any wave is done, so all are planned again; see --done N"
        notices.append(Notice("resume", record.id, message))
    return Remainder([machine for machine in left if machine in cluster.machines], notices)
