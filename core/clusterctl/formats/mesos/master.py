"""One cluster from the answers of a master's endpoints."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from clusterctl.formats.discrepancies import Discrepancies
from clusterctl.formats.documents import Document, Imported
from clusterctl.formats.mesos import endpoint_of
from clusterctl.formats.mesos.agents import GPU_TAINT, read_agents
from clusterctl.formats.mesos.maintenance import with_maintenance
from clusterctl.formats.mesos.messages import Message
from clusterctl.formats.mesos.roles import Roles
from clusterctl.formats.mesos.tasks import jobs_and_claims, note_port_clashes, read_tasks
from clusterctl.model.agents import Agent
from clusterctl.model.cluster import Cluster, by_id
from clusterctl.model.constraints import OWN_RULE
from clusterctl.model.errors import InputError, Place
from clusterctl.model.fields import Instant
from clusterctl.model.jobs import Claim, Job
from clusterctl.model.offers import Offer
from clusterctl.model.resources import excess, show
from clusterctl.model.roles import Framework

_HOW = "curl -L http://MASTER:5050/master/state"
_REFUSED = {"agent": "an agent's own state", "operator state": "the operator API's GET_STATE"}
_UNLISTED = Job("unlisted", unmodelled=(f"{OWN_RULE} its tasks are not in the dump",))


def read_master(documents: Sequence[Document]) -> Imported:
    bodies, found = _bodies(documents), Discrepancies()
    if "state" not in bodies:
        hint = f"add the output of `{_HOW}` with another -f"
        raise InputError("the master's state is missing", Place(documents[0].file), hint)
    state = bodies["state"]
    if not state.items("slaves") and state.text("leader") not in ("", state.text("pid")):
        hint = f"ask the leader, {state.text('leader')}"
        raise InputError(
            "this master is not the leader, and knows nothing", Place(state.file), hint
        )
    cluster = _with_unlisted_use(_read_state(state, found), state, found)
    cluster = with_maintenance(cluster, bodies.get("schedule"), bodies.get("status"), found)
    cluster = replace(cluster, roles=_roles(cluster, bodies).by_id)
    return Imported(cluster, found.notices(), frozenset(bodies))


def _bodies(documents: Sequence[Document]) -> dict[str, Message]:
    bodies: dict[str, Message] = {}
    for document in documents:
        place = Place(document.file)
        for value in filter(None, document.json or ()):
            if (known := endpoint_of(value)) is None:
                raise InputError("a JSON value in it is from no endpoint that is read", place)
            endpoint, body = known
            if endpoint in _REFUSED:
                raise InputError(f"this is {_REFUSED[endpoint]}", place, f"use `{_HOW}`")
            if endpoint in bodies:
                cause = f"the master's {endpoint} is given twice, also in {bodies[endpoint].file}"
                raise InputError(cause, place, "leave one out")
            bodies[endpoint] = Message(
                {endpoint: body} if endpoint == "weights" else body, place.file
            )
    return bodies


def _read_state(state: Message, found: Discrepancies) -> Cluster:
    agents = read_agents(state, found)
    listed = list(state.children("frameworks"))
    frameworks = by_id(map(_framework, listed))
    tasks = list(read_tasks(state, agents, found))
    note_port_clashes(tasks, found)
    for task in tasks:
        if task.framework not in frameworks:
            frameworks[task.framework] = Framework(task.framework, suppressed=True)
    use_gpus = [each.name("id") for each in listed if GPU_TAINT.key in each.items("capabilities")]
    is_guarded = any(agent.taints for agent in agents.values())
    jobs, claims = jobs_and_claims(tasks, frameworks, use_gpus if is_guarded else ())
    offers = (o for each in listed for o in _offers(each, frameworks, agents, found))
    return Cluster(
        now=max(filter(None, [*_instants(state), *(task.started for task in tasks)]), default=0),
        scheduler="mesos",
        agents=agents,
        frameworks=frameworks,
        jobs=jobs,
        claims=claims,
        offers=by_id(offers),
    )


def _framework(message: Message) -> Framework:
    """Of several roles the first stands; each task and offer carries its own."""
    roles = [message.checked_role(role, "roles") for role in message.items("roles")]
    return Framework(
        id=message.name("id"),
        name=message.text("name") or None,
        role=message.role() or next(filter(None, roles), None),
        suppressed=message.fields.get("active") is False,
    )


def _offers(
    message: Message,
    frameworks: Mapping[str, Framework],
    agents: Mapping[str, Agent],
    found: Discrepancies,
) -> Iterator[Offer]:
    framework = frameworks[message.name("id")]
    for offer in message.children("offers"):
        name, agent = offer.name("id"), offer.name("slave_id")
        if agent not in agents:
            found.add("unknown-agent", name, f"offer {name} is left out: there is no agent {agent}")
            continue
        role = offer.child("allocation_info").role()
        resources = offer.resources("resources")
        yield Offer(name, framework.id, agent, resources, None if role == framework.role else role)


def _instants(state: Message) -> Iterator[Instant | None]:
    """The state has no clock, so the last thing that it records stands for now."""
    yield state.instant("start_time")
    yield state.instant("elected_time")
    for each in (*state.children("slaves"), *state.children("frameworks")):
        yield each.instant("registered_time")
        yield each.instant("reregistered_time")
    for framework in state.children("frameworks"):
        for task in framework.children("completed_tasks"):
            yield from (status.instant("timestamp") for status in task.children("statuses"))


def _with_unlisted_use(cluster: Cluster, state: Message, found: Discrepancies) -> Cluster:
    """Compare each agent's own sum with its tasks. A principal may not be shown them all."""
    unlisted = []
    for slave in state.children("slaves"):
        if "used_resources" not in slave.fields:
            continue
        name, reported = slave.name("id"), slave.resources("used_resources")
        title = f"agent {name} ({cluster.agents[name].machine})"
        if extra := excess(cluster.used[name], reported):
            message = f"the tasks on {title} take {show(extra)} more than its used_resources"
            found.add("used-resources", name, f"{message}; the tasks are believed")
        if hidden := excess(reported, cluster.used[name]):
            message = f"{title} uses {show(hidden)} that no listed task accounts for"
            found.add("used-resources", name, f"{message}; it counts as one more claim")
            unlisted.append(Claim(f"unlisted@{name}", _UNLISTED.id, name, resources=hidden))
    if not unlisted:
        return cluster
    jobs = {**cluster.jobs, _UNLISTED.id: _UNLISTED}
    return replace(cluster, jobs=jobs, claims={**cluster.claims, **by_id(unlisted)})


def _roles(cluster: Cluster, bodies: Mapping[str, Message]) -> Roles:
    roles = Roles()
    for records in (cluster.frameworks, cluster.jobs, cluster.offers):
        for record in records.values():
            roles.mention(record.role)
    for agent in cluster.agents.values():
        for role in agent.reservations:
            roles.mention(role)
    roles.add_flags(bodies["state"].child("flags"))
    readers = {"roles": roles.add_roles, "weights": roles.add_weights, "quota": roles.add_quota}
    for endpoint, add in readers.items():
        if endpoint in bodies:
            add(bodies[endpoint])
    return roles
