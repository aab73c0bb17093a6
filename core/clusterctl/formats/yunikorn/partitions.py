"""Several partitions as one cluster, in which work still cannot cross from one to another."""

from collections.abc import Callable, Container, Mapping
from dataclasses import replace
from typing import Any

from clusterctl.formats.yunikorn.names import DEFAULT_PARTITION, PARTITION_ATTRIBUTE
from clusterctl.model.cluster import Cluster, by_id
from clusterctl.model.constraints import MACHINE
from clusterctl.model.roles import Role

_SECTIONS = ("agents", "roles", "frameworks", "jobs", "claims")


def combine(parts: Mapping[str, Cluster]) -> Cluster:
    """One cluster. The main partition keeps its names; another's roles go under `[name]`."""
    names = sorted(parts, key=lambda name: name != DEFAULT_PARTITION)
    if not names:
        return Cluster()
    whole = parts[names[0]]
    apart = sum(bool(part.agents or part.jobs) for part in parts.values()) > 1
    if apart:
        whole = _confined(whole, names[0])
    for name in names[1:]:
        part = _renamed(parts[name], name, whole)
        part = _confined(part, name) if apart else part
        merged: dict[str, Any] = {s: {**getattr(whole, s), **getattr(part, s)} for s in _SECTIONS}
        whole = replace(whole, **merged)
    return whole


def _confined(part: Cluster, name: str) -> Cluster:
    label, rule = {PARTITION_ATTRIBUTE: name}, {PARTITION_ATTRIBUTE: (name,)}
    return replace(
        part,
        agents=by_id(a._replace(labels={**a.labels, **label}) for a in part.agents.values()),
        jobs=by_id(job._replace(require={**job.require, **rule}) for job in part.jobs.values()),
    )


def _renamed(part: Cluster, name: str, whole: Cluster) -> Cluster:
    top = f"[{name.replace('/', '.')}]"

    def apart_from(taken: Container[str]) -> Callable[[str], str]:
        return lambda word: top + word if word in taken else word

    agent, framework, job, claim = map(
        apart_from, (whole.agents, whole.frameworks, whole.jobs, whole.claims)
    )
    jobs = [
        each._replace(
            id=job(each.id),
            framework=each.framework and framework(each.framework),
            role=each.role and f"{top}/{each.role}",
            require={
                key: tuple(map(agent, values)) if key == MACHINE else values
                for key, values in each.require.items()
            },
        )
        for each in part.jobs.values()
    ]
    roles = [role._replace(id=f"{top}/{role.id}") for role in part.roles.values()]
    return Cluster(
        agents=by_id(a._replace(id=agent(a.id), machine=agent(a.id)) for a in part.agents.values()),
        roles=by_id([Role(top, preemption="fence"), *roles] if roles else []),
        frameworks=by_id(
            each._replace(id=framework(each.id), role=each.role and f"{top}/{each.role}")
            for each in part.frameworks.values()
        ),
        jobs=by_id(jobs),
        claims=by_id(
            each._replace(id=claim(each.id), job=job(each.job), agent=agent(each.agent))
            for each in part.claims.values()
        ),
    )
