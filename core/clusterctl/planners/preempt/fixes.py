"""What would get a job its slots. Each change is tried on the ledger before it is suggested."""

from bisect import bisect_left
from collections.abc import Iterator
from functools import cached_property

from clusterctl.model.fields import Resources
from clusterctl.model.jobs import Job
from clusterctl.model.resources import show
from clusterctl.model.slots import PreemptPolicy
from clusterctl.model.verdicts import Effort
from clusterctl.model.words import counted, listed
from clusterctl.planners.growth import additions, copy_machine
from clusterctl.planners.preempt.attempts import Attempt, attempt
from clusterctl.scheduling.preemption.finder import SlotFinder
from clusterctl.scheduling.preemption.policy import Policy
from clusterctl.scheduling.preemption.registry import make_policy

TRIAL_EFFORT = 50_000
_MOST_MACHINES = 1000


class Fixes:
    def __init__(self, finder: SlotFinder, asked: PreemptPolicy) -> None:
        self._finder = finder
        self._ledger = finder.ledger
        self._asked = asked

    def describe(self, job: Job, found: int, short: Resources, in_doubt: bool) -> str:
        """`found` instances have a slot, and the next lacks `short` on the nearest agent."""
        if in_doubt and (hope := self._if_unknown_is_yes(job)):
            return hope
        fixes = [
            *self._permissions(job),
            *self._higher_priority(job),
            *self._smaller(job, short),
            *[f"ask for only {counted(found, 'instance')}"] * bool(found),
            *self._more_machines(job, job.pending - found),
        ]
        return "; or ".join(fixes) or "no one change that was tried helps; relax the rule named"

    def _attempt(self, job: Job, policy: Policy | None = None, unknown: bool = False) -> Attempt:
        """Serve the job as it is given here, in place of the one with its id."""
        ledger = self._ledger
        finder = SlotFinder(policy or self._finder.policy, Effort(TRIAL_EFFORT), unknown)
        finder.spared = self._finder.spared
        with ledger.trial():
            if job is not (original := ledger.jobs[job.id]):
                running = [ledger.evict(name) for name in list(ledger.claims_of[job.id])]
                ledger.remove_job(job.id)
                ledger.add_job(job)
                for claim in running:
                    ledger.place(claim._replace(resources=claim.size(original)))
            return attempt(finder, [job])

    def _works(self, job: Job, policy: Policy | None = None) -> bool:
        return not self._attempt(job, policy).unplaced

    def _if_unknown_is_yes(self, job: Job) -> str | None:
        hopeful = self._attempt(job, unknown=True)
        if hopeful.unplaced:
            return None
        agents = listed(dict.fromkeys(each.slot.agent for each in hopeful.taken))
        victims = listed(name for each in hopeful.taken for name in each.slot.victims) or "nobody"
        return f"check that rule yourself; if it allows {agents}, {victims} must go"

    @cached_property
    def _looser(self) -> dict[str, Policy]:
        """The policy with each flag that it lacks and that could matter."""
        asked, cluster = self._asked, self._ledger.cluster
        looser = {}
        if asked.rules != "best":
            return {}
        if cluster.budgets and not asked.break_budgets:
            looser["--break-budgets"] = asked._replace(break_budgets=True)
        if any(role.guarantee for role in cluster.roles.values()) and not asked.reclaim:
            looser["--reclaim"] = asked._replace(reclaim=True)
        return {flag: make_policy(self._ledger, policy) for flag, policy in looser.items()}

    def _permissions(self, job: Job) -> Iterator[str]:
        if not job.preempts and self._works(job._replace(preempts=True)):
            yield "let it preempt"
        yield from (f"pass {flag}" for flag, each in self._looser.items() if self._works(job, each))

    def _higher_priority(self, job: Job) -> Iterator[str]:
        held = {self._ledger.jobs[name].priority for name, c in self._ledger.claims_of.items() if c}
        steps = sorted(priority + 1 for priority in held if priority >= job.priority)

        def works(priority: int) -> bool:
            return self._works(job._replace(priority=priority))

        if steps and works(steps[-1]):
            yield f"raise its priority to {steps[bisect_left(steps[:-1], True, key=works)]}"

    def _smaller(self, job: Job, short: Resources) -> Iterator[str]:
        size = {**job.resources, **{name: job.resources[name] - n for name, n in short.items()}}
        left = {name: size[name] for name in short}
        if short and min(left.values()) > 0 and self._works(job._replace(resources=size)):
            yield f"ask for {show(short)} less ({show(left)})"

    def _more_machines(self, job: Job, missing: int) -> Iterator[str]:
        """Copies of the agent that takes the most instances when it is empty."""
        ledger, request = self._ledger, self._finder.request(job.id)
        able = [node for node in ledger.nodes.values() if self._finder.could_hold(request, node)]
        if not able:
            return
        demand = request.shape.demand
        roomiest = max(able, key=lambda n: min((n.capacity[d] // a for d, a in demand), default=1))
        like = roomiest.agent.machine
        copies = additions(ledger.cluster, like, min(missing, _MOST_MACHINES))

        def works(number: int) -> bool:
            with ledger.trial():
                for agents, claims in (copy_machine(ledger.cluster, c) for c in copies[:number]):
                    for agent in agents:
                        ledger.add_agent(agent)
                    for claim in claims:
                        ledger.place(claim)
                return self._works(job)

        if works(len(copies)):
            number = bisect_left(range(len(copies)), True, lo=1, key=works)
            yield f"add {counted(number, 'machine')} like {like} (--add {number} --like {like})"
