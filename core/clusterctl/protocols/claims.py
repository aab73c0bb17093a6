"""The states and activities of an HTCondor slot, as a table. `startd` adds the claim ids."""

from collections.abc import Mapping
from enum import StrEnum


class Phase(StrEnum):
    """A state and an activity, as `condor_status` shows them."""

    OWNER = "Owner/Idle"
    UNCLAIMED = "Unclaimed/Idle"
    MATCHED = "Matched/Idle"
    IDLE = "Claimed/Idle"
    BUSY = "Claimed/Busy"
    SUSPENDED = "Claimed/Suspended"
    RETIRING = "Claimed/Retiring"
    VACATING = "Preempting/Vacating"
    KILLING = "Preempting/Killing"
    DRAINING = "Drained/Retiring"
    DRAINED = "Drained/Idle"


class Cause(StrEnum):
    OWNER_LEAVES = "IS_OWNER is false"
    OWNER_RETURNS = "IS_OWNER is true"
    NOTICE = "match notice"
    MATCH_TIMEOUT = "match timeout"
    CLAIM = "claim or fetch"
    START = "job starts"
    END = "job ends"
    SUSPEND = "suspend"
    CONTINUE = "continue"
    PREEMPT = "preemptor or drain"
    REPRIEVE = "preemption withdrawn"
    RETIRED = "retirement over"
    WORKLIFE = "worklife over"
    RELEASE = "release"
    KILL = "kill"
    HAND_OVER = "a claim waits"
    VACATED = "no claim waits"
    DRAIN = "drain"
    DRAINED = "every slot drained"
    RESUME = "drain ends"


TRANSITIONS: Mapping[Phase, Mapping[Cause, Phase]] = {
    Phase.OWNER: {
        Cause.OWNER_LEAVES: Phase.UNCLAIMED,
        Cause.NOTICE: Phase.MATCHED,
        Cause.CLAIM: Phase.IDLE,
        Cause.DRAIN: Phase.DRAINING,
    },
    Phase.UNCLAIMED: {
        Cause.OWNER_RETURNS: Phase.OWNER,
        Cause.NOTICE: Phase.MATCHED,
        Cause.CLAIM: Phase.IDLE,
        Cause.DRAIN: Phase.DRAINING,
    },
    Phase.MATCHED: {Cause.MATCH_TIMEOUT: Phase.OWNER, Cause.CLAIM: Phase.IDLE},
    Phase.IDLE: {
        Cause.START: Phase.BUSY,
        Cause.WORKLIFE: Phase.VACATING,
        Cause.PREEMPT: Phase.VACATING,
        Cause.RELEASE: Phase.KILLING,
        Cause.KILL: Phase.KILLING,
    },
    Phase.BUSY: {
        Cause.END: Phase.IDLE,
        Cause.SUSPEND: Phase.SUSPENDED,
        Cause.PREEMPT: Phase.RETIRING,
        Cause.KILL: Phase.KILLING,
    },
    Phase.SUSPENDED: {Cause.CONTINUE: Phase.BUSY, Cause.PREEMPT: Phase.RETIRING},
    Phase.RETIRING: {
        Cause.REPRIEVE: Phase.BUSY,
        Cause.END: Phase.VACATING,
        Cause.RETIRED: Phase.VACATING,
        Cause.KILL: Phase.KILLING,
    },
    Phase.VACATING: {
        Cause.KILL: Phase.KILLING,
        Cause.HAND_OVER: Phase.IDLE,
        Cause.VACATED: Phase.OWNER,
    },
    Phase.KILLING: {Cause.HAND_OVER: Phase.IDLE, Cause.VACATED: Phase.OWNER},
    Phase.DRAINING: {Cause.DRAINED: Phase.DRAINED, Cause.RESUME: Phase.OWNER},
    Phase.DRAINED: {Cause.RESUME: Phase.OWNER},
}

PREEMPTING = frozenset({Phase.VACATING, Phase.KILLING})


class ImpossibleError(Exception):
    """An event cannot happen in the present state. The message says why."""


def follow(phase: Phase, *causes: Cause) -> tuple[Phase, ...]:
    """The phases that a slot passes through, one for each cause."""
    path = []
    for cause in causes:
        if cause not in TRANSITIONS[phase]:
            raise ImpossibleError(f"{phase} has no transition for `{cause}`")
        phase = TRANSITIONS[phase][cause]
        path.append(phase)
    return tuple(path)


def causes_between(source: Phase, target: Phase) -> list[Cause]:
    return [cause for cause, phase in TRANSITIONS[source].items() if phase is target]
