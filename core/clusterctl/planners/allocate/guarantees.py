"""Guarantees that cannot all be met."""

from collections.abc import Iterator

from clusterctl.model.cluster import Cluster
from clusterctl.model.errors import Notice
from clusterctl.model.resources import excess, show, total
from clusterctl.model.roles import lineage, promised
from clusterctl.model.words import listed


def overpromised(cluster: Cluster) -> Iterator[Notice]:
    """Guarantees that add up to more than the cluster has, or than a parent role may hold."""
    roles = cluster.roles.values()
    if not (needed := promised(roles)):
        return
    capacity = total(agent.resources for agent in cluster.agents.values() if agent.state != "down")
    if over := excess(needed, capacity):
        names = [role.id for role in roles if over.keys() & role.guarantee.keys()]
        message = f"the guarantees of {listed(names)} exceed the cluster by {show(over)}"
        yield Notice("guarantees", names[0], message)
    for parent in roles:
        if parent.limit:
            needed = promised(role for role in roles if parent.id in lineage(role.id)[1:])
            if over := excess({n: needed.get(n, 0) for n in parent.limit}, parent.limit):
                message = f"the guarantees below {parent.id} exceed its limit by {show(over)}"
                yield Notice("guarantees", parent.id, message)
