"""`check` takes short cuts. It must still blame just the machines that `drain` refuses."""

import random
from dataclasses import replace

import pytest

from clusterctl import DrainPolicy, Portion, Verdict, check, plan_drain
from clusterctl.model.budgets import Budget
from support.survival import random_cluster

POLICY = DrainPolicy(force=True, delete_local_data=True, directed=True)


def troubled_cluster(seed):
    rng, cluster = random.Random(seed), random_cluster(seed, claims=(3, 9), pools=seed % 5 == 0)
    budgets = {}
    for name in rng.sample(["a", "b"], rng.randint(0, 2)):
        setting = {rng.choice(["max_unavailable", "min_available"]): Portion(rng.randint(0, 2))}
        budgets[name] = Budget(name, tuple(rng.sample(list(cluster.jobs), 2)), **setting)
    claims = {
        name: claim._replace(
            healthy=rng.random() < 0.85,
            phase=rng.choice(["running"] * 12 + ["starting", "terminating"]),
        )
        for name, claim in cluster.claims.items()
    }
    return replace(cluster, budgets=budgets, claims=claims)


@pytest.mark.parametrize("seed", range(60))
def test_a_machine_is_blamed_if_and_only_if_it_cannot_be_drained(seed):
    cluster = troubled_cluster(seed)
    findings = check(cluster).findings
    named = {machine for each in findings for machine in each.machines}
    blamed = {machine for each in findings if each.severity == "error" for machine in each.machines}
    for machine, agents in cluster.machines.items():
        if any(agent.state != "down" for agent in agents):
            verdict = plan_drain(cluster, [machine], POLICY).verdict
            assert machine not in blamed if verdict is Verdict.OK else machine in named
