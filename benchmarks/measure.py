"""Timing whole processes, so that a benchmark can give ratios from one run."""

import compileall
import os
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path
from typing import NamedTuple

from benchmarks import clusters

CLUSTERCTL = (sys.executable, "-m", "clusterctl_cli")
FLOOR = (sys.executable, str(Path(__file__).with_name("floor.py")))


class Run(NamedTuple):
    seconds: float
    """Processor time, user and system, which other work on the machine disturbs least."""
    megabytes: float
    status: int
    output: bytes


def measure(*command: object, repeat: int = 1, stdin: Path | None = None) -> Run:
    """The quickest of some runs of a command."""
    _compile_once()
    return min(_run([str(word) for word in command], stdin) for _ in range(repeat))


@cache
def _compile_once() -> None:
    """An installed copy has its bytecode, so a checkout should not be timed without."""
    for folder in ("core", "cli"):
        compileall.compile_dir(Path(__file__).parents[1] / folder, quiet=1)


def _run(command: list[str], stdin: Path | None) -> Run:
    with open(stdin or os.devnull, "rb") as source, tempfile.TemporaryFile() as output:
        process = subprocess.Popen(command, stdin=source, stdout=output, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        seconds = usage.ru_utime + usage.ru_stime
        return Run(seconds, usage.ru_maxrss / 1024, process.returncode, output.read())


def cluster_file(folder: Path, shape: str, agents: int, seed: int = 1) -> Path:
    """A seeded cluster on disk. Another process makes it, since a child inherits peak memory."""
    path = folder / f"{shape}-{agents}-{seed}.yaml"
    if not path.exists():
        arguments = [shape, "--agents", str(agents), "--seed", str(seed)]
        with path.open("wb") as file:
            subprocess.run([sys.executable, clusters.__file__, *arguments], stdout=file, check=True)
    return path
