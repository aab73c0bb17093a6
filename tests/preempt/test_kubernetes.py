"""kube-scheduler's rules, against preemptions recorded on a real control plane."""

import json

import pytest

from support.cli import DATA, ask, run
from support.preemption import cpus, slots, snapshot

RECORDED = sorted((DATA / "kubernetes").glob("preempt-*"))
URGENT = cpus(1, "priority: 9, pending: 1")


def preempt(folder, *arguments):
    return run("preempt", *arguments, "-f", folder / "cluster.json", "-o", "json").json


def as_kubernetes(text):
    return ask(text, "preempt", "--as", "kubernetes")


def test_all_the_recordings_are_there():
    assert len(RECORDED) == 6


@pytest.mark.parametrize("folder", RECORDED, ids=lambda folder: folder.name)
def test_the_recorded_node_and_victims(folder):
    real = json.loads((folder / "outcome.json").read_text())
    result = preempt(folder, real["pod"])
    expected = [(real["pod"], real["node"], " ".join(real["victims"]))] if real["node"] else []
    assert (result["policy"], slots(result)) == ("kubernetes", expected)
    assert result["verdict"] == ("ok" if expected else "fail")


def test_best_needs_one_victim_where_kubernetes_took_four():
    folder = DATA / "kubernetes" / "preempt-reprieve-same-priority"
    result, best = preempt(folder), preempt(folder, "--as", "best")
    assert (len(result["victims"]), result["optimal"]) == (4, False)
    assert (len(best["victims"]), best["optimal"]) == (1, True)
    assert result["best"]["slots"] == best["slots"]


def test_it_breaks_a_budget_that_best_keeps():
    result = preempt(DATA / "kubernetes" / "preempt-pdb-violated")
    assert (result["broken_budgets"], result["best"]["verdict"]) == (["default/cache"], "fail")


def test_a_node_that_breaks_no_budget_beats_one_of_lower_priority():
    jobs = {"urgent": URGENT, "low": cpus(1), "mid": cpus(1, "priority: 5")}
    budgets = "budgets: [{id: b, jobs: [low], max_unavailable: 0}]"
    text = snapshot({"a": cpus(1), "b": cpus(1)}, jobs, {"a": "low", "b": "mid"}, budgets)
    assert slots(as_kubernetes(text)) == [("urgent", "b", "mid.0")]


@pytest.mark.parametrize(("nodes", "at_risk"), [(100, 0), (101, 2), (150, 51)])
def test_a_sample_of_100_nodes_puts_all_but_the_worst_99_at_risk(nodes, at_risk):
    jobs = {f"j{n}": cpus(1, f"priority: {n - nodes}") for n in range(nodes)}
    agents = {f"n{n}": cpus(1) for n in range(nodes)}
    running = dict(zip(agents, jobs, strict=True))
    result = as_kubernetes(snapshot(agents, jobs | {"urgent": URGENT}, running))
    assert slots(result) == [("urgent", "n0", "j0.0")]
    listed = [claim for chance in result["at_risk"] for claim in chance["claims"]]
    assert listed == [f"j{n}.0" for n in range(at_risk)]


def test_a_preemption_that_is_under_way_takes_nobody_else():
    jobs = {"urgent": f"{URGENT}, nominated: b", "low": cpus(1), "mid": cpus(1, "priority: 5")}
    text = snapshot({"a": cpus(1), "b": cpus(1)}, jobs, {"a": "low", "b": "mid"})
    text = text.replace("agent: b", "agent: b, phase: terminating")
    assert slots(as_kubernetes(text)) == [("urgent", "b", "mid.0")]


@pytest.mark.parametrize(("second", "verdict"), [("low", "undecided"), ("mid", "fail")])
def test_a_dead_end_is_a_failure_only_if_no_toss_of_the_coin_avoids_it(second, verdict):
    jobs = {
        "urgent": URGENT,
        "picky": cpus(1, "priority: 8, pending: 1, require: {machine: [a]}"),
        "low": cpus(1),
        "mid": cpus(1, "priority: 5"),
    }
    text = snapshot({"a": cpus(1), "b": cpus(1)}, jobs, {"a": "low", "b": second})
    assert as_kubernetes(text)["verdict"] == verdict
