"""`clusterctl gateway`: the pipe, bad lines, and files."""

import copy
import json
import random
import subprocess
import sys

import pytest
import yaml

from clusterctl.formats.loader import load
from clusterctl.gateway import session
from support.cli import SAMPLES, run
from support.gateway import M, allocation, application, brief, config, node, release

SAMPLE = (SAMPLES / "gateway-preemption.jsonl").read_text()


def line(call, **request):
    return json.dumps({"call": call, "request": {"rmID": "rm", **request}}) + "\n"


def replies(outcome):
    assert outcome.status == 0
    return [json.loads(text) for text in outcome.out.splitlines()]


def heard(*lines, options=()):
    return [brief(r["response"]) for r in replies(run("gateway", *options, stdin="".join(lines)))]


def test_the_sample_ends_in_a_snapshot_that_other_commands_read(tmp_path):
    path = tmp_path / "end.yaml"
    assert heard(SAMPLE, options=["--write", path, "--dry-run"])[-1] == "new k3@n2"
    assert not path.exists()
    heard(SAMPLE, options=["--write", path])
    assert run("status", "-f", path, "-o", "json").json["used"] == {"cpus": 10}
    assert run("drain", "n1", "-f", path).status == 0


def test_each_line_is_answered_before_the_next_is_sent():
    command = [sys.executable, "-m", "clusterctl_cli", "gateway"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        for text in (line("RegisterResourceManager"), line("UpdateNode", nodes=[node("n1")])):
            process.stdin.write(text.encode())
        process.stdin.flush()
        assert brief(json.loads(process.stdout.readline())["response"]) == "accepted n1"
    assert process.returncode == 0


@pytest.mark.parametrize(
    ("bad", "words"),
    [
        (b"{oops", "not JSON"),
        (b"\xff\xfe{}", "UTF-8"),
        (b'{"call": "\\ud800"}', "UTF-8"),
        (b"[" * 3000, "JSON"),
        (b" " * 9000 + b"{}", "over the limit"),
        (b"[]", "a line is an object"),
        (b'{"call": "UpdateNode"}', "`request` must be"),
        (line("UpdateNodes"), "did you mean 'UpdateNode'"),
        (line("UpdateNode", rmID="other"), "not registered"),
        (line("RegisterResourceManager", rmID=""), "no `rmID`"),
        (line("RegisterResourceManager", config="{"), "broken YAML"),
        (
            line("UpdateNode", nodes=[node("n1"), node("n2", action="DECOMMISSION")]),
            "'DECOMISSION'",
        ),
        (line("UpdateNode", nodes=[node("n1"), node("n2", {"vcore": 1.5})]), "whole numbers"),
        (line("UpdateAllocation", asks=[{"maxAllocations": 10**6}]), "100,000"),
        (line("UpdateAllocation", allocations=[{"priority": 2**31}]), "32 bits"),
        (line("Advance", seconds=-1), "negative"),
        (line("Advance", seconds=10**10), "2262"),
        (line("Advance"), "needs `seconds`"),
    ],
    ids=lambda value: value if len(value) < 30 and isinstance(value, str) else "",
)
def test_a_bad_line_gets_one_error_and_changes_nothing(bad, words, monkeypatch):
    monkeypatch.setattr(session, "MAX_LINE_BYTES", 4000)
    bad = bad + b"\n" if isinstance(bad, bytes) else bad.encode()
    first, last = line("RegisterResourceManager") + "\n", line("UpdateNode", nodes=[node("n1")])
    error, answer = replies(run("gateway", stdin=first.encode() + bad + last.encode()))
    assert error == {"error": error["error"], "line": 3} and words in error["error"]
    assert brief(answer["response"]) == "accepted n1"


def test_any_value_anywhere_gives_callbacks_or_an_error(tmp_path):
    def slots(value):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield value, key
            if isinstance(item, dict | list):
                yield from slots(item)

    rng, calls, mutants = random.Random(1), list(map(json.loads, SAMPLE.splitlines())), []
    for _ in range(100):
        mutants += copy.deepcopy(calls)
        holder, key = rng.choice([slot for call in mutants[-len(calls) :] for slot in slots(call)])
        holder[key] = rng.choice([None, "", "x", -1, 1e400, 2**63, True, [], [[]], {}, {"a": 1}])
    outcome = run("gateway", "--write", tmp_path / "end", stdin="\n".join(map(json.dumps, mutants)))
    assert {next(iter(reply)) for reply in replies(outcome)} == {"callback", "error"}
    assert load(tmp_path / "end").cluster.scheduler == "yunikorn"


def test_windows_line_ends_and_a_byte_order_mark_change_nothing():
    assert heard("\ufeff", SAMPLE.replace("\n", "\r\n")) == heard(SAMPLE)


def test_what_is_not_acted_on_is_warned_of_once():
    misspelt = line("UpdateNode", nodes=[{"nodeId": "n1", "action": "CREATE"}])
    register = line("RegisterResourceManager", extraConfig={"log.level": "INFO"})
    warnings = run("gateway", stdin=register + misspelt * 2).err.splitlines()
    assert len(warnings) == 2
    assert "log.level" in warnings[0] and "did you mean 'nodeID'" in warnings[1]


def test_callbacks_name_their_manager_once_there_are_two():
    calls = [line("RegisterResourceManager", rmID=name) for name in ("rm", "other")]
    (reply,) = replies(run("gateway", stdin="".join(calls) + line("UpdateNode", nodes=[node("n")])))
    assert reply["rmID"] == "rm"


def test_the_first_manager_takes_over_a_dump():
    confirm = {"allocationsToRelease": [release("etl/etl-1", "etl", "PREEMPTED_BY_SCHEDULER")]}
    lines = line("RegisterResourceManager"), line("UpdateAllocation", releases=confirm)
    assert heard(*lines, options=["-f", SAMPLES / "yunikorn-dump.json"]) == [
        "released etl/etl-1 PREEMPTED_BY_SCHEDULER",
        "new shop.0@ash",
    ]


def test_a_snapshot_keeps_its_rules_and_takes_the_queues_of_a_file(tmp_path):
    (tmp_path / "queues.yaml").write_text(config())
    files = ["-f", SAMPLES / "small.yaml", "-f", tmp_path / "queues.yaml"]
    lines = [
        line("RegisterResourceManager"),
        line("UpdateApplication", new=[application("a"), application("b", "root.other")]),
        line("UpdateAllocation", allocations=[allocation("k1")]),
        line("UpdateNode", nodes=[{"nodeID": "ash", "action": "DECOMISSION"}]),
    ]
    answers = heard(*lines, options=[*files, "--write", tmp_path / "end.yaml"])
    assert (answers[0], answers[3]) == ("accepted a; rejected b", "new k1@cedar")
    start, end = load(SAMPLES / "small.yaml").cluster, load(tmp_path / "end.yaml").cluster
    assert (end.budgets, end.jobs["db"]) == (start.budgets, start.jobs["db"])
    assert end.claims.keys() == {"k1", "web.2", "db.1", "logs.birch", "logs.cedar"}


def test_lines_are_the_same_wherever_the_reads_fall(monkeypatch):
    text = SAMPLE + "\n" + "x" * 5000 + "\n" + line("UpdateNode", nodes=[node("n9")]).strip()
    monkeypatch.setattr(session, "MAX_LINE_BYTES", 4000)
    whole = run("gateway", "--ack", "-o", "json", stdin=text)
    assert [reply["line"] for reply in replies(whole) if "error" in reply] == [9]
    assert replies(whole)[-1] == {"done": 10}
    for size in (1, 7, 4001):
        monkeypatch.setattr(session, "_CHUNK_BYTES", size)
        assert run("gateway", "--ack", stdin=text) == whole


def two_partitions(path, homes):
    """A snapshot in which each of these partitions has its own n1, `a` and k1."""
    (partition,) = yaml.safe_load(config())["partitions"]
    text = json.dumps({"partitions": [{**partition, "name": name} for name in ("default", "gpu")]})
    lines = [line("RegisterResourceManager", config=text)]
    for name in homes:
        lines += [
            line("UpdateNode", nodes=[node("n1", attributes={"si/node-partition": name})]),
            line("UpdateApplication", new=[application("a", partitionName=name)]),
            line("UpdateAllocation", allocations=[allocation("k1", partitionName=name)]),
        ]
    heard(*lines, options=["--write", path])
    return path


@pytest.mark.parametrize("homes", [["default", "gpu"], ["gpu"]])
def test_a_snapshot_of_several_partitions_keeps_them_apart(tmp_path, homes):
    start, end = two_partitions(tmp_path / "start.yaml", homes), tmp_path / "end.yaml"
    heard(line("RegisterResourceManager"), options=["-f", start, "--write", end])
    assert load(end).cluster == load(start).cluster

    large = {"memory": 90 * M}
    asks = [allocation(key, large, partitionName="gpu") for key in ("k2", "k3")]
    lines = line("RegisterResourceManager"), line("UpdateAllocation", allocations=asks)
    assert heard(*lines, options=["-f", start]) == ["new k2@n1"]


def test_partitions_that_cannot_be_kept_apart_are_warned_of(tmp_path):
    start = two_partitions(tmp_path / "start.yaml", ["default", "gpu"])
    (tmp_path / "more.yaml").write_text("jobs: [{id: anywhere}]")
    files = "-f", start, "-f", tmp_path / "more.yaml"
    outcome = run("gateway", *files, stdin=line("RegisterResourceManager"))
    assert "default and gpu all go to the partition default" in outcome.err


def test_only_a_file_that_is_named_is_read():
    assert run("gateway", stdin="", env={"CLUSTERCTL_FILE": "missing.yaml"}) == (0, "", "")
    assert run("gateway", "-f", "-", stdin="").status == 2
