"""What a preemption policy decides: who may go, who goes on one agent, and which agent wins."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import ClassVar

from clusterctl.model.jobs import Claim, Job
from clusterctl.model.verdicts import Effort
from clusterctl.placement.budgets import Budgets
from clusterctl.placement.ledger import Ledger
from clusterctl.placement.nodes import Node
from clusterctl.placement.shapes import Shape

Cost = tuple[float, ...]
"""Compared in order; lower is better."""


class Request:
    """One job's search for slots."""

    __slots__ = ("cut_short", "effort", "job", "shape", "unknown")

    def __init__(self, shape: Shape, effort: Effort, unknown: bool = False) -> None:
        self.job = shape.job
        self.shape = shape
        self.effort = effort
        self.unknown = unknown
        """What to make of a fit that nobody can tell."""
        self.cut_short = False
        """Set by a policy that ran out of effort, so that its answers prove nothing."""


class Policy(ABC):
    """One scheduler's rules, on a live ledger. No method leaves the ledger changed."""

    free_first: ClassVar[bool] = True
    """An agent with room beats any that needs victims, so their costs are never compared."""
    reaches_other_agents: ClassVar[bool] = False
    """Victims need not be on the slot's agent."""
    repeatable: ClassVar[bool] = True
    """The scheduler would make the same choices again, so that its dead end is the answer."""

    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self.now = ledger.cluster.now
        """The time by which claims' ages are told. Set it as a clock advances."""

    @cached_property
    def budgets(self) -> Budgets:
        return Budgets(self.ledger)

    # Who may go

    def barred(self, job: Job) -> str | None:
        """Why the job may evict nobody now, in words that can follow its name."""
        return None if job.preempts else "is not allowed to preempt"

    @abstractmethod
    def may_evict(self, job: Job, claim: Claim) -> bool:
        """Whether the claim can be a victim of the job. Plans are made and checked by this."""

    # One agent

    def admits(self, request: Request, node: Node) -> bool:
        """Whether the job can start there as things are: the fit rule, and any further vetoes."""
        return self.ledger.fits(request.shape, node, request.unknown)

    @abstractmethod
    def choose(self, request: Request, node: Node, candidates: list[Claim]) -> list[Claim] | None:
        """The victims among an agent's candidates, who come in no useful order; None if no slot."""

    def choices(
        self, request: Request, node: Node, candidates: list[Claim]
    ) -> Iterator[list[Claim]]:
        """Every set of victims that the policy could settle for there."""
        if (victims := self.choose(request, node, candidates)) is not None:
            yield victims

    # Between agents

    @abstractmethod
    def cost(self, request: Request, node: Node, victims: Sequence[Claim]) -> Cost:
        """The cheapest slot wins, then the first in the file. `victims` may be empty."""

    def bound(self, request: Request, node: Node, candidates: list[Claim]) -> Cost | None:
        """A quick figure that the slot's cost cannot be below; None if there is surely no slot."""
        return () if candidates or self.reaches_other_agents else None

    def affected(self, victims: Sequence[Claim]) -> Iterable[str]:
        """The agents whose slots may have become cheaper now that these claims are gone."""
        return [claim.agent for claim in victims]

    def contenders(self, costs: Sequence[Cost]) -> int:
        """How many of the cheapest slots the scheduler might choose, given all costs in order."""
        return 1

    # Pieces for `choose`

    def admits_without(self, request: Request, node: Node, victims: Iterable[Claim]) -> bool:
        with self.ledger.trial():
            for claim in victims:
                self.release(claim)
            return self.admits(request, node)

    def evict_until_fit(
        self,
        request: Request,
        node: Node,
        order: Iterable[Claim],
        spare: Callable[[Claim], bool] | None = None,
    ) -> list[Claim] | None:
        """The shortest run of one victim or more that lets the job in.

        `spare` can pass a claim over. It sees the ledger without the victims before it.
        """
        victims = []
        with self.ledger.trial():
            for claim in order:
                if spare is None or not spare(claim):
                    self.release(claim)
                    victims.append(claim)
                    if self.admits(request, node):
                        return victims
        return None

    def release(self, claim: Claim) -> None:
        """Evict a claim within a trial, freeing what the scheduler believes that it frees."""
        self.ledger.evict(claim.id)

    def priority(self, claim: Claim) -> int:
        return self.ledger.jobs[claim.job].priority

    def outranks(self, job: Job, claim: Claim) -> bool:
        """The usual rule: the claim is preemptible, and of strictly lower priority."""
        owner = self.ledger.jobs[claim.job]
        return owner.preemptible and owner.priority < job.priority
