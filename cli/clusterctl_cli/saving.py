"""Saved plans on the command line."""

from clusterctl.formats.plan import read_plan, saved, sources_of, write_plan
from clusterctl.model.errors import InputError
from clusterctl.model.plans import DrainPlan
from clusterctl.model.saved import SavedPlan
from clusterctl.model.slots import PreemptPlan
from clusterctl_cli.invocation import Invocation


def record_of(run: Invocation, plan: DrainPlan | PreemptPlan) -> SavedPlan:
    """The plan, with the files that this run has read."""
    return saved(plan, sources_of(run.sources))


def save_plan(run: Invocation, path: str | None, plan: DrainPlan | PreemptPlan) -> None:
    """Carry out `--save-plan`. Call it only on `ok`, and before showing the result."""
    run.save(path, "the plan", lambda: write_plan(record_of(run, plan)))


def load_plan(run: Invocation, path: str) -> SavedPlan:
    if path == "-" and "-" in run.paths:
        raise InputError("stdin can be read only once")
    run.progress("reading the plan", 0, 0)
    try:
        document = run.read(path)
    except InputError as error:
        # The reader's advice for a missing file is about snapshots.
        if "-f FILE" not in (error.hint or ""):
            raise
        raise InputError(error.cause, error.place, "make a plan with --save-plan") from None
    return read_plan(document.text, document.file)
