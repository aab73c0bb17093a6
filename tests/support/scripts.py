"""Running an emitted script with stand-ins for every program that it calls."""

import os
import subprocess
from typing import NamedTuple

from support.cli import DATA

TOOLS = ("kubectl", "clusterctl", "service", "condor_status", "condor_q", "condor_drain")


class Ran(NamedTuple):
    status: int
    err: str
    calls: list[list[str]]

    def to(self, *start):
        """The remaining arguments, less the request timeout, of each call that starts like this."""
        return [
            [word for word in call[len(start) :] if not word.startswith("--request-timeout=")]
            for call in self.calls
            if tuple(call[: len(start)]) == start
        ]


def run_script(folder, text, arguments=("service",), env=None, **readings):
    """Each of the `readings` lists what the successive looks at the cluster show."""
    tools = folder / "bin"
    tools.mkdir()
    for tool in TOOLS:
        (tools / tool).symlink_to(DATA / "maintenance" / "mock.sh")
    for name, texts in readings.items():
        for number, reading in enumerate(texts, 1):
            (folder / f"{name}.{number}").write_text(reading)
    (folder / "script.sh").write_text(text, encoding="utf-8")
    (folder / "calls").touch()
    environment = {"PATH": f"{tools}:{os.environ['PATH']}", "MOCK": folder, "POLL_SECONDS": "0.02"}
    done = subprocess.run(
        ["bash", "script.sh", *arguments],
        cwd=folder,
        env=environment | (env or {}),
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        timeout=60,
        check=False,
    )
    records = (folder / "calls").read_bytes().decode().split("\x1e")[:-1]
    return Ran(done.returncode, done.stderr, [record.split("\x1f")[:-1] for record in records])
