"""What is scripted to happen to a cluster over time."""

from typing import Literal, NamedTuple, get_args

from clusterctl.model.fields import AgentId, Count, Duration, JobId, Milli, Name, Resources

ReplayAction = Literal[
    "advertise", "fetch", "match", "request-claim", "exit", "notify", "match-timeout", "vacate"
]
SimulateAction = Literal["submit", "fail", "evict", "refuse"]
Action = Literal[ReplayAction, SimulateAction]

ACTIONS = {"replay": get_args(ReplayAction), "simulate": get_args(SimulateAction)}
"""The actions that each command carries out."""

_NEEDS = {"match": "schedd", "request-claim": "schedd", "notify": "schedd", "submit": "job"}
_TAKEN_BY = {
    "rank": ("fetch", "request-claim"),
    "resources": ("request-claim",),
    "job": ("submit", "evict"),
    "instances": ("submit", "evict", "refuse"),
    "every": ("submit",),
    "random": ("submit",),
    "duration": ("fail",),
}


class Event(NamedTuple):
    """One thing that happens."""

    at: Duration
    """How long after `now`; a bare number is seconds."""
    do: Action
    agent: AgentId | None = None
    """Where it happens. It may be left out if there is only one agent."""
    schedd: Name | None = None
    """Who is matched, or asks for the claim."""
    rank: Milli = 0
    """How much the agent prefers the job that is fetched or asked for."""
    resources: Resources | None = None
    """The part of the agent that is asked for. Left out, a claim takes all of it."""
    job: JobId | None = None
    """The job that is submitted or evicted."""
    instances: Count = 1
    """How many instances are submitted or evicted, or how many starts are refused."""
    every: Duration | None = None
    """The gap between arrivals. Left out, they all arrive at once."""
    random: bool = False
    """The gaps are drawn at random, with `every` as their mean: Poisson arrivals."""
    duration: Duration | None = None
    """How long a failure lasts. Left out, the agent never comes back."""

    def problem(self) -> str | None:
        if self.do in _NEEDS and getattr(self, _NEEDS[self.do]) is None:
            return f"`{self.do}` needs a `{_NEEDS[self.do]}`"
        for field, actions in _TAKEN_BY.items():
            if self.do not in actions and getattr(self, field) != self._field_defaults[field]:
                return f"`{self.do}` takes no `{field}`; that is for {' or '.join(actions)}"
        if self.do == "submit" and self.agent:
            return "`submit` takes no `agent`; pin the job with `require`"
        if self.random and not self.every:
            return "`random` needs `every`, the mean gap between arrivals"
        return None
