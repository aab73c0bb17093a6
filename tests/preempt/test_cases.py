"""Small clusters whose answers are worked out by hand."""

import pytest

from support.cli import SAMPLES, ask
from support.preemption import cpus, slots, snapshot

URGENT = "priority: 100, pending: 1"
GUARANTEES = "roles: [{id: red, guarantee: {cpus: 4}}, {id: blue, guarantee: {cpus: 4}}]"
TWO = {"a": cpus(2), "b": cpus(2)}


def preempt(text, *arguments):
    return ask(text, "preempt", *arguments)


def blocker(result, verdict="fail"):
    assert result["verdict"] == verdict
    (only,) = result["blockers"]
    return only


def test_no_more_victims_than_needed():
    jobs = {"sweep": cpus(1, "priority: 10"), "urgent": cpus(2, URGENT)}
    budget = "budgets: [{id: b, jobs: [sweep], min_available: 1}]"
    result = preempt(snapshot({"ash": cpus(6)}, jobs, {"ash": "sweep " * 6}, budget))
    assert (slots(result), result["optimal"]) == ([("urgent", "ash", "sweep.0 sweep.1")], True)


def test_an_impossible_gang_evicts_nobody_and_both_fixes_work():
    text = (SAMPLES / "preempt-gang.yaml").read_text()
    result = preempt(text)
    assert (result["slots"], result["unplaced"]) == ([], [{"job": "ring", "count": 3}])
    assert "only 2 of 3" in blocker(result)["message"]
    assert "ask for only 2 instances; or add 1 machine like ash" in blocker(result)["fix"]
    smaller = preempt(text.replace("pending: 3", "pending: 2"))
    for fixed in (smaller, preempt(text, "--add", 1, "--like", "ash")):
        assert [victim["claim"] for victim in fixed["victims"]] == ["batch.0", "batch.1"]


def reclaim(red_size, red_claims, blue=2, pending=1):
    jobs = {
        "r": cpus(red_size, "role: red"),
        "b": cpus(2, "role: blue"),
        "new": cpus(blue, f"role: blue, pending: {pending}"),
    }
    text = snapshot({"ash": cpus(8)}, jobs, {"ash": "r " * red_claims + "b"}, GUARANTEES)
    return preempt(text, "--reclaim")


def test_reclaiming_never_takes_a_role_below_its_guarantee():
    why = blocker(reclaim(3, 2))
    assert why["rule"] == "guarantee"
    assert "blue is 2 cpus under its guarantee" in why["message"]
    assert slots(reclaim(1, 6)) == [("new", "ash", "r.0 r.1")]


def test_reclaiming_stops_at_the_guarantee():
    result = reclaim(1, 6, blue=1, pending=3)
    assert (len(result["slots"]), result["verdict"]) == (2, "fail")
    assert "does not cover" in blocker(reclaim(1, 6, blue=3))["message"]


def test_a_parents_guarantee_works_outside_its_family_only():
    roles = "roles: [{id: eng, guarantee: {cpus: 4}}, {id: eng/a}, {id: eng/b}, {id: ops}]"
    jobs = {
        "sibling": cpus(2, "role: eng/b, priority: -5"),
        "stranger": cpus(2, "role: ops"),
        "new": cpus(2, "role: eng/a, priority: -5, pending: 1"),
    }
    text = snapshot(TWO, jobs, {"a": "sibling", "b": "stranger"}, roles)
    assert slots(preempt(text, "--reclaim")) == [("new", "b", "stranger.0")]
    assert "pass --reclaim" in blocker(preempt(text))["fix"]


def test_a_role_at_its_limit_can_only_replace_its_own_work():
    jobs = {"own": cpus(1, "role: r, priority: 5"), "new": cpus(1, f"role: r, {URGENT}")}
    text = snapshot(TWO, jobs, {"b": "own"}, "roles: [{id: r, limit: {cpus: 1}}]")
    assert slots(preempt(text)) == [("new", "b", "own.0")]
    assert blocker(preempt(text.replace("priority: 5", "priority: 500")))["rule"] == "role-limit"


@pytest.mark.parametrize(
    ("agent", "resident", "newcomer"),
    [
        ("", "host_ports: [80]", "host_ports: [80]"),
        ("", "anti_affinity: [{jobs: [new]}]", ""),
        ("", "", "anti_affinity: [{jobs: [x]}]"),
        ("max_claims: 2", "priority: -1", ""),
    ],
)
def test_a_victim_can_be_needed_for_other_things_than_room(agent, resident, newcomer):
    jobs = {"w": cpus(2), "x": cpus(1, resident), "new": cpus(1, f"{URGENT}, {newcomer}")}
    text = snapshot({"a": cpus(9, agent)}, jobs, {"a": "w x"})
    assert slots(preempt(text)) == [("new", "a", "x.0")]


def test_the_neighbour_that_a_job_needs_is_not_its_victim_nor_a_later_jobs():
    jobs = {
        "cache": cpus(1),
        "other": cpus(1, "priority: 5"),
        "new": cpus(1, f"{URGENT}, affinity: [{{jobs: [cache]}}]"),
        "later": cpus(1, "priority: 50, pending: 1"),
    }
    result = preempt(snapshot({"a": cpus(2)}, jobs, {"a": "cache other"}))
    assert (slots(result), blocker(result)["rule"]) == ([("new", "a", "other.0")], "affinity")


def test_one_large_victim_makes_room_for_two_instances():
    jobs = {"small": cpus(1), "large": cpus(2), "new": cpus(1, "priority: 1, pending: 2")}
    agents = {"a": cpus(1), "b": cpus(1), "c": cpus(2)}
    result = preempt(snapshot(agents, jobs, {"a": "small", "b": "small", "c": "large"}))
    assert (slots(result), result["optimal"]) == ([("new", "c", "large.0"), ("new", "c", "")], True)


def shared_budget(agents, allowed, pending):
    jobs = {"web": cpus(2), "new": cpus(2, f"priority: 1, pending: {pending}")}
    names = [f"m{n}" for n in range(agents)]
    budget = f"budgets: [{{id: keep, jobs: [web], max_unavailable: {allowed}}}]"
    return snapshot(dict.fromkeys(names, cpus(2)), jobs, dict.fromkeys(names, "web"), budget)


def test_a_budget_counts_the_victims_of_all_slots():
    text = shared_budget(agents=60, allowed=9, pending=10)
    result = preempt(text)
    assert (len(result["slots"]), blocker(result)["rule"]) == (9, "budget")
    assert "pass --break-budgets" in blocker(result)["fix"]
    forced = preempt(text, "--break-budgets", "--effort", 10_000)
    assert (forced["verdict"], forced["broken_budgets"]) == ("ok", ["keep"])


def test_a_search_that_runs_out_is_undecided():
    assert preempt(shared_budget(5, 1, 2), "--effort", 0)["verdict"] == "undecided"


def test_a_new_instance_does_not_refill_its_victims_budget():
    jobs = {"old": cpus(2), "new": cpus(2, "priority: 1, pending: 2")}
    budget = "budgets: [{id: b, jobs: [old, new], min_available: 1}]"
    assert len(preempt(snapshot(TWO, jobs, {"a": "old", "b": "old"}, budget))["slots"]) == 1


def test_the_higher_job_gets_the_only_slot():
    jobs = {"x": cpus(2), "low": cpus(2, "priority: 5, pending: 1"), "high": cpus(2, URGENT)}
    result = preempt(snapshot({"a": cpus(2)}, jobs, {"a": "x"}), "low", "high")
    assert (slots(result), blocker(result)["subject"]) == ([("high", "a", "x.0")], "low")


@pytest.mark.parametrize(("on_b", "verdict"), [("", "ok"), ("x", "fail")])
def test_a_higher_job_steps_aside_only_if_that_costs_it_nothing(on_b, verdict):
    low = cpus(2, "pending: 1, require: {machine: [a]}")
    jobs = {"x": cpus(2, "priority: 5"), "high": cpus(2, URGENT), "low": low}
    result = preempt(snapshot(TWO, jobs, {"b": on_b}))
    assert (result["verdict"], result["victims"]) == (verdict, [])


def test_a_job_that_may_not_preempt_still_takes_free_room():
    jobs = {"x": cpus(2), "new": cpus(2, "priority: 9, pending: 2, preempts: false")}
    result = preempt(snapshot(TWO, jobs, {"a": "x"}))
    assert (slots(result), blocker(result)["rule"]) == ([("new", "b", "")], "no-preemption")
    assert blocker(result)["fix"].startswith("let it preempt")


def test_a_no_counts_the_agents_by_reason_and_says_what_would_help():
    agents = {"tiny": cpus(1), "off": cpus(8, "state: down"), "a": cpus(4), "b": cpus(4)}
    jobs = {
        "low": cpus(3),
        "mid": cpus(1, "priority: 20"),
        "top": cpus(4, "priority: 70"),
        "new": cpus(4, "priority: 10, pending: 1"),
    }
    why = blocker(preempt(snapshot(agents, jobs, {"a": "top", "b": "low mid"})))
    assert "2 agents by priority, 1 agent by resources, 1 agent by agent-state" in why["message"]
    assert why["fix"].startswith("raise its priority to 21; or ask for 1 cpus less (3 cpus)")


@pytest.mark.parametrize("policy", ["best", "kubernetes"])
@pytest.mark.parametrize(("size", "verdict"), [(2, "undecided"), (3, "fail")])
def test_an_unknown_fit_is_neither_yes_nor_no(policy, size, verdict):
    jobs = {"x": cpus(2), "new": cpus(size, f"{URGENT}, unmodelled: [odd]")}
    result = preempt(snapshot({"a": cpus(2)}, jobs, {"a": "x"}), "--as", policy)
    assert (result["verdict"], result["slots"]) == (verdict, [])
    assert ("x.0 must go" in result["blockers"][0]["fix"]) == (verdict == "undecided")


def test_a_cheaper_slot_that_is_in_doubt_spoils_the_proof():
    agents = {"a": cpus(2), "b": cpus(2, "unmodelled: [odd]")}
    result = preempt(snapshot(agents, {"x": cpus(2), "new": cpus(2, URGENT)}, {"a": "x"}))
    assert (slots(result), result["optimal"]) == ([("new", "a", "x.0")], False)
    assert [warning["rule"] for warning in result["warnings"]] == ["unmodelled"]
