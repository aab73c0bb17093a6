"""Time, inverse offers and Mesos's messages, through `drain`."""

import json

import pytest

from clusterctl.formats.loader import loads
from support.cli import DATA, SAMPLES, ask, run

CRUNCH = """
now: 2026-03-02T09:00:00Z
agents:
  - {id: ash, resources: {cpus: 4}}
  - {id: birch, resources: {cpus: 4}}
jobs: [{id: crunch, resources: {cpus: 2}, grace: 2h}]
claims: [{id: crunch.0, job: crunch, agent: ash}]
"""
SIBLINGS = """
agents: [{id: ash, resources: {cpus: 8}}, {id: birch, resources: {cpus: 8}},
         {id: cedar, resources: {cpus: 8}}]
jobs: [{id: db, resources: {cpus: 1}, max_per: {machine: 1}, grace: 10s, startup: 1m}]
budgets: [{id: db, jobs: [db], max_unavailable: 1}]
claims: [{id: db.0, job: db, agent: ash}, {id: db.1, job: db, agent: birch},
         {id: db.2, job: db, agent: cedar}]
"""
BATCH, TIMED, SCHEDULED = (
    (SAMPLES / f"{name}.yaml").read_text() for name in ("batch", "timed", "maintenance")
)
ROLL = ("drain", "--all", "--rolling", "--max-down", "2")


@pytest.mark.parametrize("deadline", ["30m", "2026-03-02T09:30:00Z"])
def test_work_that_outlasts_the_deadline_is_named(deadline):
    result = ask(CRUNCH, "drain", "ash", "--deadline", deadline)
    (blocker,) = result["blockers"]
    assert (result["verdict"], result["estimate"]["seconds"]) == ("fail", 7200)
    assert (blocker["rule"], blocker["subject"]) == ("deadline", "crunch")
    assert "crunch.0" in blocker["message"]
    assert "1h30m too late" in blocker["message"]
    assert result["cut_short"] == [
        {"claim": "crunch.0", "agent": "ash", "gone": "2026-03-02T11:00:00Z"}
    ]
    assert "--deadline 2h; or use --mode fast" in blocker["fix"]
    for fix in (["--deadline", "2h"], ["--deadline", deadline, "--mode", "fast"]):
        assert ask(CRUNCH, "drain", "ash", *fix)["verdict"] == "ok"


def test_a_missed_deadline_writes_and_emits_nothing(tmp_path):
    files = ["--write", tmp_path / "after.yaml", "--save-plan", tmp_path / "plan.toml"]
    words = ["drain", "ash", "--deadline", "30m", "--emit", "kubectl", "-f", "-"]
    outcome = run(*words, *files, stdin=CRUNCH)
    assert (outcome.status, outcome.out, list(tmp_path.iterdir())) == (1, "", [])
    assert "crunch.0" in outcome.err


def test_service_alone_can_miss_a_deadline():
    result = ask(CRUNCH, "drain", "ash", "--deadline", "3h", "--service-time", "90m")
    assert (result["verdict"], result["cut_short"]) == ("fail", [])
    assert "--deadline 3h30m;" in result["blockers"][0]["fix"]


def test_replicas_that_fill_every_machine_roll_one_at_a_time_and_wait():
    words = ["drain", "--all", "--rolling", "--max-down", "100%", "--service-time", "5m"]
    assert ask(SIBLINGS, *words)["verdict"] == "fail"
    result = ask(SIBLINGS, *words, "--allow-waiting")
    assert [len(wave["machines"]) for wave in result["waves"]] == [1, 1, 1]
    assert [move["to"] for wave in result["waves"] for move in wave["steps"][0]] == [None] * 3
    assert result["estimate"]["seconds"] == 3 * (10 + 300 + 60)


def test_steps_and_waves_add_up():
    result = ask(TIMED, *ROLL, "--service-time", "20m", "--start", "2026-03-02T22:00Z")
    steps = sum(len(wave["steps"]) for wave in result["waves"])
    assert result["estimate"]["seconds"] == steps * (30 + 120) + 2 * 1200
    assert result["timeline"][0] == {
        "start": "2026-03-02T22:00:00Z",
        "emptied": "2026-03-02T22:05:00Z",
        "end": "2026-03-02T22:25:00Z",
    }
    table = run(*ROLL, "--service-time", "20m", "-f", "-", stdin=TIMED).out
    assert "█ draining  ░ in service" in table
    assert max(map(len, table.splitlines())) <= 80


@pytest.mark.parametrize(
    ("words", "seconds", "physics", "biology"),
    [
        ([], 3 * 3600, 8 * 4 * 3600, 4 * 4 * 3600),
        (["--mode", "quick"], 600, 8 * 4200, 4 * 13200),
        (["--mode", "fast"], 0, 8 * 3600, 4 * 12600),
        (["--start", "2026-03-02T11:00Z"], 3600, 8 * 4 * 3600, 4 * (5 * 3600 + 2400)),
    ],
)
def test_retirement_counts_from_the_start_of_the_job(words, seconds, physics, biology):
    estimate = ask(BATCH, "drain", "ash", *words)["estimate"]
    lost = {each["role"]: each["cpu_seconds"] for each in estimate["lost_by_role"]}
    assert (estimate["seconds"], lost) == (seconds, {"physics": physics, "biology": biology})
    assert estimate["lost_cpu_seconds"] == physics + biology


@pytest.mark.parametrize(
    ("job", "seconds", "lost"),
    [
        ("on_drain: finish, runtime: 5m", 240, 0),
        ("on_drain: finish, runtime: 5m, retirement: 2m", 60, 240),
        ("on_drain: finish, runtime: 30s, grace: 5s", 5, 130),
        ("on_drain: lose, grace: 5s", 5, 130),
        ("safe_to_evict: false", 0, 120),
        ("grace: 5s", 5, 0),
    ],
)
def test_what_counts_as_lost_work(job, seconds, lost):
    snapshot = CRUNCH.replace("grace: 2h", job)
    snapshot = snapshot.replace("agent: ash", "agent: ash, started: 2026-03-02T08:59:00Z")
    estimate = ask(snapshot, "drain", "ash", "--force")["estimate"]
    assert (estimate["seconds"], estimate["lost_cpu_seconds"]) == (seconds, lost)


def test_empty_by_gives_the_latest_start_and_what_it_costs():
    result = ask(BATCH, "drain", "birch", "--empty-by", "2026-03-02T14:00Z")["empty_by"]
    assert result["latest_starts"] == [
        {"machine": "birch", "drain": "2026-03-02T13:50:00Z", "cordon": "2026-03-02T10:00:00Z"}
    ]
    assert result["lost_by_role"] == [{"role": "biology", "cpu_seconds": 4 * (5 * 3600 + 900)}]
    late = ask(BATCH, "drain", "birch", "--empty-by", "2026-03-02T12:00Z")
    assert late["verdict"] == "fail"
    assert "--empty-by 2026-03-02T12:45:00Z; or use --mode quick" in late["blockers"][0]["fix"]


def test_one_inverse_offer_for_each_framework_and_agent():
    result = ask(SCHEDULED, "drain", "ash", "birch", "--start", "2026-03-07", "--duration", "1h")
    offers = result["inverse_offers"]
    assert sorted((o["framework"], o["agent"], o["claims"], o["resources"]) for o in offers) == [
        ("marathon", "ash", ["web.0"], {}),
        ("marathon", "birch", ["web.1"], {}),
        ("spark", "ash", ["etl.0"], {}),
    ]
    assert len({offer["id"] for offer in offers} - {"o0"}) == 3
    for offer in offers:
        assert offer["unavailability"] == {"start": "2026-03-07T00:00:00Z", "duration": 3600}


def test_without_a_start_the_window_opens_now_and_without_frameworks_none_is_shown():
    (offer,) = ask(SCHEDULED, "drain", "birch")["inverse_offers"]
    assert offer["unavailability"] == {"start": "2026-03-02T09:00:00Z", "duration": None}
    assert "Inverse offers" in run("drain", "birch", "-f", "-", stdin=SCHEDULED).out
    assert "Inverse offers" not in run("drain", "ash", "-f", "-", stdin=CRUNCH).out


def test_a_decline_is_a_warning_on_drains_that_touch_it():
    def rules(*machines):
        return [notice["rule"] for notice in ask(SCHEDULED, "drain", *machines)["warnings"]]

    assert "declined" in rules("birch")
    assert "declined" in rules("ash", "birch", "cedar")
    assert "declined" not in rules("ash")


def test_a_window_that_is_too_short_and_a_target_that_is_scheduled_are_warnings():
    (short,) = ask(CRUNCH, "drain", "ash", "--duration", "1h")["warnings"][:1]
    assert "may take up to 2h, but the window lasts 1h" in short["message"]
    warnings = ask(SCHEDULED, "drain", "cedar")["warnings"]
    assert "scheduled-target" in [notice["rule"] for notice in warnings]


def test_a_window_that_opened_in_the_past_has_less_time_left():
    def rules(start, duration):
        result = ask(CRUNCH, "drain", "ash", "--start", start, "--duration", duration)
        return {notice["rule"] for notice in result["warnings"]} - {"outage"}

    assert rules("2026-03-02T08:00Z", "3h") == set()
    assert rules("2026-03-02T08:00Z", "2h59m") == {"short-window"}
    assert rules("2025-03-02T08:00Z", "3h") == {"past-window"}


def test_work_that_finishes_in_time_is_not_listed_as_lost():
    snapshot = CRUNCH.replace("grace: 2h", "on_drain: finish, runtime: 1h")
    assert "would be lost" not in run("drain", "ash", "-f", "-", stdin=snapshot).out
    assert "would be lost" in run("drain", "ash", "--mode", "fast", "-f", "-", stdin=snapshot).out


@pytest.mark.parametrize(
    "words", [["--all", "-l", "machine=ash"], ["ash", "--max-down", "1"], ["ash", "--max-down=50%"]]
)
def test_flags_that_agree_with_the_question_are_accepted(words):
    assert [wave["machines"] for wave in ask(CRUNCH, "drain", *words)["waves"]] == [["ash"]]


def test_long_ids_and_microseconds_stay_out_of_the_table_of_inverse_offers():
    agent, claim = "db10f9b1-5b82-4187-aa47-4fbcefc7cdca-S1", "web.ac0b2d2e-b81f-11e7-a9ac"
    snapshot = f"""
    now: 2026-03-02T09:00:41.51415Z
    agents: [{{id: {agent}, machine: ash}}, {{id: birch}}]
    frameworks: [{{id: f}}]
    jobs: [{{id: web, framework: f}}]
    claims: [{{id: {claim}, job: web, agent: {agent}}}]
    """
    row = run("drain", "ash", "-f", "-", stdin=snapshot).out.splitlines()[-1]
    assert row.split() == ["o1", "f", "ash", "1", "claim", "2026-03-02T09:00:41Z", "onwards"]


def test_the_loss_of_a_claim_with_no_start_is_unknown_and_a_no_stays_short():
    snapshot = CRUNCH.replace("grace: 2h", "on_drain: finish, grace: 2h")
    assert "would be lost: unknown" in run("drain", "ash", "-f", "-", stdin=snapshot).out
    late = run("drain", "ash", "--deadline", "1h", "-f", "-", stdin=snapshot).out
    assert ("would be lost" in late, "cut short" in late) == (False, True)


def emitted(snapshot, *words):
    outcome = run(*words, "--emit", "mesos", "-f", "-", stdin=snapshot)
    assert outcome.status == 0
    return json.loads(outcome.out), outcome.err


def test_mesos_gets_the_whole_schedule_with_exact_nanoseconds():
    start = "2026-03-08T00:00:00.000000001Z"
    messages, _ = emitted(SCHEDULED, "drain", "birch", "--start", start, "--duration", "1h")
    when = {
        "start": {"nanoseconds": 1772928000000000001},
        "duration": {"nanoseconds": 3600 * 10**9},
    }
    *kept, new = messages["schedule"]["windows"]
    assert new == {"machine_ids": [{"hostname": "birch", "ip": "10.0.0.2"}], "unavailability": when}
    assert [[each["hostname"] for each in w["machine_ids"]] for w in kept] == [["dogwood"], ["ash"]]
    assert messages["inverse_offers"] == [
        {
            "id": {"value": "o1"},
            "framework_id": {"value": "marathon"},
            "slave_id": {"value": "birch"},
            "unavailability": when,
        }
    ]


def test_the_windows_of_a_roll_follow_one_another():
    messages, warnings = emitted(TIMED, *ROLL, "--duration", "1h")
    first, second = (window["unavailability"] for window in messages["schedule"]["windows"])
    assert second["start"]["nanoseconds"] - first["start"]["nanoseconds"] == 3600 * 10**9
    assert "no IP address is known" in warnings
    assert "windows have no end" in emitted(TIMED, *ROLL)[1]


def test_making_room_asks_for_part_of_an_agent():
    snapshot = (SAMPLES / "split-gpus.yaml").read_text()
    jobs = "\n".join(f"- {{id: {job}, framework: f}}" for job in loads(snapshot).cluster.jobs)
    messages, _ = emitted(
        f"{snapshot}\n---\nframeworks: [{{id: f}}]\njobs:\n{jobs}", "drain", "--for", "fit"
    )
    (offer,) = messages["inverse_offers"]
    assert messages["schedule"] == {"windows": []}
    assert {"name": "gpus", "type": "SCALAR", "scalar": {"value": 1}} in offer["resources"]


def test_a_script_is_for_the_scheduler_of_the_dump():
    dump = DATA / "kubernetes" / "drain-clean" / "cluster.json"
    outcome = run("drain", "node-a", "-f", dump, "--emit", "condor")
    assert (outcome.status, outcome.out) == (2, "")
    assert "that kubernetes schedules" in outcome.err


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--start", "noon"], "is not a time"),
        (["--start", "2026-02-30"], "is not a time"),
        (["--duration", "-5m"], "negative"),
        (["--service-time", "soon"], "is not a duration"),
        (["--deadline", "-5m"], "negative"),
        (["--deadline", "09:30"], "is not a time such as"),
        (["--deadline", "2026-03-01"], "before the snapshot's `now`"),
        (["--empty-by", "2026-03-03", "--start", "2026-03-04"], "before --start"),
        (["--start", "8999-01-01", "--service-time", "9000w"], "beyond the year"),
        (["--start", "2300-01-01", "--emit", "mesos"], "after the year 2262"),
        (["--emit", "kubectl", "--directed"], "cannot steer"),
        (["birch", "--max-down", "1"], "allows 1 of these 2 machines at once; add --rolling"),
        (["--by", "machine"], "--rolling"),
        (["--write", "-"], "nothing was written"),
        (["--write", "no/such/folder.yaml"], "nothing was written"),
        (["--done", "1"], "goes with --resume"),
        (["--all"], "name the machines"),
    ],
)
def test_bad_options_change_nothing(tmp_path, words, message):
    outcome = run("drain", "ash", *words, "-f", "-", "--save-plan", tmp_path / "p", stdin=CRUNCH)
    assert (outcome.status, outcome.out, list(tmp_path.iterdir())) == (2, "", [])
    assert message in outcome.err
