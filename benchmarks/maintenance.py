"""What time, inverse offers and saved plans cost on a fleet, as ratios to the floor.

python -m benchmarks.maintenance [AGENTS]
"""

import sys
import tempfile
from pathlib import Path

from benchmarks.measure import CLUSTERCTL, FLOOR, cluster_file, measure


def main(agents: int = 5000) -> None:
    with tempfile.TemporaryDirectory() as name:
        fleet, plan = cluster_file(Path(name), "fleet", agents), Path(name, "plan.toml")
        commands = {
            "drain --all --rolling --save-plan": [
                "drain",
                "--all",
                "--rolling",
                "--save-plan",
                plan,
            ],
            "apply": ["apply", plan],
            "apply --wave 1": ["apply", plan, "--wave", 1],
            "drain -l rack=r0 --emit mesos": ["drain", "-l", "rack=r0", "--emit", "mesos"],
            "maintenance schedule, every machine": ["maintenance", "schedule", "-l", "rack"],
        }
        floor = measure(*FLOOR, fleet, repeat=3).seconds
        print(f"{agents:,} agents; the floor takes {floor:.2f} s")
        for title, words in commands.items():
            run = measure(*CLUSTERCTL, *words, "-f", fleet)
            if run.status:
                sys.exit(f"{title}: exit status {run.status}")
            print(f"{title:38}{run.seconds / floor:6.1f} x floor{run.megabytes:6.0f} MB")
        print(f"The plan has {plan.stat().st_size / 1e6:.1f} MB.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
