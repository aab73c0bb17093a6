"""Saving a plan, applying it to a cluster that has changed or not, and resuming it."""

import json
import random
import re
import shlex
import shutil
import sys

import pytest

from benchmarks import referee
from clusterctl.formats.loader import load
from clusterctl.formats.plan import read_plan, saved, sources_of, write_plan
from clusterctl.model.plans import DrainPlan, DrainPolicy, Wave
from support.cli import DATA, SAMPLES, run
from support.scripts import run_script

TIMED = SAMPLES / "timed.yaml"
PLAN = SAMPLES / "timed.plan.toml"
DUMP = DATA / "kubernetes" / "drain-clean" / "cluster.json"
BATCH_IN_THE_WAY = """
agents: [{id: ash, resources: {cpus: 4}}]
jobs:
  - {id: batch, resources: {cpus: 2}, on_drain: finish}
  - {id: fit, resources: {cpus: 4}, pending: 1}
claims: [{id: batch.0, job: batch, agent: ash}]
"""
TIGHT = """
scheduler: mesos
agents:
  - {id: ash, resources: {cpus: 3}}
  - {id: birch, resources: {cpus: 6}}
  - {id: cedar, resources: {cpus: 3}}
  - {id: dogwood, resources: {cpus: 2, mem: 9Gi}}
jobs:
  - {id: small, resources: {cpus: 1}, require: {machine: [ash, cedar, dogwood]}}
  - {id: big, resources: {cpus: 3}}
claims:
  - {id: small.0, job: small, agent: ash}
  - {id: big.0, job: big, agent: birch}
  - {id: big.1, job: big, agent: birch}
"""


def result_of(*words):
    outcome = run(*words, "-o", "json")
    assert outcome.status != 2, outcome.err
    assert outcome.status == {"ok": 0, "fail": 1, "undecided": 3}[outcome.json["verdict"]]
    return outcome.json


def machines_of(result):
    return sorted(machine for wave in result["waves"] for machine in wave["machines"])


def places(path):
    return {claim.id: claim.agent for claim in load(path).cluster.claims.values()}


def roomy_cluster(rng):
    jobs = [{"id": f"j{n}", "resources": {"cpus": rng.randint(1, 3)}} for n in range(4)]
    return {
        "agents": [{"id": f"m{n}", "resources": {"cpus": 16}} for n in range(7)],
        "jobs": jobs,
        "budgets": [{"id": "b", "jobs": ["j0", "j1"], "max_unavailable": 1}],
        # The last machine is empty, so no move shows that its wave is done.
        "claims": [
            {"id": f"c{n}", "job": rng.choice(jobs)["id"], "agent": f"m{n % 6}"} for n in range(15)
        ],
    }


@pytest.mark.parametrize("seed", range(4))
def test_wave_by_wave_ends_where_the_whole_plan_does(tmp_path, seed):
    file, plan, whole = (tmp_path / name for name in ("c.yaml", "p.toml", "whole.yaml"))
    snapshot = roomy_cluster(random.Random(seed))
    file.write_text(json.dumps(snapshot))
    roll = ["drain", "--all", "--rolling", "--max-down", "2", "-f", file]
    planned = result_of(*roll, "--save-plan", plan, "--write", whole)
    applied = result_of("apply", plan, "-f", file)
    assert applied["same_snapshot"]
    referee.check_drain(snapshot, applied, {agent["id"] for agent in snapshot["agents"]})
    left = machines_of(planned)
    for number, wave in enumerate(planned["waves"], 1):
        assert machines_of(result_of("drain", "--resume", plan, "-f", file)) == left
        result = result_of("apply", plan, "--wave", number, "-f", file, "--write", file)
        assert result["waves"] == [{"number": number, **wave}]
        left = [machine for machine in left if machine not in wave["machines"]]
    assert places(file) == places(whole)
    assert result_of("drain", "--resume", plan, "-f", file)["waves"] == []
    assert result_of("apply", plan, "-f", file)["blockers"][0]["rule"] == "done"


@pytest.mark.parametrize(
    ("overlay", "message"),
    [
        ("remove: {claims: [web.1]}", "wave 1, step 2: web.1 is not on birch"),
        ("agents: [{id: dogwood, resources: {cpus: 6}}]", "wave 1, step 1: web.0 does not fit"),
        ("budgets: [{id: web, max_unavailable: 0}]", "wave 1, step 1: it breaks budget web"),
        ("jobs: [{id: x}]\nclaims: [{id: x.0, job: x, agent: cedar}]", "cedar still holds x.0"),
        ("remove: {claims: [web.0], agents: [ash]}", "there is no machine ash"),
    ],
)
def test_the_first_step_that_no_longer_holds_is_named(tmp_path, overlay, message):
    change, after = tmp_path / "change.yaml", tmp_path / "after.yaml"
    change.write_text(overlay)
    result = result_of("apply", PLAN, "-f", TIMED, "-f", change, "--write", after)
    assert (result["verdict"], result["same_snapshot"], after.exists()) == ("fail", False, False)
    assert message in result["blockers"][0]["message"]


def test_a_change_that_does_not_matter_leaves_it_good(tmp_path):
    (tmp_path / "more.yaml").write_text("agents: [{id: elm}]")
    assert result_of("apply", PLAN, "-f", TIMED, "-f", tmp_path / "more.yaml")["verdict"] == "ok"


def test_the_sample_plan_was_made_from_the_sample():
    assert result_of("apply", PLAN, "-f", TIMED)["same_snapshot"]


def test_the_rest_of_a_plan_is_applied_after_its_first_wave(tmp_path):
    after = tmp_path / "after.yaml"
    result_of("apply", PLAN, "--wave", 1, "-f", TIMED, "--write", after)
    assert [wave["number"] for wave in result_of("apply", PLAN, "-f", after)["waves"]] == [2]
    again = result_of("apply", PLAN, "--wave", 1, "-f", after)
    assert again["blockers"][0]["fix"] == "Go on with wave 2."


def test_progress_can_be_kept_in_the_plan_or_told(tmp_path):
    kept = tmp_path / "plan.toml"
    result_of("apply", PLAN, "--wave", 1, "-f", TIMED, "--save-plan", kept)
    assert read_plan(kept.read_text(), "").done == (1,)
    for words in ([kept], [PLAN, "--done", 1]):
        assert machines_of(result_of("drain", "-f", TIMED, "--resume", *words)) == [
            "cedar",
            "dogwood",
        ]
    assert "nothing shows that any wave is done" in run("drain", "--resume", PLAN, "-f", TIMED).err


def test_resuming_keeps_the_policy_under_new_flags():
    assert len(result_of("drain", "--resume", PLAN, "-f", TIMED)["waves"]) == 2
    assert len(result_of("drain", "--resume", PLAN, "-f", TIMED, "--max-down", 1)["waves"]) == 4


def test_a_selection_narrows_what_is_resumed():
    resume = ["drain", "--resume", PLAN, "--done", 1, "-f", TIMED]
    assert machines_of(result_of(*resume, "--all", "--rolling")) == ["cedar", "dogwood"]
    assert machines_of(result_of(*resume, "ash", "cedar")) == ["cedar"]
    assert machines_of(result_of(*resume, "--exclude", "machine in (ash,cedar)")) == ["dogwood"]


def test_retiring_wave_by_wave_keeps_the_rest_cordoned_and_adds_machines_once(tmp_path):
    plan, file = tmp_path / "plan.toml", tmp_path / "c.yaml"
    retire = ["--rolling", "--retire", "--max-down", 1, "--add", 1, "--like", "ash"]
    first, second = result_of("drain", "ash", "birch", *retire, "-f", TIMED, "--save-plan", plan)[
        "waves"
    ]
    result_of("apply", plan, "--wave", 1, "-f", TIMED, "--write", file)
    agents = load(file).cluster.agents
    assert [agents[wave["machines"][0]].state for wave in (first, second)] == ["down", "cordoned"]
    result_of("apply", plan, "--wave", 2, "-f", file, "--write", file)
    states = {name: agent.state for name, agent in load(file).cluster.agents.items()}
    assert states == {
        "ash": "down",
        "birch": "down",
        "cedar": "up",
        "dogwood": "up",
        "ash-new-1": "up",
    }


def changed_dump(folder, change):
    dump = json.loads(DUMP.read_text())
    for item in dump["items"]:
        change(item)
    (folder / "dump.json").write_text(json.dumps(dump))
    return folder / "dump.json"


@pytest.fixture
def dump_plan(tmp_path):
    result_of("drain", "node-a", "-f", DUMP, "--save-plan", tmp_path / "saved.toml")
    return tmp_path / "saved.toml"


def test_on_a_new_dump_the_machines_are_proved_again_whatever_the_pods_are_called(
    tmp_path, dump_plan
):
    def rename(item):
        item["metadata"]["name"] += "x" * (item["kind"] == "Pod")

    assert not result_of("apply", dump_plan, "-f", DUMP)["proved_again"]
    result = result_of("apply", dump_plan, "-f", changed_dump(tmp_path, rename))
    assert (result["verdict"], result["proved_again"]) == ("ok", True)
    assert {move["claim"][-1] for step in result["waves"][0]["steps"] for move in step} == {"x"}


def test_on_a_new_dump_without_room_it_fails_even_if_a_pool_could_grow(tmp_path, dump_plan):
    def cordon(item):
        if item["kind"] == "Node" and item["metadata"]["name"] != "node-a":
            item["spec"]["unschedulable"] = True

    (tmp_path / "pool.yaml").write_text("pools: [{id: all, select: machine, max: 9}]")
    files = ["-f", changed_dump(tmp_path, cordon), "-f", tmp_path / "pool.yaml"]
    result = result_of("apply", dump_plan, *files)
    assert result["verdict"] == "fail"
    assert result["blockers"][0]["message"].startswith("Wave 1: ")


@pytest.mark.skipif(not shutil.which("bash"), reason="the script needs bash")
def test_the_script_checks_with_the_real_clusterctl_and_its_label_resumes_the_plan(
    tmp_path, dump_plan
):
    planned = result_of("drain", "node-a", "-f", DUMP)["waves"][0]["steps"]
    script = run("drain", "node-a", "-f", DUMP, "--emit", "kubectl").out
    shutil.copy(DUMP, tmp_path / "dump.json")
    (tmp_path / "clusterctl.toml").write_text("[drain]\nno-such-default = true")
    ran = run_script(
        tmp_path, script, env={"CLUSTERCTL": shlex.join([sys.executable, "-m", "clusterctl_cli"])}
    )
    assert ran.status == 0, ran.err
    assert len(ran.to("kubectl", "drain")) == len(planned) > 1
    marked = {f"{call[2]}/{call[4]}" for call in ran.to("kubectl", "label", "pod")}
    assert marked == {move["claim"] for step in planned[:-1] for move in step}
    ((*_, node, label),) = ran.to("kubectl", "label", "node")

    def labelled(item):
        if item["metadata"]["name"] == node:
            item["metadata"]["labels"].update([label.split("=")])

    assert (
        result_of("drain", "--resume", dump_plan, "-f", changed_dump(tmp_path, labelled))["waves"]
        == []
    )


def test_a_plan_of_preempt_holds_once(tmp_path):
    plan, after, sample = tmp_path / "plan.toml", tmp_path / "after.yaml", SAMPLES / "preempt.yaml"
    (slot,) = result_of("preempt", "urgent", "-f", sample, "--save-plan", plan)["slots"]
    result = result_of("apply", plan, "-f", sample, "--write", after)
    assert result["slots"] == [{key: slot[key] for key in ("job", "agent", "victims")}]
    assert not set(slot["victims"]) & places(after).keys()
    assert result_of("apply", plan, "-f", after)["verdict"] == "fail"
    assert run("apply", plan, "-f", sample, "--wave", 1).status == 2
    assert "has no waves" in run("drain", "--resume", plan, "-f", sample).err


def test_a_plan_that_only_moves_claims_is_applied(tmp_path):
    plan, after, sample = (
        tmp_path / "plan.toml",
        tmp_path / "after.yaml",
        SAMPLES / "split-gpus.yaml",
    )
    ((move,),) = result_of("drain", "--for", "fit", "-f", sample, "--save-plan", plan)["waves"][0][
        "steps"
    ]
    result_of("apply", plan, "-f", sample, "--write", after)
    assert places(after)[move["claim"]] == move["to"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["apply", PLAN, "--wave", 3], "there is no wave 3: the plan has 2 waves"),
        (["apply", "nowhere.toml"], "make a plan with --save-plan"),
        (["apply", TIMED], "a snapshot goes after -f"),
        (["drain", "--resume", PLAN, "--done", 3], "there is no wave 3"),
        (["drain", "ash", "--save-plan", "{file}"], "would overwrite a snapshot"),
    ],
)
def test_bad_requests_change_nothing(tmp_path, words, message):
    file = tmp_path / "c.yaml"
    shutil.copy(TIMED, file)
    outcome = run(
        *(file if word == "{file}" else word for word in words), "-f", file, "--write", file
    )
    assert (outcome.status, file.read_bytes()) == (2, TIMED.read_bytes())
    assert message in outcome.err


def test_resuming_on_another_cluster_is_refused():
    assert "none of the plan's machines" in run("drain", "--resume", PLAN, "-f", DUMP).err


def test_a_plan_edited_at_random_gets_a_verdict_or_a_message(tmp_path):
    rng, plan, statuses = random.Random(0), tmp_path / "plan.toml", set()
    words = ['"ash"', '"birch"', '"cedar"', '"elm"', '"web.0"', '"web.3"', '""', "0", "true"]
    extras = ["retire = true", 'by = "rack"', "make_room = true", "allow_waiting = true", ""]
    for _ in range(60):
        text = PLAN.read_text().replace("[policy]", f"[policy]\n{rng.choice(extras)}")
        old = rng.choice(list(re.finditer(r'"[a-z.0-9]+"|true|\b2\b', text)))
        plan.write_text(text[: old.start()] + rng.choice(words) + text[old.end() :])
        command = rng.choice([["apply"], ["apply", "--wave", 2], ["drain", "--resume"]])
        statuses.add(run(*command, plan, "-f", TIMED).status)
    assert statuses == {0, 1, 2}


@pytest.mark.parametrize("sample", ["split-gpus.yaml", None])
def test_a_plan_that_makes_room_applies_as_it_was_planned(tmp_path, sample):
    plan, planned, applied, file = (tmp_path / name for name in "abcd")
    file.write_text((SAMPLES / sample).read_text() if sample else BATCH_IN_THE_WAY)
    result_of("drain", "--for", "fit", "-f", file, "--save-plan", plan, "--write", planned)
    assert result_of("apply", plan, "-f", file, "--write", applied)["for"] == {"job": "fit"}
    assert applied.read_text() == planned.read_text()
    assert {agent.state for agent in load(applied).cluster.agents.values()} == {"up"}
    assert "nothing to resume" in run("drain", "--resume", plan, "-f", file).err


@pytest.mark.parametrize("scheduler", ["", "scheduler: htcondor\n"])
@pytest.mark.parametrize(
    ("old", "new", "verdict"),
    [
        ("pending: 1", "pending: 2", "ok"),
        ("pending: 1", "pending: 0", "fail"),
        ("{cpus: 4}, pending", "{cpus: 5}, pending", "fail"),
    ],
)
def test_it_holds_only_while_the_job_waits_and_would_fit(tmp_path, scheduler, old, new, verdict):
    plan, file = tmp_path / "plan.toml", tmp_path / "c.yaml"
    file.write_text(scheduler + BATCH_IN_THE_WAY)
    result_of("drain", "--for", "fit", "-f", file, "--save-plan", plan)
    file.write_text(scheduler + BATCH_IN_THE_WAY.replace(old, new))
    assert result_of("apply", plan, "-f", file)["verdict"] == verdict


def test_a_later_wave_fails_on_a_new_dump_only_if_no_earlier_moves_would_help(tmp_path):
    # It works if `small` goes to dogwood. On cedar, it leaves `big` nowhere to go.
    plan, file = tmp_path / "plan.toml", tmp_path / "c.yaml"
    waves = (Wave(("ash",)), Wave(("birch",)))
    policy = DrainPolicy(rolling=True)
    plan.write_text(write_plan(saved(DrainPlan(waves, policy), sources_of({"old": ""}))))
    file.write_text(TIGHT)
    assert result_of("apply", plan, "--wave", 2, "-f", file)["verdict"] == "fail"
    assert result_of("apply", plan, "-f", file)["verdict"] in ("ok", "undecided")
    file.write_text(TIGHT + "budgets: [{id: b, jobs: [big], max_unavailable: 0}]")
    assert result_of("apply", plan, "-f", file)["verdict"] == "fail"


def test_machines_can_be_added_before_a_plan_is_checked():
    assert result_of("apply", PLAN, "-f", TIMED, "--add", 1, "--like", "ash")["verdict"] == "ok"


def test_a_machine_that_a_plan_of_preempt_adds_may_be_there_already(tmp_path):
    words = ["-f", SAMPLES / "preempt.yaml", "--add", 1, "--like", "ash"]
    result_of("preempt", "urgent", *words, "--save-plan", tmp_path / "plan.toml")
    (slot,) = result_of("apply", tmp_path / "plan.toml", *words)["slots"]
    assert slot["agent"] == "ash-new-1"


@pytest.mark.parametrize(
    "table", ["3", "{}", '{job = "web", agents = 1}', '{job = "web", agents = ["ash"]}']
)
def test_a_damaged_purpose_is_refused(tmp_path, table):
    (tmp_path / "plan.toml").write_text(f"for = {table}\n{PLAN.read_text()}")
    assert run("apply", tmp_path / "plan.toml", "-f", TIMED).status == 2
