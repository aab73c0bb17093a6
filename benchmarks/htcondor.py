"""Loading a large HTCondor pool, against a process that only runs `json.load` on the same files.

python -m benchmarks.htcondor [--slots 50000]
"""

import argparse
import json
import re
import sys
import tempfile
from pathlib import Path

from benchmarks.measure import CLUSTERCTL, measure

CAPTURE = Path(__file__).parents[1] / "tests" / "data" / "htcondor" / "busy"
JSON_LOAD = "import json, sys; ads = [json.load(open(name)) for name in sys.argv[1:]]"
SLOTS_IN_CAPTURE = 17


def repeat(name: str, copies: int, folder: Path) -> Path:
    """Copies of a captured file, each with machines and job ids of its own."""
    ads = (CAPTURE / name).read_text().strip().removeprefix("[").removesuffix("]")
    # Split at each machine name and cluster id, so that a copy is one join.
    parts = re.split(r'(node-[a-d]|(?<="ClusterId": )\d+|(?<="JobId": ")\d+|(?<=org#)\d+)', ads)
    with (folder / name).open("w") as file:
        for copy in range(copies):
            renamed = parts.copy()
            renamed[1::2] = [
                str(int(part) + 100 * copy) if part.isdigit() else f"{part}{copy}"
                for part in parts[1::2]
            ]
            file.write(("," if copy else "[") + "".join(renamed))
        file.write("]")
    return folder / name


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--slots", type=int, default=50_000)
    parser.add_argument("--repeat", type=int, default=3)
    options = parser.parse_args()
    copies = -(-options.slots // SLOTS_IN_CAPTURE)
    print("| Input | MB | Claims | json.load s | status s | Ratio | Peak MB |")
    print("|---|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        slots = repeat("condor_status.json", copies, Path(folder))
        queue = repeat("condor_q.json", copies, Path(folder))
        for title, files in (("slots", [slots]), ("slots and queue", [slots, queue])):
            floor = measure(sys.executable, "-c", JSON_LOAD, *files, repeat=options.repeat)
            flags = [f"--file={file}" for file in files]
            run = measure(*CLUSTERCTL, "status", "-o", "json", *flags, repeat=options.repeat)
            size = sum(file.stat().st_size for file in files) / 1e6
            print(
                f"| {copies * SLOTS_IN_CAPTURE:,} {title} | {size:.0f}"
                f" | {json.loads(run.output)['claims']:,} | {floor.seconds:.2f} | {run.seconds:.2f}"
                f" | {run.seconds / floor.seconds:.2f} | {run.megabytes:.0f} |"
            )


if __name__ == "__main__":
    main()
