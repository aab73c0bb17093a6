"""From the `slaves` of `/state` to agents."""

import re
from decimal import Decimal

from clusterctl.formats.discrepancies import Discrepancies
from clusterctl.formats.mesos.messages import Message
from clusterctl.model.agents import Agent
from clusterctl.model.constraints import MACHINE, Taint
from clusterctl.model.fields import Labels

GPU_TAINT = Taint("GPU_RESOURCES")
"""Mesos offers an agent with GPUs only to frameworks that have this capability."""

_PID = re.compile(r".*@\[?(.+?)\]?:[0-9]+")


def read_agents(state: Message, found: Discrepancies) -> dict[str, Agent]:
    guards_gpus = _guards_gpus(state)
    agents: dict[str, Agent] = {}
    for slave in state.children("slaves"):
        agent = _agent(slave)
        if agent.id in agents:
            found.add("listed-twice", agent.id, f"agent {agent.id} is listed twice; it counts once")
        elif guards_gpus and "gpus" in agent.resources:
            agents[agent.id] = agent._replace(taints=(GPU_TAINT,))
        else:
            agents[agent.id] = agent
    for slave in state.children("recovered_slaves"):
        name = slave.text("hostname") or slave.text("id")
        message = f"{name} has not come back since the master failed over; it is left out"
        found.add("recovered-agent", name, message)
    return agents


def _guards_gpus(state: Message) -> bool:
    if flag := state.child("flags").text("filter_gpu_resources"):
        return flag == "true"
    return any(GPU_TAINT.key in each.items("capabilities") for each in state.children("frameworks"))


def _agent(slave: Message) -> Agent:
    name, reserved = slave.name("id"), slave.child("reserved_resources")
    closed = slave.fields.get("active") is False or slave.fields.get("deactivated") is True
    pid = _PID.fullmatch(slave.text("pid"))
    if "resources" not in slave.fields:
        raise slave.fault("resources", "is missing")
    agent = Agent(
        id=name,
        machine=slave.text("hostname") or name,
        resources=slave.resources("resources"),
        labels=_labels(slave),
        state="cordoned" if closed or slave.fields.get("drain_info") else "up",
        reservations={
            role: reserved.resources(role)
            for role in reserved.fields
            if reserved.checked_role(role, role)
        },
        address=pid[1] if pid else None,
    )
    if problem := agent.problem():
        raise slave.fault("", f"is agent {name}, and {problem}")
    return agent


def _labels(slave: Message) -> Labels:
    domain = slave.child("domain").child("fault_domain")
    labels = {key: domain.child(key).text("name") for key in ("region", "zone")}
    labels["drain"] = slave.child("drain_info").text("state").lower()
    labels = {key: value for key, value in labels.items() if value}
    for key, value in slave.child("attributes").fields.items():
        # An attribute written `rack:3` comes back as the number 3.0.
        text = re.sub(r"\.0*$", "", str(value)) if type(value) is Decimal else str(value)
        if key and value is not None:
            labels[f"{key}-attribute" if key == MACHINE else key] = text
    return labels
