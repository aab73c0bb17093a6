"""The result of `replay --explore`."""

from collections.abc import Sequence
from typing import Any

from clusterctl.model.words import counted
from clusterctl.simulation.explorer import Exploration
from clusterctl.simulation.replay import Replay
from clusterctl_cli.screen import Screen
from clusterctl_cli.views import replay


def document(
    result: Exploration, written: Replay, compared: Sequence[Exploration]
) -> dict[str, Any]:
    data = replay.document(written) | _summary(result)
    return data | ({"compared": list(map(_summary, compared))} if len(compared) > 1 else {})


def _summary(result: Exploration) -> dict[str, Any]:
    events = result.counterexample
    return {
        "verdict": result.verdict.value,
        "policy": result.policy.value,
        "states": result.states,
        "fault": result.fault and result.fault.value,
        "limit": result.limit,
        "counterexample": events and [replay.event_data(event) for event in events],
    }


def show(
    screen: Screen,
    result: Exploration,
    counterexample: Replay,
    compared: Sequence[Exploration],
    depth: int | None,
) -> None:
    seen = f"{counted(result.states, 'state')} seen"
    screen.verdict(result.verdict, f"under `{result.policy}`, {_finding(result, depth)} ({seen})")
    if len(compared) > 1:
        screen.blank()
        rows = [[e.policy, e.verdict, e.states, _finding(e, depth)] for e in compared]
        screen.table(["Policy", "Verdict", ">States", "Finding"], rows)
    if result.fault:
        screen.heading(f"The shortest counterexample under `{result.policy}`")
        replay.show_timeline(screen, counterexample)
    if result.limit:
        screen.note(f"Raise --{result.limit} to search further.")


def _finding(result: Exploration, depth: int | None) -> str:
    if result.fault:
        length = counted(len(result.counterexample or ()), "event")
        return f"{replay.FAULTS[result.fault]} in {length}"
    if result.limit == "depth":
        return f"no run of up to {counted(depth or 0, 'event')} has a fault; longer ones may"
    if result.limit:
        return "the search ran out of effort before it found a fault"
    return "no order loses a match, grants an id twice or over-commits an agent"
