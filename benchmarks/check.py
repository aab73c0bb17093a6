"""How long `check` takes on the fleet, as a ratio to the floor.

python -m benchmarks.check [--agents 5000]
"""

import argparse
import json
import tempfile
from pathlib import Path

from benchmarks.measure import CLUSTERCTL, FLOOR, cluster_file, measure

QUESTIONS = ((), ("--survive", "1"), ("--survive", "1", "--by", "rack"), ("--survive", "2"))
ZONED_QUESTIONS = (("--survive", "1"), ("--survive", "2"), ("--survive", "1", "--by", "zone"))


def zoned_overlay(agents: int) -> str:
    """Three zones, and a job that fits only the first two machines, so that some losses fail."""
    lines = ["agents:"]
    lines += [f"  - {{id: m{n:05d}, labels: {{zone: z{n % 3}}}}}" for n in range(agents)]
    lines += ["jobs:", "  - {id: pinned, require: {machine: [m00000, m00001]}}"]
    lines += ["claims:", "  - {id: pinned.0, job: pinned, agent: m00000}"]
    return "\n".join(lines) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--agents", type=int, default=5000)
    agents = parser.parse_args().agents
    with tempfile.TemporaryDirectory() as folder:
        fleet, overlay = cluster_file(Path(folder), "fleet", agents), Path(folder, "zones.yaml")
        overlay.write_text(zoned_overlay(agents))
        floor = measure(*FLOOR, fleet, repeat=3).seconds
        print(f"floor: {floor:.2f} s")
        cases = [("fleet", ("-f", fleet), question) for question in QUESTIONS]
        cases += [("zoned", ("-f", fleet, "-f", overlay), each) for each in ZONED_QUESTIONS]
        for name, files, question in cases:
            run = measure(*CLUSTERCTL, "check", *files, *question, "-o", "json")
            print(
                f"{name} check {' '.join(question):22} {run.seconds:6.2f} s"
                f" {run.seconds / floor:5.1f} x floor {run.megabytes:5.0f} MB"
                f"  {json.loads(run.output)['verdict']}"
            )


if __name__ == "__main__":
    main()
