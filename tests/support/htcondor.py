"""Small HTCondor pools, and the recorded ones."""

import json
from contextlib import contextmanager
from unittest import mock

from clusterctl.formats.htcondor import formulas
from clusterctl.formats.loader import loads
from support.cli import DATA

CAPTURES = DATA / "htcondor"
BUSY = CAPTURES / "busy"
NOW = 1_800_000_000


def files(folder="busy", suffix="json"):
    """The `-f` flags for a capture."""
    names = [f"condor_status.{suffix}", f"condor_q.{suffix}", "condor_userprio.long"]
    paths = [CAPTURES / folder / name for name in names]
    return [f"--file={path}" for path in paths if path.exists()]


def captured(name, folder="busy"):
    return json.loads((CAPTURES / folder / f"{name}.json").read_text())


def expr(source):
    return f"/Expr({source})/"


def slot(machine, number=1, **attributes):
    """A free static slot of 4 cpus and 8 GiB."""
    return {
        "MyType": "Machine",
        "Name": f"slot{number}@{machine}",
        "Machine": machine,
        "SlotType": "Static",
        "State": "Unclaimed",
        "Activity": "Idle",
        "Cpus": 4,
        "Memory": 8192,
        "MyCurrentTime": NOW,
        **attributes,
    }


def running(number, **attributes):
    """What a slot's ad gains when it runs a job."""
    return {
        "State": "Claimed",
        "Activity": "Busy",
        "GlobalJobId": f"schedd#{number}.0#1",
        "JobStart": NOW - 100,
        **attributes,
    }


def job(number, **attributes):
    """An idle job of 1 cpu and 1 GiB."""
    return {
        "MyType": "Job",
        "ClusterId": number,
        "ProcId": 0,
        "GlobalJobId": f"schedd#{number}.0#1",
        "JobStatus": 1,
        "RequestCpus": 1,
        "RequestMemory": 1024,
        **attributes,
    }


def pool(*ads):
    return loads(json.dumps(ads))


@contextmanager
def without_library():
    formulas.compute.cache_clear()
    with mock.patch.object(formulas, "library", lambda: None):
        yield
    formulas.compute.cache_clear()
