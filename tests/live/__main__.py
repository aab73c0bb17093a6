"""Hold clusterctl's drains against a real Kubernetes control plane, on seeded random clusters."""

import argparse
import shutil
import signal
import sys
import tempfile
from collections import Counter
from pathlib import Path

from tests.live.control_plane import PROGRAMS, control_plane
from tests.live.scenario import Scenario
from tests.live.stage import Stage
from tests.live.trial import Trial


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.live", description=__doc__)
    parser.add_argument("--seeds", type=int, default=30, help="how many clusters to try")
    parser.add_argument("--first", type=int, default=1, help="the first seed")
    parser.add_argument("--keep", type=Path, help="the folder for dumps, scripts and logs")
    arguments = parser.parse_args()
    if missing := [name for name in (*PROGRAMS, "openssl") if not shutil.which(name)]:
        parser.error(f"not on PATH: {', '.join(missing)}; see docs/live-test.md")
    # Unwind as for Ctrl-C, so that the servers are stopped.
    signal.signal(signal.SIGTERM, signal.default_int_handler)

    folder = arguments.keep or Path(tempfile.mkdtemp(prefix="clusterctl-live-"))
    findings = []
    with control_plane() as plane:
        stage = Stage(plane)
        for seed in range(arguments.first, arguments.first + arguments.seeds):
            findings += _run(stage, seed, folder / f"seed-{seed}")
    _score(findings)
    print(f"Dumps, scripts and logs are in {folder}")
    return 1 if any(finding.faults for finding in findings) or not findings else 0


def _run(stage, seed, folder):
    folder.mkdir(parents=True, exist_ok=True)
    scenario = Scenario(seed)
    for finding in Trial(stage, scenario, folder).findings():
        label = f"seed {seed}{' (nearly full)' * scenario.nearly_full}"
        print(f"{label}: {finding.question}: {finding.outcome}", flush=True)
        for fault in finding.faults:
            print(f"  WRONG: {fault}", flush=True)
        yield finding
        if finding.faults:
            break
    stage.clear()


def _score(findings):
    print()
    tally = Counter((f.question, "WRONG" if f.faults else f.outcome) for f in findings)
    for (question, outcome), number in sorted(tally.items()):
        print(f"{number:4}  {question}: {outcome}")
    print(f"{sum(finding.evictions for finding in findings):4}  evictions by the scripts")


if __name__ == "__main__":
    sys.exit(main())
