"""The full state dump, and the REST replies that hold the same objects."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from clusterctl.formats.documents import Document
from clusterctl.formats.yunikorn.names import (
    DEFAULT_PARTITION,
    FOREIGN_TAG,
    PARTITION_ATTRIBUTE,
    REQUIRED_NODE_TAG,
    role_of_queue,
    short_partition,
)
from clusterctl.formats.yunikorn.properties import Settings, to_role
from clusterctl.formats.yunikorn.queues import Quota
from clusterctl.formats.yunikorn.records import Record
from clusterctl.formats.yunikorn.work import JobNames, Needs, size_of, to_agent
from clusterctl.model.agents import Agent
from clusterctl.model.cluster import Cluster
from clusterctl.model.errors import Notice
from clusterctl.model.fields import Resources
from clusterctl.model.jobs import Claim, Job
from clusterctl.model.resources import excess, total
from clusterctl.model.roles import Framework, Role
from clusterctl.model.words import listed

_OVER = ("Completed", "Failed", "Rejected", "Expired")
_SECTIONS = {"apps": "applications"}
_MARKS = {
    "nodeID": "nodes",
    "nodesInfo": "nodes",
    "applicationID": "applications",
    "queuename": "queues",
    "clusterId": "partitions",
}
_ASSUMED = (
    "a YuniKorn dump has no selectors, taints or budgets: work is taken to run on any node"
    " of its partition, and to be free to preempt and be preempted"
)


class Dumps(NamedTuple):
    parts: dict[str, Cluster]
    """By partition."""
    notices: list[Notice]
    kinds: set[str]


def read_dumps(documents: Sequence[Document]) -> Dumps:
    sections: dict[str, list[Record]] = {kind: [] for kind in _MARKS.values()}
    stamps = [0]
    for document in documents:
        for value in document.json or ():
            stamps.append(_sort(value, document.file, sections))
    reader = _Reader()
    for record in sections["partitions"]:
        if not record.flag("preemptionEnabled", default=True):
            reader.part(record.text("name")).preempts = False
    for record in sections["queues"]:
        reader.part(record.text("partition")).add_queue(record, Settings())
    for record in sections["nodes"]:
        reader.add_nodes(record)
    for record in sections["applications"]:
        reader.part(record.text("partition")).add_application(record)
    parts = {name: part.finish(max(stamps)) for name, part in reader.parts.items()}
    notices = [*reader.notices()]
    if any(part.jobs for part in parts.values()):
        notices.append(Notice("assumed", "yunikorn", _ASSUMED))
    return Dumps(parts, notices, {kind for kind, records in sections.items() if records})


def _sort(value: object, file: str, sections: dict[str, list[Record]]) -> int:
    """File a value's records by kind. Returns the time of the dump, or 0."""
    stamp = 0
    for record in Record({"reply": value}, file).records("reply"):
        if kind := next((_MARKS[key] for key in _MARKS if key in record.data), None):
            sections[kind].append(record)
            continue
        whole = Record({_SECTIONS.get(k, k).lower(): v for k, v in record.data.items()}, file)
        stamp = whole.instant("timestamp") or 0
        for kind, records in sections.items():
            records += whole.records(kind)
    return stamp


class _Reader:
    def __init__(self) -> None:
        self.parts: dict[str, _Part] = {}

    def part(self, name: str) -> "_Part":
        name = short_partition(name)
        if name not in self.parts:
            self.parts[name] = _Part()
        return self.parts[name]

    def add_nodes(self, record: Record) -> None:
        for node in [record] if "nodeID" in record.data else record.records("nodesInfo"):
            stated = record.text("partitionName") or node.texts("attributes").get(
                PARTITION_ATTRIBUTE
            )
            self.part(stated or DEFAULT_PARTITION).add_node(node)

    def notices(self) -> Iterator[Notice]:
        for part in self.parts.values():
            for message, names in part.doubts.items():
                yield Notice("inconsistent", names[0], f"{message}: {listed(names)}")


class _Part:
    """One partition under construction."""

    def __init__(self) -> None:
        self.preempts = True
        self.doubts: dict[str, list[str]] = {}
        """What does not add up in the dump, and the records that it concerns."""
        self._agents: dict[str, Agent] = {}
        self._roles: dict[str, Role] = {}
        self._frameworks: dict[str, Framework] = {}
        self._jobs: dict[str, Job] = {}
        self._kinds: dict[tuple[str, Needs], str] = {}
        self._job_names = JobNames(self._jobs)
        self._claims: dict[str, Claim] = {}
        self._nodes: dict[str, Record] = {}
        self._applications: dict[str, Record] = {}
        self._booked: set[tuple[str, str]] = set()

    def _doubt(self, message: str, name: str) -> None:
        self.doubts.setdefault(message, []).append(name)

    def add_queue(self, record: Record, inherited: Settings) -> None:
        settings = inherited.below(record.texts("properties"))
        stated = {
            "priority.offset": str(record.integer("priorityOffset", settings.priority_offset)),
            "priority.policy": "fence" if record.flag("isPriorityFence") else "",
            "preemption.policy": "fence" if record.flag("isPreemptionFence") else "",
            "preemption.delay": record.text("preemptionDelay"),
        }
        if not record.flag("preemptionEnabled", default=True):
            stated["preemption.policy"] = "disabled"
        settings = inherited.below(
            record.texts("properties") | {k: v for k, v in stated.items() if v}
        )
        children = record.records("children")
        if name := role_of_queue(record.name("queuename").lower()):
            quota = Quota(record.resources("guaranteedResource"), record.resources("maxResource"))
            role = to_role(name, quota, settings, not children, self.preempts)
            if problem := role.problem():
                raise record.error(problem)
            self._roles[name] = role
        for child in children:
            self.add_queue(child, settings)

    def add_node(self, record: Record) -> None:
        name = record.name("nodeID")
        if name in self._nodes:
            self._doubt("a node is listed twice, and the last counts", name)
        self._nodes[name] = record
        size = dict(size_of(record.resources("capacity")))
        self._agents[name] = to_agent(
            name, size, record.texts("attributes"), record.flag("schedulable")
        )

    def add_application(self, record: Record) -> None:
        name = record.name("applicationID")
        if record.text("applicationState") in _OVER and not record.records("allocations"):
            return
        role = role_of_queue(record.text("queueName").lower() or "root")
        if role and not all(role.split("/")):
            raise record.error("the name of its queue has an empty part")
        if role and role not in self._roles:
            self._roles[role] = Role(role)
        self._frameworks[name] = Framework(name, role=role)
        self._applications[name] = record

    def finish(self, stamp: int) -> Cluster:
        for name, node in self._nodes.items():
            self._fill(name, node)
        for name, application in self._applications.items():
            if not self._agents:
                self._doubt("applications are in a partition that has no nodes", name)
            for allocation in application.records("allocations"):
                agent = allocation.text("nodeId")
                if agent in self._agents:
                    self._book(allocation, name, agent)
                else:
                    self._doubt("allocations on unlisted nodes are left out", _key(allocation))
            self._add_requests(name, application)
        times = [claim.started or 0 for claim in self._claims.values()]
        times += [job.submitted or 0 for job in self._jobs.values()]
        return Cluster(
            now=stamp or max(times, default=0),
            scheduler="yunikorn",
            agents=self._agents,
            roles=self._roles,
            frameworks=self._frameworks,
            jobs=self._jobs,
            claims=self._claims,
        )

    def _fill(self, agent: str, node: Record) -> None:
        for allocation in node.records("allocations"):
            application = allocation.name("applicationId")
            if application not in self._frameworks:
                self._doubt("applications that are not listed are in no queue", application)
                self._frameworks[application] = Framework(application)
            self._book(allocation, application, agent)
        foreign = node.records("foreignAllocations")
        for allocation in foreign:
            stays = allocation.texts("allocationTags").get(FOREIGN_TAG) == "static"
            needs = Needs(size_of(allocation.resources("resource")), allocation.integer("priority"))
            name = self._claim_name(allocation)
            job = self._add_job(name, needs, None, stays)
            self._claims[name] = Claim(name, job, agent, allocation.instant("allocationTime"))
        listed_size = total(allocation.resources("resource") for allocation in foreign)
        self._occupy(agent, excess(node.resources("occupied"), listed_size))

    def _occupy(self, agent: str, size: Resources) -> None:
        """Older releases give only the total of other schedulers' work."""
        if size:
            self._doubt("occupied room that no allocation explains stays with its node", agent)
            name = self._add_job(f"occupied@{agent}", Needs(size_of(size)), None, stays=True)
            self._claims[name] = Claim(name, name, agent)

    def _book(self, allocation: Record, application: str, agent: str) -> None:
        # An allocation is listed under both its node and its application.
        if (application, _key(allocation)) in self._booked:
            return
        self._booked.add((application, _key(allocation)))
        name = self._claim_name(allocation)
        self._claims[name] = Claim(
            name,
            self._job_of(application, allocation),
            agent,
            allocation.instant("allocationTime"),
            phase="terminating" if allocation.flag("preempted") else "running",
        )

    def _claim_name(self, allocation: Record) -> str:
        tags = allocation.texts("allocationTags")
        pod = [tags.get(f"kubernetes.io/meta/{part}", "") for part in ("namespace", "podName")]
        name = "/".join(pod) if all(pod) else _key(allocation)
        while name in self._claims:
            name = f"{name}@{_key(allocation)}"
        return name

    def _add_requests(self, name: str, application: Record) -> None:
        requests = application.records("requests")
        for request in requests:
            job = self._jobs[self._job_of(name, request)]
            since = [t for t in (job.submitted, request.instant("requestTime")) if t is not None]
            pending = job.pending + request.count("pendingCount", default=1)
            self._jobs[job.id] = job._replace(pending=pending, submitted=min(since, default=None))
        if not requests and any(application.resources("pendingResource").values()):
            self._doubt("pending resources with no requests are left out", name)

    def _job_of(self, application: str, record: Record) -> str:
        needs = Needs(
            size_of(record.resources("resource")),
            record.integer("priority"),
            record.text("requiredNodeId")
            or record.texts("allocationTags").get(REQUIRED_NODE_TAG, ""),
            record.text("taskGroupName"),
            record.flag("placeholder"),
            record.flag("originator"),
            preemptible=True,
            preempts=True,
        )
        if (application, needs) not in self._kinds:
            self._kinds[application, needs] = self._add_job(application, needs, application)
        return self._kinds[application, needs]

    def _add_job(self, stem: str, needs: Needs, framework: str | None, stays: bool = False) -> str:
        name = self._job_names.next(stem)
        job = needs.job(name, framework)
        self._jobs[name] = job._replace(on_drain="stay") if stays else job
        return name


def _key(allocation: Record) -> str:
    """Up to 1.5, one request could be granted many times under one key."""
    return (
        allocation.text("allocationID")
        or allocation.text("uuid")
        or allocation.name("allocationKey")
    )
