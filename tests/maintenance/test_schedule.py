"""The schedule and inverse offers, through the command line and the snapshots that it writes."""

import itertools

import pytest

from clusterctl.formats.loader import load, loads
from clusterctl.model.clock import SECOND
from clusterctl.model.errors import InputError
from clusterctl.model.maintenance import Unavailability, Window
from clusterctl.protocols import inverse_offers, maintenance
from support.cli import SAMPLES, run

CLUSTER = """
now: 2026-03-02T09:00:00Z
agents:
  - {id: a1, machine: m1, resources: {cpus: 8}, labels: {rack: r1}}
  - {id: a2, machine: m2, resources: {cpus: 8}, labels: {rack: r1}}
  - {id: a3, machine: m3, resources: {cpus: 8}}
frameworks: [{id: f}, {id: g, suppressed: true}]
jobs:
  - {id: task, framework: f, resources: {cpus: 2}}
  - {id: other, framework: g, resources: {cpus: 1}}
  - {id: daemon, on_drain: stay}
  - {id: bare, on_drain: lose}
claims:
  - {id: task.0, job: task, agent: a1}
  - {id: task.1, job: task, agent: a3}
  - {id: other.0, job: other, agent: a3}
  - {id: daemon.0, job: daemon, agent: a1}
  - {id: bare.0, job: bare, agent: a1}
"""


class Master:
    """A snapshot on disk that each command changes, with a clock."""

    def __init__(self, folder):
        self.file, self.clock = folder / "cluster.yaml", folder / "clock.yaml"
        self.file.write_text(CLUSTER)
        self.at(0)

    def at(self, second):
        self.clock.write_text(f"now: 2026-03-02T09:00:{second:02}Z")
        return self

    def run(self, *words):
        write = ["--write", self.file] if words else []
        return run("maintenance", *words, "-f", self.file, "-f", self.clock, "-o", "json", *write)

    def __call__(self, *words):
        outcome = self.run(*words)
        assert outcome.status == 0, outcome.err
        return outcome.json

    def refuses(self, *words):
        before = self.file.read_bytes()
        outcome = self.run(*words)
        assert (outcome.status, outcome.out, self.file.read_bytes()) == (2, "", before)
        return outcome.err


@pytest.fixture
def master(tmp_path):
    return Master(tmp_path)


def answers(result):
    return [(o["id"], o["framework"], o["agent"], o["answer"]) for o in result["inverse_offers"]]


def test_only_a_framework_that_holds_something_is_asked_and_only_once(master):
    result = master("schedule", "m1", "m2", "--start", "2026-03-03", "--duration", "1h")
    assert result["inverse_offers"] == [
        {
            "id": "o1",
            "framework": "f",
            "agent": "a1",
            "resources": {},
            "claims": [],
            "unavailability": {"start": "2026-03-03T00:00:00Z", "duration": 3600},
            "answer": None,
        }
    ]
    assert answers(master.at(59)()) == [("o1", "f", "a1", None)]


def test_it_is_asked_again_after_accepting_and_a_new_post_erases_the_answer(master):
    master("schedule", "m1", "m2", "--id", "w")
    assert answers(master("accept", "o1")) == [("o1", "f", "a1", "accept")]
    assert answers(master.at(4)()) == [("o1", "f", "a1", "accept")]
    assert answers(master.at(5)()) == [("o1", "f", "a1", "accept"), ("o2", "f", "a1", None)]
    result = master.at(20)("schedule", "m1", "m2", "--id", "w", "--start", "2026-03-02T09:00Z")
    assert answers(result) == [("o3", "f", "a1", None)]
    assert result["rescinded"] == ["o2"]


def test_the_latest_answer_wins_and_an_id_serves_once(master):
    master("schedule", "m1")
    master("accept", "o1", "--refuse", "0")
    assert "answered already" in master.refuses("decline", "o1")
    assert answers(master("decline", "o2")) == [("o2", "f", "a1", "decline")]
    assert "unknown inverse offer 'o1'" in master.refuses("accept", "o1")


def test_a_machine_that_is_down_stays_in_the_schedule_until_it_is_up(master):
    assert "twice" in master.refuses("schedule", "M1", "m1")
    assert master("schedule", "m1", "m2", "--id", "w")["draining"] == ["m1", "m2"]
    assert master("down", "m1")["down"] == ["m1"]
    assert "'m1' is down" in master.refuses("schedule", "m2", "--id", "w")
    result = master("schedule", "m1", "--id", "w")
    assert (result["draining"], result["down"]) == ([], ["m1"])
    result = master("up", "m1")
    assert (result["windows"], result["down"]) == ([], [])
    assert load(master.file).cluster.agents["a1"].state == "up"


_REACHED_BY = {"up": [], "draining": ["schedule"], "down": ["schedule", "down"]}
_ALLOWED = {
    ("up", "schedule"): "draining",
    ("draining", "cancel"): "up",
    ("draining", "down"): "down",
    ("down", "up"): "up",
}


@pytest.mark.parametrize(
    ("mode", "action"), list(itertools.product(_REACHED_BY, ["schedule", "cancel", "down", "up"]))
)
def test_every_transition(master, mode, action):
    for step in _REACHED_BY[mode]:
        master(step, "m1")
    if (mode, action) in _ALLOWED:
        master(action, "m1")
        assert maintenance.modes(load(master.file).cluster)["m1"] == _ALLOWED[mode, action]
    else:
        assert "'m1'" in master.refuses(action, "m1")


def test_going_down_kills_what_runs_and_requeues_what_would_come_back(master):
    master("schedule", "-l", "rack=r1")
    result = master("down", "m1")
    assert (result["killed"], result["inverse_offers"]) == (["task.0", "bare.0"], [])
    cluster = load(master.file).cluster
    assert {job.id: job.pending for job in cluster.jobs.values() if job.pending} == {"task": 1}
    assert [claim.id for claim in cluster.claims_on["a1"]] == ["daemon.0"]
    assert [agent.state for agent in cluster.agents.values()] == ["down", "up", "up"]


def test_suppression_does_not_stop_an_inverse_offer_and_an_offer_earns_one():
    cluster = loads(
        CLUSTER,
        """
        offers: [{id: o1, framework: f, agent: a2, resources: {cpus: 1}}]
        maintenance: [{id: w, machines: [m2, m3], unavailability: {start: 2026-03-03}}]
        """,
    ).cluster
    sent = inverse_offers.issue_due(cluster).inverse_offers
    assert {(o.framework, o.agent) for o in sent.values()} == {
        ("f", "a2"),
        ("f", "a3"),
        ("g", "a3"),
    }
    assert list(sent) == ["o2", "o3", "o4"]


def test_a_post_rescinds_offers_on_every_machine_but_not_requests_elsewhere():
    offer = "offers: [{id: o1, framework: f, agent: a2, resources: {cpus: 1}}]"
    when = Unavailability(0)
    cluster = inverse_offers.request(loads(CLUSTER, offer).cluster, "g", when, "a3")
    after = maintenance.post(cluster, [Window("w", ("m1",), when)])
    assert after.offers == {}
    assert [(o.framework, o.agent) for o in after.inverse_offers.values()] == [
        ("g", "a3"),
        ("f", "a1"),
    ]


def test_reviving_lifts_the_filter():
    cluster = maintenance.schedule(loads(CLUSTER).cluster, ["m1"], Unavailability(0))
    cluster = inverse_offers.answer(cluster, ["o1"], "decline", 3600 * SECOND)
    assert list(inverse_offers.issue_due(cluster).inverse_offers) == ["o1"]
    revived = inverse_offers.clear_filters(cluster, "f")
    assert list(inverse_offers.issue_due(revived).inverse_offers) == ["o1", "o2"]


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["--resources", "cpus=3"], (None, {"cpus": 3}, [])),
        (["--agent", "a1", "--resources", "cpus=500m"], ("a1", {"cpus": 0.5}, [])),
        (["--claim", "task.1"], (None, {}, ["task.1"])),
    ],
)
def test_a_request_for_part_of_the_resources(master, words, expected):
    master("request", "f", *words)
    (offer,) = master()["inverse_offers"]
    assert (offer["agent"], offer["resources"], offer["claims"]) == expected
    assert "only one may be outstanding" in master.refuses("request", "f", *words)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["schedule"], "name the machines"),
        (["schedule", "m11"], "did you mean 'm1'"),
        (["schedule", "a1"], "name its machine, 'm1'"),
        (["schedule", "m1", "m1"], "twice"),
        (["schedule", "m1", "--start", "tonight"], "is not a time"),
        (["schedule", "m1", "--duration", "-1h"], "negative"),
        (["schedule", "m1", "--id", ""], "empty"),
        (["request", "h"], "unknown framework"),
        (["request", "f", "--agent", "a2"], "f holds nothing on a2"),
        (["request", "f", "--resources", "cpus=5"], "1 cpus more than f holds"),
        (["request", "f", "--resources", "cpus=0"], "for nothing"),
        (["request", "f", "--claim", "other.0"], "not a claim of f"),
        (["request", "f", "--claim", "task.0", "--agent", "a3"], "not a claim of f on a3"),
        (["shedule", "m1"], "did you mean 'schedule'"),
    ],
)
def test_bad_requests_change_nothing(master, words, message):
    assert message in master.refuses(*words)


@pytest.mark.parametrize(
    ("windows", "message"),
    [
        (["machines: [m1]", "machines: [m2, m1]"], ":3: the machine 'm1' is in two windows"),
        (["machines: [M1, m1]"], ":2: the machine 'm1' is listed twice"),
        (["machines: []"], "it has no machines"),
        (["machines: [m1], down: [m2]"], "'m2' is not one of its `machines`"),
        (["machines: [m1], down: [m1]"], "has 'm1' down, but its agent is not"),
    ],
)
def test_a_snapshot_with_a_bad_schedule_does_not_load(windows, message):
    lines = [
        f"- {{id: w{n}, {window}, unavailability: {{start: 2026-03-03}}}}"
        for n, window in enumerate(windows)
    ]
    with pytest.raises(InputError, match=message):
        loads(CLUSTER, "\n".join(["maintenance:", *lines]))


def test_a_window_for_a_machine_without_agents_loads_with_a_warning():
    window = "maintenance: [{id: w, machines: [m11], unavailability: {start: 2026-03-03}}]"
    (notice,) = loads(CLUSTER, window).notices
    assert "did you mean 'm1'" in notice.message


def test_without_write_the_result_is_shown_and_said_to_be_unsaved():
    outcome = run("maintenance", "-f", SAMPLES / "maintenance.yaml", "down", "birch")
    assert outcome.out.startswith("OK: birch is down; 1 claim killed\n")
    assert "No file was changed" in outcome.out
    assert "marathon declined" in outcome.err


def test_scheduling_a_machine_again_names_its_window_and_a_past_window_is_a_warning():
    sample = SAMPLES / "maintenance.yaml"
    again = run("maintenance", "schedule", "ash", "-f", sample)
    assert (again.status, "already" in again.err, "window-1" in again.err) == (2, True, False)
    words = ["schedule", "cedar", "--start", "2020-01-01", "--duration", "1h", "-f", sample]
    assert "the window is over" in run("maintenance", *words).err
