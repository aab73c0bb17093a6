"""The result of `drain`."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from clusterctl.model.cluster import Cluster
from clusterctl.model.errors import Notice
from clusterctl.model.plans import Addition, DrainPlan, Move, Wave
from clusterctl.model.verdicts import Verdict
from clusterctl.model.words import counted, listed
from clusterctl.planners.drain.result import DrainResult
from clusterctl_cli.screen import MOST_ROWS, Screen, Styled
from clusterctl_cli.views.warnings import show_warnings

_ZONE_LABELS = ("topology.kubernetes.io/zone", "zone")
_PLACED_AGAIN = ("move", "wait")
_DESTINATIONS = {
    "wait": Styled("(waits for its machine)", "yellow"),
    "finish": Styled("(back to pending)", "yellow"),
    "yield": Styled("(yields; pending)", "yellow"),
    "lose": Styled("(lost)", "yellow"),
    "gone": Styled("(terminating)", "yellow"),
}
_ROBUST = {
    True: "It holds wherever a scheduler puts them (proved).",
    None: "Every scheduler order tried also works (not proved).",
    False: "It holds only if they go where it says.",
}
_MOST_OUTAGES = 3
_FEW_ROWS = 5


def document(cluster: Cluster, result: DrainResult) -> dict[str, Any]:
    """The cluster includes the machines that the plan adds."""
    plan, stranding = result.plan, result.stranding
    return {
        "kind": "drain",
        "verdict": result.verdict.value,
        "waves": [wave_document(wave) for wave in plan.waves] if plan else [],
        "lower_bound": result.lower_bound,
        "blockers": [blocker._asdict() for blocker in result.blockers],
        "blocked": list(result.blocked),
        "warnings": [notice._asdict() for notice in result.warnings],
        "robust": result.robust,
        "stranding": stranding and stranding._asdict() | {"after": [*map(_move, stranding.after)]},
        "added": [_addition(cluster, added) for added in plan.additions] if plan else [],
    }


def _move(move: Move) -> dict[str, Any]:
    return {"claim": move.claim, "from": move.source, "to": move.target}


def wave_document(wave: Wave) -> dict[str, Any]:
    """`steps` has the claims that run again; `ended` the others, with the step they follow."""
    steps: list[list[dict[str, Any]]] = []
    ended = []
    for step in wave.steps:
        ended += [
            {"claim": move.claim, "from": move.source, "fate": move.fate, "after_step": len(steps)}
            for move in step
            if move.fate not in _PLACED_AGAIN
        ]
        if moves := [_move(move) for move in step if move.fate in _PLACED_AGAIN]:
            steps.append(moves)
    return {"machines": list(wave.machines), "steps": steps, "ended": ended}


def _addition(cluster: Cluster, added: Addition) -> dict[str, Any]:
    labels = cluster.machines[added.like][0].labels
    return added._asdict() | {"zone": next((labels[k] for k in _ZONE_LABELS if k in labels), None)}


def show(screen: Screen, cluster: Cluster, result: DrainResult, summary: str | None = None) -> None:
    screen.verdict(result.verdict, summary or _summary(result))
    plan = result.plan
    if plan and any(move.target for move in result.moves()):
        screen.note(_ROBUST[result.robust])
    if result.blocked:
        what = "Skipped" if result.verdict is Verdict.OK else "In no wave"
        screen.line(f"{what}: {listed(result.blocked, 8)}")
    screen.blockers(result.blockers)
    if plan:
        _show_additions(screen, cluster, plan)
        waves = dict(enumerate(plan.waves, 1))
        if len(waves) > 1:
            show_waves(screen, waves)
        show_moves(screen, cluster, waves, MOST_ROWS if result.verdict is Verdict.OK else _FEW_ROWS)
    show_warnings(screen, _outages_merged(result.warnings))


def _outages_merged(warnings: Sequence[Notice]) -> Sequence[Notice]:
    outages = [notice for notice in warnings if notice.rule == "outage"]
    if len(outages) <= _MOST_OUTAGES:
        return warnings
    names = listed(notice.subject for notice in outages)
    merged = Notice("outage", names, f"{names} are down for a while: no healthy instance is spared")
    return [*(notice for notice in warnings if notice.rule != "outage"), merged]


def _summary(result: DrainResult) -> str:
    blocked = set(result.blocked)
    drained = [machine for machine in result.machines if machine not in blocked]
    if result.verdict is Verdict.FAIL:
        blockers = counted(len(result.blockers), "blocker")
        return f"{_named(result.machines)} cannot be drained: {blockers}"
    if result.plan is None:
        return f"there is neither a plan nor a proof against one for {_named(result.machines)}"
    if result.verdict is Verdict.UNDECIDED:
        return f"the plan for {_named(drained)} may not survive a scheduler's choices"
    waves = result.plan.waves
    fates = Counter(move.fate == "move" for move in result.moves())
    parts = {counted(fates[True], "move"): fates[True] or not fates[False]}
    parts[counted(fates[False], "claim") + " stopped"] = fates[False]
    moves = " and ".join(text for text, shown in parts.items() if shown)
    if result.plan.policy.rolling:
        fewest = "the fewest possible" if len(waves) == result.lower_bound else ""
        bound = fewest or f"proven minimum: {result.lower_bound:,}"
        return f"{_named(drained)} in {counted(len(waves), 'wave')} ({bound}), {moves}"
    steps = sum(len(wave.steps) for wave in waves)
    how = f"{moves} in {counted(steps, 'step')}" if steps else "nothing has to move"
    return f"{_named(drained)} can be drained: {how}"


def _named(machines: tuple[str, ...] | list[str]) -> str:
    names = listed(machines)
    return (
        names if 0 < len(machines) <= 2 and len(names) < 40 else counted(len(machines), "machine")
    )


def _show_additions(screen: Screen, cluster: Cluster, plan: DrainPlan) -> None:
    added = [_addition(cluster, addition) for addition in plan.additions]
    if kinds := Counter((each["like"], each["pool"], each["zone"]) for each in added):
        screen.heading("Add first")
        screen.table(
            [">Machines", "Like", "Pool", "Zone"], [[n, *kind] for kind, n in kinds.items()]
        )


def show_waves(screen: Screen, waves: Mapping[int, Wave]) -> None:
    rows = (
        [n, len(w.machines), len(w.steps), sum(map(len, w.steps)), listed(w.machines)]
        for n, w in waves.items()
    )
    screen.blank()
    screen.table([">Wave", ">Machines", ">Steps", ">Evictions", ""], rows, len(waves))


def show_moves(
    screen: Screen, cluster: Cluster, waves: Mapping[int, Wave], most: int = MOST_ROWS
) -> None:
    """The moves of the waves, by number. A long roll is left to `show_waves`."""
    count = sum(len(step) for wave in waves.values() for step in wave.steps)
    rolling = len(waves) > 1
    if not count or (rolling and count > most):
        return

    def place(name: str) -> str:
        """A machine's name says more than the id of its only agent."""
        machine = cluster.agents[name].machine if name in cluster.agents else name
        return machine if len(cluster.machines.get(machine, ())) == 1 else name

    def rows() -> Iterator[list[object]]:
        for wave_number, wave in waves.items():
            for number, step in enumerate(wave.steps, 1):
                for move in step:
                    target = place(move.target) if move.target else _DESTINATIONS[move.fate]
                    when = f"{wave_number}.{number}" if rolling else number
                    yield [when, move.claim, place(move.source), target]

    screen.blank()
    screen.table([">Step", "Claim", "From", "To"], rows(), count, most)
