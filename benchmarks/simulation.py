"""How fast `replay --explore` and `simulate` are: `python -m benchmarks.simulation`."""

import json
import tempfile
from pathlib import Path
from random import Random

from benchmarks.measure import CLUSTERCTL, Run, measure

LEAST_STATES_PER_SECOND = 50_000
MOST_SECONDS = 30
MOST_GROWTH = 1.5
"""In the cost of one event, from a tenth of the jobs and agents to all of them."""


def crowded_slot(schedds: int) -> dict:
    """One id that every schedd races for. Both fixes hold, so every state is visited."""
    events = [{"do": action} for action in ("advertise", *["fetch", "exit"] * 3)]
    for number in range(schedds):
        events += [{"do": do, "schedd": f"s{number}"} for do in ("match", "request-claim")]
    return {"agents": [{"id": "slot1"}], "events": [{"at": 0, **event} for event in events]}


def busy_pool(agents: int, instances: int, jobs: int) -> dict:
    """Twenty users' work arrives at random over an hour, a little faster than it can be done."""
    random, each = Random(1), instances // jobs
    arrivals = [
        {"at": random.randrange(3600 // each), "do": "submit", "job": f"j{n}", "instances": each}
        | ({"every": 3600 / each, "random": True} if each > 1 else {})
        for n in range(jobs)
    ]
    failures = [
        {"at": random.randrange(3600), "do": "fail", "agent": f"a{n}", "duration": 300}
        for n in range(0, agents, 20)
    ]
    return {
        "agents": [{"id": f"a{n}", "resources": {"cpus": 8, "mem": 32768}} for n in range(agents)],
        "frameworks": [{"id": f"u{n}"} for n in range(20)],
        "jobs": [
            {
                "id": f"j{n}",
                "framework": f"u{n % 20}",
                "resources": {
                    "cpus": random.choice([1, 1, 2, 4]),
                    "mem": random.choice([2048, 4096]),
                },
                "runtime": random.randint(20, 300),
            }
            for n in range(jobs)
        ],
        "events": sorted(arrivals + failures, key=lambda event: event["at"]),
    }


def ask(snapshot: dict, *arguments: object) -> tuple[Run, dict]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "snapshot.json")
        path.write_text(json.dumps(snapshot))
        run = measure(*CLUSTERCTL, *arguments, "-f", path, "-o", "json")
    assert run.status == 0, f"{arguments} exited with {run.status}"
    return run, json.loads(run.output)


def exploring() -> bool:
    flags = ("--explore", "--claim-policy", "restore", "--effort", 10**8)
    run, result = ask(crowded_slot(8), "replay", *flags)
    rate = result["states"] / run.seconds
    print(f"explore: {result['states']:,} states in {run.seconds:.1f} s, {rate:,.0f} a second")
    return rate >= LEAST_STATES_PER_SECOND


def simulating(title: str, jobs: int, *flags: object) -> bool:
    costs = []
    for part in (10, 1):
        agents, instances = 1000 // part, 100_000 // part
        run, result = ask(busy_pool(agents, instances, jobs // part), "simulate", *flags)
        counters = result["counters"]
        assert counters["finished"] == instances
        costs.append(run.seconds / counters["events"])
        print(
            f"simulate, {title}: {instances:,} instances on {agents:,} agents in"
            f" {run.seconds:.1f} s and {run.megabytes:.0f} MB;"
            f" {counters['events']:,} events at {costs[-1] * 1e6:.0f} us"
        )
    return run.seconds <= MOST_SECONDS and costs[1] <= MOST_GROWTH * costs[0]


def main() -> None:
    met = [
        exploring(),
        simulating("claims reused", 200),
        simulating("one job a claim", 200, "--claim-worklife", 0),
        simulating("every job different", 100_000),
    ]
    raise SystemExit(0 if all(met) else "a target was missed")


if __name__ == "__main__":
    main()
