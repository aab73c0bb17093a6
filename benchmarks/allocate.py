"""How quick `allocate` is on a fleet, and how well it packs a trace with GPUs.

python -m benchmarks.allocate [--agents 5000] [--trace SNAPSHOT]

The referee checks every plan. It knows only the plainer parts of the snapshot format.
"""

import argparse
import json
import tempfile
from pathlib import Path

import yaml

from benchmarks import referee
from benchmarks.measure import CLUSTERCTL, FLOOR, Run, cluster_file, measure

STRATEGIES = ("pack", "spread")


def allocate(path: Path, strategy: str, repeat: int = 1) -> Run:
    command = (*CLUSTERCTL, "allocate", "-f", path, "--strategy", strategy, "-o", "json")
    return measure(*command, repeat=repeat)


def read(path: Path) -> referee.Record:
    return yaml.load(path.read_bytes(), yaml.CSafeLoader)


def speed(path: Path, repeat: int) -> None:
    floor = measure(*FLOOR, path, repeat=repeat)
    runs = {strategy: allocate(path, strategy, repeat) for strategy in STRATEGIES}
    snapshot = read(path)
    print(f"{len(snapshot['agents']):,} agents; the floor is {floor.seconds:.2f} s")
    for strategy, run in runs.items():
        score = referee.check_allocate(snapshot, json.loads(run.output))
        print(
            f"  {strategy:10}{run.seconds / floor.seconds:5.1f} x floor{run.megabytes:6.0f} MB"
            f"  {score['placed']:,} placed, {score['waiting']:,} waiting"
        )


def first_fit(snapshot: referee.Record) -> referee.Record:
    """Each instance, in file order, on the first agent that takes it."""
    state, placements = referee.State(snapshot), []
    for name, job in state.jobs.items():
        for number in range(job.get("pending", 0)):
            agent = next((each for each in state.agents if not state.objection(name, each)), None)
            if agent is None:
                break
            placements.append({"job": name, "agent": agent, "claim": f"{name}.new{number}"})
            state.place(placements[-1]["claim"], name, agent)
    return {"placements": placements}


def packing(path: Path) -> None:
    snapshot = read(path)
    plans = {"first-fit": first_fit(snapshot)}
    plans |= {strategy: json.loads(allocate(path, strategy).output) for strategy in STRATEGIES}
    state = referee.State(snapshot)
    gpus = sum(agent["resources"].get("gpus", 0) for agent in snapshot["agents"])
    free = sum(room["gpus"] for room in state.free.values())
    print(f"{path.name}: {gpus:,} GPUs")
    for name, plan in plans.items():
        score = referee.check_allocate(snapshot, plan)
        idle = (free - sum(state.size[each["job"]]["gpus"] for each in plan["placements"])) / 1000
        use = f", {1 - idle / gpus:.1%} of GPUs in use, {idle:,.1f} idle" if gpus else ""
        print(f"  {name:10}{score['placed']:,} of {sum(score.values()):,} placed{use}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--agents", type=int, default=5000, help="of the fleet; 0 skips it")
    parser.add_argument("--trace", type=Path, help="a snapshot with pending work and GPUs")
    parser.add_argument("--repeat", type=int, default=3)
    arguments = parser.parse_args()
    if arguments.agents:
        with tempfile.TemporaryDirectory() as folder:
            speed(cluster_file(Path(folder), "fleet", arguments.agents), arguments.repeat)
    if arguments.trace:
        packing(arguments.trace)
