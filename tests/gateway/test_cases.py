"""Whole conversations, from data files, through the command line."""

import json

import pytest
import yaml

from support.cli import DATA, run
from support.gateway import ONE_LEAF, allocation, application, brief, config, node, release

CALLS = {
    "nodes": ("UpdateNode", lambda entries: {"nodes": [node(**e) for e in entries]}),
    "submit": ("UpdateApplication", lambda entries: {"new": [application(**e) for e in entries]}),
    "ask": ("UpdateAllocation", lambda es: {"allocations": [allocation(**e) for e in es]}),
    "release": (
        "UpdateAllocation",
        lambda entries: {"releases": {"allocationsToRelease": [release(**e) for e in entries]}},
    ),
    "advance": ("Advance", lambda seconds: {"seconds": seconds}),
    "queues": ("RegisterResourceManager", lambda queues: {"config": config(queues)}),
}


def line_of(step):
    (verb,) = step.keys() & CALLS.keys()
    call, build = CALLS[verb]
    return json.dumps(
        {"call": call, "request": {"rmID": step.get("as", "rm"), **build(step[verb])}}
    )


@pytest.mark.parametrize("path", sorted((DATA / "gateway").glob("*.yaml")), ids=lambda p: p.stem)
def test_callbacks_come_in_the_stated_order(path):
    case = yaml.safe_load(path.read_text())
    opening = [
        {"queues": case.get("queues", ONE_LEAF)},
        {"nodes": case.get("nodes", [{"name": "n1"}, {"name": "n2"}])},
        {"submit": case.get("applications", [{"name": "a"}])},
    ]
    outcome = run("gateway", "--ack", stdin="\n".join(map(line_of, opening + case["steps"])))
    answers = [[]]
    for reply in map(json.loads, outcome.out.splitlines()):
        if "done" in reply:
            answers.append([])
        else:
            answers[-1].append("error" if "error" in reply else brief(reply["response"]))
    assert answers[len(opening) : -1] == [step["hear"] for step in case["steps"]]
    assert (outcome.status, outcome.err) == (0, "")
