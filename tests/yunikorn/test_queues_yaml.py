import json
import random

import pytest
import yaml

from clusterctl.formats.documents import Document
from clusterctl.formats.loader import load, loads
from clusterctl.formats.yunikorn import holds_queues
from clusterctl.formats.yunikorn.config import review
from clusterctl.model.clock import SECOND
from clusterctl.model.errors import InputError
from clusterctl.model.resources import GIB
from support.cli import DATA, SAMPLES, ask, run
from support.gateway import config

INVALID = yaml.safe_load((DATA / "yunikorn" / "invalid-queues.yaml").read_text())
SAMPLE = SAMPLES / "yunikorn-queues.yaml"
BROKEN = SAMPLES / "yunikorn-queues-broken.yaml"


def reviewed(text):
    return review(Document("queues.yaml", text))


def roles(*queues, **more):
    return loads(config(list(queues), **more)).cluster.roles


@pytest.mark.parametrize("case", INVALID, ids=lambda case: case["says"])
def test_each_rule_refuses_its_example(case):
    text = case.get("file") or config(case.get("queues", []), **case.get("partition", {}))
    (error,) = reviewed(text).errors
    assert error.rule == f"queue-{case['rule']}"
    assert case["says"] in error.message
    assert error.fix and error.place.line


def test_near_misses_are_accepted():
    children = [
        {"name": "b", "maxapplications": 2, "resources": {"max": {"vcore": 4, "gpu": 9}}},
        {"name": "c", "maxapplications": 1, "resources": {"guaranteed": {"vcore": "4000m"}}},
    ]
    parent = {"name": "A_:#/@-", "maxapplications": 2, "queues": children, "submitacl": " ops"}
    parent["resources"] = {"guaranteed": {"vcore": 4}, "max": {"vcore": 4, "memory": "7Ei"}}
    parent["limits"] = [{"groups": ["ops", "*"], "maxapplications": 2}]
    rules = [{"name": "Fixed", "value": "new", "create": True, "filter": {"users": ["^ci-.*"]}}]
    assert reviewed(config([parent], placementrules=rules))[1:] == ((), ())


def test_all_errors_are_found_with_their_lines_in_a_config_map_too():
    text = BROKEN.read_text()
    assert [error.place.line for error in reviewed(text).errors] == [7, 10, 14, 18]
    indented = "".join(f"    {line}\n" for line in text.splitlines())
    wrapped = f"kind: ConfigMap\ndata:\n  queues.yaml: |\n{indented}"
    assert [error.place.line for error in reviewed(wrapped).errors] == [10, 13, 17, 21]
    quoted = json.dumps({"kind": "ConfigMap", "data": {"queues.yaml": text}}, indent=1)
    assert [error.place.line for error in reviewed(quoted).errors] == [4] * 4


def test_check_lists_every_error_and_other_commands_stop_at_the_first():
    checked = run("check", "-f", BROKEN, "-o", "json")
    assert (checked.status, len(checked.json["findings"])) == (1, 4)
    assert run("check", "-f", SAMPLE).status == 0
    stopped = run("status", "-f", BROKEN)
    assert stopped.status == 2
    assert "broken.yaml:7" in stopped.err and "3 more errors" in stopped.err


@pytest.mark.parametrize(
    ("text", "is_one"),
    [
        ("# queues\n---\n  checksum: x\n  partitions: []", True),
        ("{partitions: []}", True),
        ("kind: KafkaTopic\nspec:\n  partitions: 3", False),
        ("agents:\n- id: a\n  labels:\n    queues.yaml: x", False),
    ],
)
def test_it_is_recognised_by_its_top_level(text, is_one):
    assert holds_queues(Document("file", text)) is is_one


def test_queues_become_roles():
    found = load(SAMPLE).cluster.roles
    assert list(found) == ["tenants", "tenants/web", "tenants/batch"]
    assert found["tenants/batch"].guarantee == {"cpus": 2000, "mem": 4 * GIB}
    assert found["tenants/batch"].limit == {"cpus": 8000, "mem": 32 * GIB}
    assert [role.preemption for role in found.values()] == ["fence", "default", "default"]
    assert found["tenants/web"].preemption_delay == 10 * SECOND


def test_root_is_implied_zeros_are_unset_and_a_slash_makes_no_level():
    text = "partitions: [{queues: [{name: A/b, resources: {max: {vcore: 0, memory: 0}}}]}]"
    (role,) = loads(text).cluster.roles.values()
    assert (role.id, role.limit) == ("a.b", {})


def test_only_disabled_preemption_is_inherited_and_a_child_can_undo_it():
    children = [{"name": "b"}, {"name": "c", "properties": {"preemption.policy": "default"}}]
    properties = {"preemption.policy": "disabled", "priority.offset": "5"}
    found = roles({"name": "a", "properties": properties, "queues": children})
    assert [(role.preemption, role.priority_offset) for role in found.values()] == [
        ("default", 5),
        ("disabled", 0),
        ("default", 0),
    ]
    assert roles({"name": "a"}, preemption={"enabled": False})["a"].preemption == "disabled"


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("preemption.delay", "30", "its default applies"),
        ("priority.ofset", "1", "did you mean 'priority.offset'"),
        ("quota.preemption.delay", "1m", "not acted on"),
    ],
)
def test_a_property_with_no_effect_is_a_warning(name, value, words):
    loaded = loads(config([{"name": "a", "properties": {name: value}}]))
    assert [words in notice.message for notice in loaded.notices] == [True]
    assert loaded.cluster.roles["a"].preemption_delay is None


def test_laid_over_a_snapshot_the_max_binds_allocate(tmp_path):
    snapshot = "agents: [{id: m, resources: {cpus: 9}}]\nroles: [{id: a}]\n"
    snapshot += "jobs: [{id: j, role: a, resources: {cpus: 1}, pending: 9}]"
    (tmp_path / "s.yaml").write_text(snapshot)
    queues = config([{"name": "a", "resources": {"max": {"vcore": 4}}}])
    assert len(ask(queues, "allocate", "-f", tmp_path / "s.yaml")["placements"]) == 4


@pytest.mark.parametrize("path", [SAMPLE, BROKEN, SAMPLES / "yunikorn-dump.json"])
def test_a_mutated_file_loads_or_is_refused(path):
    rng, refused = random.Random(1), 0
    words = path.read_text().replace("\n", "\n ").split(" ")
    odd = [
        "null",
        "[]",
        "{}",
        "-1",
        '"",',
        "1e999,",
        "*x",
        "true,",
        "9" * 30 + ",",
        '"root..a",',
        "",
    ]
    for _ in range(100):
        mutant = list(words)
        mutant[rng.choice([n for n, word in enumerate(words) if word])] = rng.choice(odd)
        try:
            loads(" ".join(mutant).replace("\n ", "\n"))
        except InputError:
            refused += 1
    assert refused > 10
