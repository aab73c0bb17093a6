"""Checks on a snapshot's maintenance schedule, which need the whole cluster."""

from collections.abc import Iterator

from clusterctl.formats.snapshot import Places
from clusterctl.model.cluster import Cluster
from clusterctl.model.errors import InputError, Notice, suggest
from clusterctl.model.maintenance import schedule_problem


def check_schedule(cluster: Cluster, places: Places) -> list[Notice]:
    """Refuse a schedule that contradicts itself or the agents, and warn of one that misses them."""
    if not cluster.maintenance:
        return []
    if problem := schedule_problem(cluster.maintenance.values(), cluster.machines):
        raise InputError(problem.cause, places.find("maintenance", problem.window), problem.hint)
    for window in cluster.maintenance.values():
        for agent in (a for name in window.down for a in cluster.machines.get(name, ())):
            if agent.state != "down":
                cause = f"window {window.id!r} has {agent.machine!r} down, but its agent is not"
                hint = f"give {agent.id!r} `state: down`, or take the machine out of `down`"
                raise InputError(cause, places.find("maintenance", window.id), hint)
    return list(_strangers(cluster))


def _strangers(cluster: Cluster) -> Iterator[Notice]:
    """Mesos accepts a machine without agents, but it is as likely to be a slip."""
    for window in cluster.maintenance.values():
        accounted = {*window.down, *window.addresses}
        if names := [
            n for n in window.machines if n not in cluster.machines and n not in accounted
        ]:
            others = f" and {len(names) - 1:,} more" if names[1:] else ""
            message = f"window {window.id} names {names[0]!r}{others}, where no agent runs"
            hint = suggest(names[0], cluster.machines)
            yield Notice("unknown-machine", window.id, f"{message}; {hint}" if hint else message)
