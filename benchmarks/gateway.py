"""Requests placed per second through the gateway's pipe, beside a process that only reads JSON.

python -m benchmarks.gateway [--requests 50000] [--nodes 2000]
"""

import argparse
import json
import random
import sys
import tempfile
from collections import Counter
from pathlib import Path

from benchmarks.measure import CLUSTERCTL, measure

QUEUES = 10
APPLICATIONS = 50
NODE = {"vcore": 32_000, "memory": 128 * 2**30}
ECHO = "import json, sys\nfor line in sys.stdin: print(json.dumps(json.loads(line)), flush=True)"


def line(call, **request):
    return json.dumps({"call": call, "request": {"rmID": "rm", **request}}) + "\n"


def resource(size):
    return {"resources": {name: {"value": str(amount)} for name, amount in size.items()}}


def opening(nodes):
    queues = [{"name": f"q{number}"} for number in range(QUEUES)]
    root = {"name": "root", "submitacl": "*", "queues": queues}
    config = json.dumps({"partitions": [{"name": "default", "queues": [root]}]})
    yield line("RegisterResourceManager", config=config)
    for number in range(nodes):
        node = {"nodeID": f"n{number}", "action": "CREATE", "schedulableResource": resource(NODE)}
        yield line("UpdateNode", nodes=[node])
    for number in range(APPLICATIONS):
        new = {"applicationID": f"a{number}", "queueName": f"root.q{number % QUEUES}"}
        yield line("UpdateApplication", new=[{**new, "ugi": {"user": "someone"}}])


def conversation(nodes, requests, batch, distinct):
    """About 80% of the cpus are asked for, at the default sizes of cluster and demand."""
    rng = random.Random(1)
    allocations = []
    for number in range(requests):
        size = {"vcore": rng.choice((500, 1000, 1500)), "memory": rng.choice((1, 2, 4)) * 2**30}
        size["memory"] += number * distinct
        allocations.append(
            {
                "allocationKey": f"k{number}",
                "applicationID": f"a{rng.randrange(APPLICATIONS)}",
                "resourcePerAlloc": resource(size),
            }
        )
    yield from opening(nodes)
    for start in range(0, requests, batch):
        yield line("UpdateAllocation", allocations=allocations[start : start + batch])


def placed(output):
    """How many were placed, having checked that no key came twice and no node is over-full."""
    used, keys = Counter(), set()
    for reply in map(json.loads, output.splitlines()):
        for entry in reply["response"].get("new", ()):
            assert entry["allocationKey"] not in keys
            keys.add(entry["allocationKey"])
            for name, amount in entry["resourcePerAlloc"]["resources"].items():
                used[entry["nodeID"], name] += int(amount["value"])
    assert all(amount <= NODE[name] for (_, name), amount in used.items())
    return len(keys)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=50_000)
    parser.add_argument("--nodes", type=int, default=2000)
    parser.add_argument("--repeat", type=int, default=1)
    options = parser.parse_args()
    shapes = {
        "one request a line": (1, False),
        "500 requests a line": (500, False),
        "500 a line, no two of a size": (500, True),
    }
    print(f"{'conversation':30}{'placed':>8}{'cpu s':>8}{'a second':>10}{'x echo':>8}{'MB':>6}")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "conversation.jsonl")
        for name, shape in shapes.items():
            path.write_text("".join(conversation(options.nodes, options.requests, *shape)))
            run = measure(*CLUSTERCTL, "gateway", stdin=path, repeat=options.repeat)
            echo = measure(sys.executable, "-c", ECHO, stdin=path, repeat=options.repeat)
            assert run.status == 0
            count = placed(run.output)
            print(
                f"{name:30}{count:8,}{run.seconds:8.2f}{count / run.seconds:10,.0f}"
                f"{run.seconds / echo.seconds:8.1f}{run.megabytes:6.0f}"
            )


if __name__ == "__main__":
    main()
