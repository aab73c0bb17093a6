"""Running the command line inside the test process."""

import inspect
import json
from pathlib import Path
from typing import NamedTuple

from click.testing import CliRunner

from clusterctl_cli.main import cli

ROOT = Path(__file__).parents[2]
SAMPLES = ROOT / "sample-clusters"
DATA = ROOT / "tests" / "data"

# Click before 8.2 mixes the two streams unless told not to.
_APART = {"mix_stderr": False} if "mix_stderr" in inspect.signature(CliRunner).parameters else {}


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


def run(*arguments, stdin=None, env=None):
    """Run clusterctl at 80 columns. A crash fails the test."""
    result = CliRunner(**_APART).invoke(
        cli,
        [str(argument) for argument in arguments],
        input=stdin,
        env={"COLUMNS": "80", "CLUSTERCTL_FILE": None, "CLUSTERCTL_CONFIG": None, **(env or {})},
        prog_name="clusterctl",
        catch_exceptions=False,
    )
    assert result.exit_code != 70, result.stderr
    return Outcome(result.exit_code, result.stdout, result.stderr)


def ask(snapshot, *arguments):
    """The JSON result of a command on the text of a snapshot."""
    outcome = run(*arguments, "-f", "-", "-o", "json", stdin=snapshot)
    assert outcome.status != 2, outcome.err
    return outcome.json
