"""Hard drains, beside an exact solver and a greedy rule.

    python -m benchmarks.drain [--seeds 20] [--trace SNAPSHOT]

Times are those of the search alone, without reading. Every plan goes to the referee.
"""

import argparse
import json
import time
from pathlib import Path

from benchmarks import clusters, referee, solver
from benchmarks.measure import CLUSTERCTL, measure
from clusterctl.formats.loader import loads
from clusterctl.model.budgets import Portion
from clusterctl.model.plans import DrainPolicy
from clusterctl.model.selectors import Selector
from clusterctl.planners.drain.planner import plan_drain
from clusterctl_cli.views.drain import document


def timed(function, *arguments):
    start = time.process_time()
    return function(*arguments), time.process_time() - start


def plan(snapshot, selector, policy):
    cluster = loads(clusters.to_yaml(snapshot)).cluster
    machines = cluster.select_machines(selector=Selector.parse(selector))
    result, seconds = timed(plan_drain, cluster, machines, policy)
    if result.verdict == "ok":
        referee.check_drain(snapshot, document(cluster, result), set(machines))
    return result, seconds


def one_wave(shape, agents, seeds, with_solver):
    answers = {"clusterctl": [], "best-fit-decreasing": [], "CP-SAT": []}
    for seed in range(1, seeds + 1):
        snapshot = clusters.SHAPES[shape](agents, seed)
        result, seconds = plan(snapshot, "drain=yes", DrainPolicy())
        answers["clusterctl"].append(({"ok": True, "fail": False}.get(result.verdict), seconds))
        found, seconds = timed(solver.best_fit_decreasing, snapshot)
        answers["best-fit-decreasing"].append((found or None, seconds))
        if seed <= with_solver:
            answers["CP-SAT"].append(timed(solver.cp_sat, snapshot))
    for name, runs in answers.items():
        found = [answer for answer, _ in runs]
        times = [seconds for _, seconds in runs] or [0]
        print(
            f"{shape:<8}{agents:>7}  {name:<20}{found.count(True):>6}{found.count(False):>7}"
            f"{found.count(None):>10}{sum(times) / len(times):>9.3f}{max(times):>9.3f}"
        )


def rolls(agents, seeds):
    policy, fewest, slowest = DrainPolicy(rolling=True, max_down=Portion(100, True)), 0, 0
    for seed in range(1, seeds + 1):
        snapshot = clusters.rolling(agents, seed)
        result, seconds = plan(snapshot, "machine", policy)
        fewest += bool(result.plan) and len(result.plan.waves) == snapshot["fewest_waves"]
        slowest = max(slowest, seconds)
    print(f"rolling {agents:>7}  the fewest waves in {fewest} of {seeds}; at most {slowest:.2f} s")


def trace(path):
    run = measure(*CLUSTERCTL, "drain", "--all", "--rolling", "-f", path, "-o", "json")
    result = json.loads(run.output)
    print(
        f"{path.name}: {result['verdict']}, {len(result['waves'])} waves"
        f" (bound {result['lower_bound']}), {run.seconds:.1f} s"
    )


def report(seeds, solver_seeds):
    print("shape    agents  method               plans proofs undecided   mean s   most s")
    for shape, agents in (("puzzle", 8), ("tight", 24), ("tight", 64), ("tight", 200)):
        one_wave(shape, agents, seeds, solver_seeds)
    for agents in (20, 64, 200):
        rolls(agents, seeds)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--solver-seeds", type=int, default=20, help="how many CP-SAT gets")
    parser.add_argument("--trace", type=Path, help="a snapshot to roll")
    args = parser.parse_args()
    report(args.seeds, args.solver_seeds)
    if args.trace:
        trace(args.trace)
