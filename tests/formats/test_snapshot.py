import codecs
import json
import random

import jsonschema
import pytest
import yaml

from clusterctl.formats.json_schema import json_schema
from clusterctl.formats.loader import load, loads
from clusterctl.formats.snapshot import write_snapshot
from clusterctl.model.budgets import Portion
from clusterctl.model.errors import InputError
from support.brute import text, tiny_cluster
from support.cli import DATA, run

EVERYTHING = (DATA / "snapshot" / "everything.yaml").read_text()
BASE = """\
agents:
  - {id: a, resources: {cpus: 4, mem: 1Gi}, labels: {zone: x, rack: r1}}
  - {id: b, resources: {cpus: 4}}
jobs:
  - {id: web, resources: {cpus: 1}, priority: 5}
budgets:
  - {id: web, jobs: [web], max_unavailable: 1}
claims:
  - {id: web.0, job: web, agent: a, started: 2026-03-01T10:00:00Z}
"""


@pytest.fixture(params=["libyaml", "pure"], autouse=True)
def parser(request, monkeypatch):
    if request.param == "pure":
        monkeypatch.delattr(yaml, "CSafeLoader")


def test_defaults():
    cluster = loads(BASE).cluster
    assert cluster.now == 1772359200 * 10**9
    assert cluster.agents["a"].machine == "a"
    assert cluster.agents["a"].resources == {"cpus": 4000, "mem": 2**30 * 1000}
    assert loads("agents:").cluster.now == 0


@pytest.mark.parametrize("name", ["no", "1.10", "010", "1e3", "null", "2026-01-01", "0x1F", "on"])
def test_text_stays_text(name):
    cluster = loads(f"agents: [{{id: {name}, labels: {{{name}: {name}}}}}]").cluster
    assert cluster.agents[name].labels == {name: name}
    assert yaml.safe_load(write_snapshot(cluster))["agents"] == [
        {"id": name, "labels": {name: name}}
    ]


def test_anchors_merge_keys_and_extensions():
    cluster = loads("""
x-small: &small {resources: {cpus: 2}, state: cordoned}
x-east: &east {labels: {zone: east}, state: down}
agents:
  - {<<: *small, id: a, x-owner: {team: [1, 2]}}
  - {id: b, state: up, <<: [*small, *east]}
  - {id: c, <<: [*east, *small]}
""").cluster
    assert [agent.state for agent in cluster.agents.values()] == ["cordoned", "up", "down"]
    assert cluster.agents["b"].labels == {"zone": "east"}
    assert cluster.agents["c"].resources == {"cpus": 2000}


AS_JSON = json.dumps(yaml.load(BASE, yaml.BaseLoader), indent="\t")
SAVED = {
    "crlf": BASE.replace("\n", "\r\n").encode(),
    "bom": codecs.BOM_UTF8 + BASE.encode(),
    "powershell": BASE.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 big-endian without a mark": BASE.encode("utf-16-be"),
    "empty sections": (BASE + "roles:\noffers: []\nmaintenance: ~\nnow:\n").encode(),
    "document markers": f"---\n{BASE}...\n---\n".encode(),
    "json with tabs": AS_JSON.encode(),
    "loose time": BASE.replace("T10:00:00Z", " 11:00 +01:00").encode(),
}


@pytest.mark.parametrize("form", SAVED)
def test_files_as_people_save_them(form, tmp_path):
    (tmp_path / "c.yaml").write_bytes(SAVED[form])
    assert load(tmp_path / "c.yaml").cluster == loads(BASE).cluster


def test_json_escapes_beyond_the_basic_plane():
    assert list(loads(json.dumps({"agents": [{"id": "🌲\\ud83c"}]})).cluster.agents) == [
        "🌲\\ud83c"
    ]


BOMB = "x-0: &0 [a, a]\n" + "".join(f"x-{n + 1}: &{n + 1} [*{n}, *{n}]\n" for n in range(40))


@pytest.mark.parametrize(
    ("source", "line", "words"),
    [
        ("", None, "empty"),
        ("# only a comment\n", None, "empty"),
        ("just words", 1, "neither a snapshot nor a dump"),
        ("jobs: []", None, "no `agents` list"),
        (BASE[:-2], 9, "cut off"),
        ('{"agents": [\n{"id": "a"', 2, "cut off"),
        ("agents:\n\t- {id: a}", 2, "not tabs"),
        ("agents: []\n\x01", 2, "not allowed"),
        ("agents: {a: 1}", 1, "must be a list"),
        ("agents: [a]", 1, "must be a mapping"),
        ("agents:\n- {id: a, lables: {}}", 2, "did you mean 'labels'"),
        ("agents: []\nclams: []", 2, "did you mean 'claims'"),
        ("agents:\n- {id: a, id: b}", 2, "given twice"),
        ("agents:\n- {id: a, labels: {z: 1, z: 2}}", 2, "given twice"),
        ("agents: []\nagents: []", 2, "given twice"),
        ("agents:\n- {id: a}\n- {id: a}", 3, "first on line 2"),
        ("agents:\n- {resources: {}}", 2, "`id` is missing"),
        ("agents:\n- {id: }", 2, "no value"),
        ("agents:\n- {id: a, state: cordond}", 2, "did you mean 'cordoned'"),
        ("agents:\n- {id: a, labels: {machine: b}}", 2, "reserved"),
        ("agents:\n- *gone", 2, "no anchor"),
        (BASE.replace("cpus: 1}", "cpus: -1}"), 5, "negative"),
        (BASE.replace("cpus: 1}", "cpus: .nan}"), 5, "not an amount"),
        (BASE.replace("cpus: 1}", "cpus: 1e999}"), 5, "not an amount"),
        (BASE.replace("1Gi", "1GB"), 2, "write 1Gi for powers of 1024 or 1G"),
        (BASE.replace("priority: 5", "pending: 99999999999"), 5, "above the limit"),
        (BASE.replace("agent: a,", "agent: aa,"), 9, "did you mean 'a'"),
        (BASE.replace("[web]", "[wbe]"), 7, "unknown job 'wbe'"),
        (BASE.replace("priority: 5", "affinity: [{jobs: [db]}]"), 5, "unknown job 'db'"),
        (BASE.replace("1}\nclaims", "1, min_available: 1}\nclaims"), 7, "either"),
        (BASE.replace("-03-01", "-02-30"), 9, "not a time"),
        ("version: 2\nagents: []", 1, "upgrade"),
        ("novelty: 1\nversion: 2\nagents: []", 2, "upgrade"),
        ("agents: []\nx-deep: " + "[" * 200 + "]" * 200, 2, "nested more than"),
        (BOMB + "agents: []", 16, "aliases expand"),
    ],
    ids=lambda value: value[-24:] if isinstance(value, str) else "",
)
def test_bad_input_names_the_place_and_the_cause(source, line, words):
    with pytest.raises(InputError) as raised:
        loads(source)
    assert words in f"{raised.value} {raised.value.hint}"
    assert raised.value.place.line == line


def test_an_overlay_changes_only_what_it_names():
    overlay = """
agents:
  - {id: a, state: down, resources: {cpus: 8}, labels: {zone: y}}
  - {id: c}
jobs: [{id: web, pending: 2}]
budgets: [{id: web, min_available: 50%}]
remove: {agents: [b]}
"""
    loaded = loads(BASE, overlay)
    a, web = loaded.cluster.agents["a"], loaded.cluster.jobs["web"]
    assert list(loaded.cluster.agents) == ["a", "c"]
    assert (a.state, a.labels) == ("down", {"zone": "y", "rack": "r1"})
    assert a.resources == {"cpus": 8000, "mem": 2**30 * 1000}
    assert (web.priority, web.pending) == (5, 2)
    assert loaded.cluster.budgets["web"][2:4] == (None, Portion(50, percent=True))
    assert str(loaded.places.find("agents", "a")) == "<text 2>:3"
    assert str(loaded.places.find("claims", "web.0")) == "<text 1>:9"


def test_an_over_committed_agent_loads_with_a_warning():
    (notice,) = loads(BASE.replace("cpus: 1}", "cpus: 4.5}")).notices
    assert "a (by 0.5 cpus)" in notice.message


def test_writing_then_reading_loses_nothing():
    texts = [EVERYTHING, *(text(tiny_cluster(random.Random(seed))) for seed in range(5))]
    for source in texts:
        cluster = loads(source).cluster
        assert loads(write_snapshot(cluster)).cluster == cluster


def test_any_name_and_amount_survives_writing():
    rng = random.Random(1)
    for _ in range(60):
        name = "".join(rng.choices("ab1 :#,[]{}&*!|>'\"%@`\\\t\n\x1b\x85\u2028é🌲-?~.", k=4))
        mem = f"{rng.randrange(10 ** rng.randrange(1, 16))}{rng.choice(['m', 'k', 'M', 'Ki'])}"
        source = {"agents": [{"id": name, "resources": {"mem": mem, name: mem}}]}
        cluster = loads(json.dumps(source)).cluster
        assert list(cluster.agents) == [name]
        assert loads(write_snapshot(cluster)).cluster == cluster


def test_the_json_schema_agrees_with_the_reader():
    validator = jsonschema.Draft202012Validator(json_schema())
    validator.validate(yaml.safe_load(write_snapshot(loads(EVERYTHING).cluster)))
    for wrong in ({"id": "a", "lables": {}}, {"id": "a", "state": "asleep"}, {"labels": {}}):
        assert not validator.is_valid({"agents": [wrong]})


def test_damaged_snapshots_give_a_result_or_exit_2():
    rng, statuses = random.Random(0), set()
    tokens = ["", "-1", "~", "*x", "&x ", "[", "}", ": ", "1e9", '"', "\n", "<<", "!!a ", "0", "? "]
    for _ in range(60):
        at = rng.randrange(len(EVERYTHING))
        damaged = EVERYTHING[:at] + rng.choice(tokens) + EVERYTHING[at + rng.randrange(4) :]
        statuses.add(run("status", "-f", "-", "-o", "json", stdin=damaged).status)
    assert statuses == {0, 2}


@pytest.mark.parametrize(
    ("job", "words"),
    [
        ("anti_affinity: {per: zoen}", "did you mean 'zone'"),
        ("resources: {cpus: 500M}", "in lower case"),
        ("resources: {mem: 8000000000}", "a bare number is MiB"),
        ("resources: {cpu: 1}", "was `cpus` meant"),
    ],
)
def test_likely_slips_get_a_warning(job, words):
    (notice,) = loads(BASE, f"jobs: [{{id: new, {job}}}]").notices
    assert words in notice.message
