"""Verdicts and plans beside brute force, an exact solver and the referee."""

import random
from collections import Counter

import pytest

from benchmarks import clusters, referee
from clusterctl.formats.loader import loads
from clusterctl.model.budgets import Portion
from clusterctl.model.plans import DrainPolicy
from clusterctl.planners.drain.planner import plan_drain
from support.brute import World, text, tiny_cluster
from support.cli import ask

WIDE_ROLL = DrainPolicy(rolling=True, max_down=Portion(100, percent=True))


@pytest.mark.parametrize("first", range(0, 400, 100))
def test_one_wave_is_decided_as_brute_force_decides_it(first):
    seen = Counter()
    for seed in range(first, first + 100):
        rng = random.Random(seed)
        snapshot = tiny_cluster(rng, most_claims=7)
        world, machines = World(snapshot), ("m0", "m1")[: rng.randint(1, 2)]
        result = plan_drain(loads(text(snapshot)).cluster, machines)
        assert result.verdict == ("ok" if world.drained(world.start, machines) else "fail"), seed
        if result.plan:
            world.replay(result.plan)
            assert result.robust is not world.can_strand(machines), seed
        else:
            assert result.blockers, seed
            assert all(blocker.fix for blocker in result.blockers), seed
        seen[result.verdict] += 1
    assert min(seen["ok"], seen["fail"]) > 25


def test_a_roll_never_contradicts_brute_force():
    seen = Counter()
    for seed in range(60):
        snapshot = tiny_cluster(random.Random(seed), agents=3, most_claims=4)
        world, cluster = World(snapshot), loads(text(snapshot)).cluster
        result, fewest = plan_drain(cluster, cluster.machines, WIDE_ROLL), world.fewest_waves()
        if result.plan:
            world.replay(result.plan)
            assert result.lower_bound <= fewest <= len(result.plan.waves), seed
        elif result.verdict == "fail":
            assert fewest is None, seed
        seen[result.verdict] += 1
    assert min(seen["ok"], seen["fail"]) > 10


def test_conceding_keeps_every_rule_and_never_loses_a_plan():
    gained = 0
    for seed in range(120):
        rng = random.Random(seed)
        snapshot = tiny_cluster(rng, most_claims=7)
        for job in snapshot["jobs"]:
            job["priority"] = rng.choice([0, 5])
        cluster = loads(text(snapshot)).cluster
        flag = rng.choice([{"make_room": True}, {"allow_waiting": True}, {"expendable_below": 3}])
        strict = plan_drain(cluster, ["m0"]).verdict
        result = plan_drain(cluster, ["m0"], DrainPolicy(**flag))
        assert result.verdict == "ok" or strict != "ok", seed
        if result.plan:
            World(snapshot).replay(result.plan)
            gained += strict != "ok"
    assert gained > 5


@pytest.mark.parametrize(("agents", "seeds"), [(8, 40), (6, 15)])
def test_puzzles_agree_with_an_exact_solver(agents, seeds):
    solver, verdicts = pytest.importorskip("benchmarks.solver"), set()
    for seed in range(seeds):
        snapshot = clusters.puzzle(agents, seed)
        result = ask(clusters.to_yaml(snapshot), "drain", "-l", "drain=yes")
        assert result["verdict"] == {True: "ok", False: "fail"}[solver.cp_sat(snapshot)], seed
        if result["verdict"] == "ok":
            referee.check_drain(snapshot, result)
        verdicts.add(result["verdict"])
    assert verdicts == {"ok", "fail"}


@pytest.mark.parametrize(("agents", "seed"), [(24, 4), (24, 8), (64, 0), (64, 7), (200, 2)])
def test_tight_drains_that_defeat_a_greedy_rule(agents, seed):
    snapshot = clusters.tight(agents, seed)
    result = ask(clusters.to_yaml(snapshot), "drain", "-l", "drain=yes")
    drained = {agent["id"] for agent in snapshot["agents"] if "drain" in agent["labels"]}
    assert result["verdict"] == "ok"
    assert referee.check_drain(snapshot, result, drained)["waves"] == 1


def test_too_little_effort_is_undecided_and_not_fail():
    snapshot = clusters.to_yaml(clusters.tight(64, 7))
    result = ask(snapshot, "drain", "-l", "drain=yes", "--effort", 0)
    assert result["verdict"] == "undecided"
    assert "effort" in [blocker["rule"] for blocker in result["blockers"]]


@pytest.mark.parametrize(("agents", "seed"), [(20, 0), (20, 5), (50, 1)])
def test_rolls_reach_the_planted_fewest_waves(agents, seed):
    snapshot = clusters.rolling(agents, seed)
    result = ask(clusters.to_yaml(snapshot), "drain", "--all", "--rolling", "--max-down", "100%")
    machines = {agent["id"] for agent in snapshot["agents"]}
    assert referee.check_drain(snapshot, result, machines)["waves"] == snapshot["fewest_waves"]
    assert result["lower_bound"] == snapshot["fewest_waves"]


def test_the_verdict_does_not_depend_on_the_order_of_records():
    for seed in range(15):
        snapshot, rng = clusters.puzzle(8, seed), random.Random(seed)
        before = ask(clusters.to_yaml(snapshot), "drain", "-l", "drain=yes")
        for section in ("agents", "jobs", "budgets", "claims"):
            rng.shuffle(snapshot[section])
        after = ask(clusters.to_yaml(snapshot), "drain", "-l", "drain=yes")
        assert (after["verdict"], after["robust"]) == (before["verdict"], before["robust"]), seed


def test_a_large_spread_that_a_drained_zone_holds_down_is_proved_impossible():
    agents = [
        {"id": f"{zone}{n}", "resources": {"cpus": 10 + n}, "labels": {"zone": zone}}
        for zone in "abc"
        for n in range(30)
    ]
    claims = [{"id": f"web.{a['id']}", "job": "web", "agent": a["id"]} for a in agents]
    jobs = [{"id": "web", "resources": {"cpus": 1}, "spread": [{"per": "zone", "max_skew": 5}]}]
    snapshot = text({"agents": agents, "jobs": jobs, "claims": claims})
    assert ask(snapshot, "drain", "-l", "zone=c")["verdict"] == "fail"
    assert ask(snapshot, "drain", "c1", "c2", "a1")["verdict"] == "ok"


def test_the_first_wave_is_no_wider_than_it_must_be():
    # Seven machines need three waves of three, so only one machine's claim need move twice.
    agents = [{"id": f"m{n}", "resources": {"cpus": 2}} for n in range(7)]
    claims = [{"id": f"c{n}", "job": "web", "agent": f"m{n}"} for n in range(7)]
    jobs = [{"id": "web", "resources": {"cpus": 0.5}}]
    cluster = loads(text({"agents": agents, "jobs": jobs, "claims": claims})).cluster
    result = plan_drain(cluster, cluster.machines, DrainPolicy(rolling=True, max_down=Portion(3)))
    assert (len(result.plan.waves), len(list(result.moves()))) == (3, 8)
