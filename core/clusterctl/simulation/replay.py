"""Play a snapshot's events through the claim protocol, and say what each one did."""

from collections.abc import Mapping
from typing import NamedTuple

from clusterctl.formats.snapshot import Places
from clusterctl.model.clock import SECOND
from clusterctl.model.cluster import Cluster
from clusterctl.model.errors import InputError
from clusterctl.model.fields import Duration
from clusterctl.model.resources import decimal, show
from clusterctl.model.scenario import Event
from clusterctl.model.verdicts import Verdict
from clusterctl.model.words import listed
from clusterctl.protocols.claims import ImpossibleError
from clusterctl.protocols.startd import (
    ClaimPolicy,
    Outcome,
    Refusal,
    Slot,
    Step,
    Tenant,
    tenant_of,
)
from clusterctl.simulation.script import Cue, read_script
from clusterctl.simulation.stage import Fault, Stage, set_stages
from clusterctl.simulation.timers import Clock, Timer

MATCH_TIMEOUT = 120 * SECOND


class Moment(NamedTuple):
    """An event, and how it left its agent."""

    cue: Cue
    step: Step
    matches: Mapping[str, int]
    """The id that each schedd has been given and has yet to present."""
    destroyed: tuple[int, ...] = ()
    presented: int = 0
    """The id in a claim request."""
    reason: str | None = None
    """Why a request was refused, or fetched work turned down."""
    culprit: Cue | None = None
    """The event that destroyed or used the id of a refused request."""
    displaced: Tenant | None = None
    fault: Fault | None = None
    cured_by: ClaimPolicy | None = None
    """For a lost match, the first policy under which the same request is accepted."""


class Replay(NamedTuple):
    policy: ClaimPolicy
    timeline: tuple[Moment, ...]
    stuck: InputError | None = None
    """The event that could not happen under this policy, and so ended the run."""

    @property
    def requests(self) -> list[Moment]:
        return [moment for moment in self.timeline if moment.presented]

    @property
    def faults(self) -> list[Moment]:
        return [moment for moment in self.timeline if moment.fault]

    @property
    def verdict(self) -> Verdict:
        return Verdict.FAIL if self.faults else Verdict.UNDECIDED if self.stuck else Verdict.OK


def replay(
    cluster: Cluster,
    policy: ClaimPolicy = ClaimPolicy.DISCARD,
    *,
    match_timeout: Duration = MATCH_TIMEOUT,
    places: Places | None = None,
) -> Replay:
    """Play the events in the order written. One that cannot happen is an InputError."""
    cues = replay_script(cluster, places)
    result = play(cluster, cues, policy, match_timeout)
    if not result.stuck and not result.faults:
        return result
    others = [play(cluster, cues, each, match_timeout) for each in ClaimPolicy if each != policy]
    if result.stuck:
        raise _with_hint(result.stuck, result, others)
    return _with_cures(result, others)


def _with_hint(error: InputError, result: Replay, others: list[Replay]) -> InputError:
    """Events are often written for one policy, and a refusal under another leaves no job to end."""
    hints = [f"the {moment.cue} was refused" for moment in result.faults[:1]]
    if able := [other.policy for other in others if not other.stuck]:
        hints.append(f"it can happen with --claim-policy {able[0]}; see --compare")
    return InputError(error.cause, error.place, "; ".join(hints) or None)


def _with_cures(result: Replay, others: list[Replay]) -> Replay:
    cures: dict[int, ClaimPolicy] = {}
    for other in others:
        for own, theirs in zip(result.requests, other.requests, strict=False):
            if own.fault and theirs.step.outcome is not Outcome.REFUSED:
                cures.setdefault(id(own), other.policy)
    timeline = (moment._replace(cured_by=cures.get(id(moment))) for moment in result.timeline)
    return result._replace(timeline=tuple(timeline))


def compare(
    cluster: Cluster, *, match_timeout: Duration = MATCH_TIMEOUT, places: Places | None = None
) -> list[Replay]:
    """Play the events under every policy, each as far as they can happen."""
    cues = replay_script(cluster, places)
    results = [play(cluster, cues, policy, match_timeout) for policy in ClaimPolicy]
    if results[0].stuck and all(result.stuck for result in results):
        raise results[0].stuck
    return results


def replay_script(cluster: Cluster, places: Places | None) -> list[Cue]:
    if not cluster.events:
        hint = "list them under `events:`, or read a log with --startlog FILE"
        raise InputError("the snapshot has no events to replay", hint=hint)
    return read_script(cluster, "replay", places)


def play(cluster: Cluster, cues: list[Cue], policy: ClaimPolicy, timeout: Duration) -> Replay:
    """Play the events as far as they can happen."""
    clock, timeline = Clock(), list[Moment]()
    stages = set_stages(cluster, cues, policy)
    players = {name: _Player(stage, clock, timeout, timeline) for name, stage in stages.items()}
    sized = {name: iter(stage.cues) for name, stage in stages.items()}
    for cue in cues:
        clock.at(cue.event.at, players[cue.agent].play, next(sized[cue.agent]))
    try:
        clock.advance(cues[-1].event.at)
    except InputError as error:
        return Replay(policy, tuple(timeline), error)
    return Replay(policy, tuple(timeline))


class _Player:
    """One agent as the events go by, with the history that explains a refusal."""

    def __init__(self, stage: Stage, clock: Clock, timeout: Duration, timeline: list[Moment]):
        self._stage, self._clock, self._timeout, self._timeline = stage, clock, timeout, timeline
        self._slot = Slot()
        self._matches: dict[str, int] = {}
        self._used: dict[int, Cue] = {}
        self._destroyed: dict[int, Cue] = {}
        self._timer: Timer | None = None

    def play(self, cue: Cue) -> None:
        before, schedd = self._slot, cue.event.schedd or ""
        held = self._matches.get(schedd, 0)
        try:
            step = self._stage.startd.step(before, cue.event, held)
        except ImpossibleError as error:
            raise cue.error(f"is impossible while {cue.agent} is {before.phase}: {error}") from None
        self._slot = step.slot
        if step.held != held:
            matches = {**self._matches, schedd: step.held}
            self._matches = {name: number for name, number in matches.items() if number}
        moment = Moment(cue, step, self._matches)
        if cue.event.do == "request-claim":
            moment = self._judge(moment, held)
        if step.refusal:
            moment = moment._replace(reason=self._explain(moment))
        self._timeline.append(self._with_losses(moment, before))
        if step.slot.noticed != before.noticed:
            self._reset_timer(cue.agent)

    def _judge(self, moment: Moment, presented: int) -> Moment:
        fault = self._stage.fault(moment.step, presented in self._used)
        moment = moment._replace(presented=presented, fault=fault)
        if moment.step.outcome is not Outcome.REFUSED:
            self._used[presented] = moment.cue
            return moment
        return moment._replace(culprit=self._used.get(presented) or self._destroyed.get(presented))

    def _with_losses(self, moment: Moment, before: Slot) -> Moment:
        step = moment.step
        # A dynamic slot takes the id that was presented with it.
        alive = {0, moment.presented, *step.slot.ids}
        destroyed = tuple(number for number in before.ids if number not in alive)
        self._destroyed.update(dict.fromkeys(destroyed, moment.cue))
        displaced = before.waiting if step.outcome is Outcome.PENDING else None
        return moment._replace(destroyed=destroyed, displaced=displaced)

    def _reset_timer(self, agent: str) -> None:
        if self._timer:
            self._timer.cancel()
        if self._slot.noticed:
            event = Event(self._clock.now + self._timeout, "match-timeout", agent)
            self._timer = self._clock.at(event.at, self.play, Cue(event))

    def _explain(self, moment: Moment) -> str:
        slot, tenant, culprit = self._slot, tenant_of(moment.cue.event), moment.culprit
        reasons = []
        if culprit:
            fate = "used" if moment.presented in self._used else "destroyed"
            line = f" (line {culprit.place.line})" if culprit.place and culprit.place.line else ""
            reasons.append(f"#{moment.presented} was {fate} by the {culprit}{line}")
        if moment.step.refusal is Refusal.PREEMPTING:
            reasons.append("the slot takes nothing while it is Preempting")
        if moment.step.refusal is Refusal.RANK and (rival := slot.waiting or slot.running):
            relation = "is below" if tenant.schedd else "is not above"
            ranks = f"rank {decimal(tenant.rank)} {relation} the {decimal(rival.rank)}"
            reasons.append(f"{ranks} of {rival.schedd or 'the fetched job'}")
        if self._stage.sized and (short := self._stage.objections(slot.parts, tenant.size)):
            holders = listed(f"{part.schedd} holds {show(dict(part.size))}" for part in slot.parts)
            wanted = f"{show(dict(tenant.size))} would not fit: {' and '.join(short)}"
            reasons.append(f"{wanted}, as {holders}" if holders else wanted)
        return "; ".join(reasons)
