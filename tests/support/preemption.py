"""Small random clusters for preemption, and exhaustive search to judge the answers by."""

import random
from itertools import combinations, count, product
from math import inf

from clusterctl.model.agents import Agent
from clusterctl.model.budgets import Budget, Portion
from clusterctl.model.cluster import Cluster, by_id
from clusterctl.model.constraints import HostPort, Peers, Spread
from clusterctl.model.jobs import Claim, Job
from clusterctl.placement.ledger import Ledger

NOW = 100


def _rules(rng, others):
    per = rng.choice(["machine", "machine", "zone"])
    return rng.choice(
        [
            {"host_ports": (HostPort(80),)},
            {"max_per": {per: rng.randint(1, 2)}},
            {"anti_affinity": (Peers(per, (rng.choice(others),)),)},
            {"affinity": (Peers(per, (rng.choice(others),)),)},
            {"spread": (Spread(per, 1, tuple(rng.sample(others, 2))),)},
            {"require": {"zone": ("a",)}},
        ]
    )


def _size(rng, most):
    return {"cpus": 1000 * rng.randint(1, most), "gpus": 1000 * rng.randint(0, most)}


def small_cluster(seed, pending, rules=0.5):
    """Three full agents, and waiting jobs with these numbers of instances."""
    rng = random.Random(seed)
    names = [f"j{n}" for n in range(5)]
    jobs = [
        Job(
            name,
            resources=_size(rng, 3),
            priority=rng.choice([0, 0, 1, 2]),
            preemptible=rng.random() < 0.9,
            **(_rules(rng, names) if rng.random() < rules / 2 else {}),
        )
        for name in names
    ]
    waiting = [
        Job(
            f"w{n}",
            resources=_size(rng, 4),
            priority=rng.choice([2, 3, 3]),
            pending=instances,
            gang=rng.random() < 0.5,
            **(_rules(rng, [*names, f"w{n}"]) if rng.random() < rules else {}),
        )
        for n, instances in enumerate(pending)
    ]
    agents, claims = [], []
    for number in range(3):
        held = rng.choices(jobs, k=rng.randint(2, 4))
        size = {
            name: sum(job.resources[name] for job in held) + 1000 * rng.randint(0, 2)
            for name in ("cpus", "gpus")
        }
        slots = len(held) if rng.random() < 0.15 else None
        name = f"a{number}"
        agents.append(Agent(name, name, size, {"zone": rng.choice("ab")}, max_claims=slots))
        claims += [Claim(f"{name}.{n}", j.id, name, rng.randrange(NOW)) for n, j in enumerate(held)]
    budgets = [
        Budget(f"b{n}", tuple(rng.sample(names, 2)), Portion(rng.randint(0, 2)))
        for n in range(rng.randint(0, 2))
    ]
    return Cluster(
        now=NOW,
        agents=by_id(agents),
        jobs=by_id([*jobs, *waiting]),
        claims=by_id(claims),
        budgets=by_id(budgets),
    )


def harm_of(cluster, victims):
    """Top priority, number and running time."""
    claims = [cluster.claims[name] for name in victims]
    top = max((cluster.jobs[claim.job].priority for claim in claims), default=-inf)
    return top, len(claims), sum(cluster.now - claim.started for claim in claims)


def overdraft(cluster, victims):
    return sum(
        max(0, sum(cluster.claims[v].job in b.jobs for v in victims) - b.max_unavailable.number)
        for b in cluster.budgets.values()
    )


def _needed_sets(ledger, job, node):
    """The sets of victims that let the job in, and of which no part does."""
    jobs = ledger.jobs
    lower = [
        name
        for name, claim in node.claims.items()
        if name in ledger.cluster.claims
        and jobs[claim.job].preemptible
        and jobs[claim.job].priority < job.priority
    ]
    found = []
    for victims in (each for size in range(len(lower) + 1) for each in combinations(lower, size)):
        with ledger.trial():
            for name in victims:
                ledger.evict(name)
            smaller = any(set(each) <= set(victims) for each in found)
            if not smaller and ledger.fits(ledger.shape(job.id), node):
                found.append(victims)
    return found


def _keeps_its_friends(ledger, name):
    with ledger.trial():
        claim = ledger.evict(name)
        reasons = ledger.reasons(ledger.shape(claim.job), ledger.nodes[claim.agent])
        return all(reason.rule != "affinity" for reason in reasons)


def every_plan(cluster, break_budgets=False):
    """Each way to give every pending instance a slot: lists of (job, victims), in any order."""
    ledger = Ledger(cluster)

    def extend(left, plan):
        if not left:
            yield plan
        for job, node in product(by_id(left).values(), ledger.nodes.values()):
            rest = left.copy()
            rest.remove(job)
            for victims in _needed_sets(ledger, job, node):
                longer = [*plan, (job, victims)]
                if not break_budgets and overdraft(cluster, victims_of(longer)):
                    continue
                with ledger.trial():
                    for name in victims:
                        ledger.evict(name)
                    earlier = (f"new{n}" for n in range(len(plan)) if victims)
                    if all(_keeps_its_friends(ledger, name) for name in earlier):
                        ledger.place(Claim(f"new{len(plan)}", job.id, node.id))
                        yield from extend(rest, longer)

    return extend([job for job in cluster.jobs.values() for _ in range(job.pending)], [])


def victims_of(plan):
    return [name for _, victims in plan for name in victims]


def snapshot(agents, jobs, running, more=""):
    """Text from the fields of agents and jobs by id, and the jobs that run on each agent."""
    numbers = {job: count() for job in jobs}
    claims = [
        f"{{id: {job}.{next(numbers[job])}, job: {job}, agent: {agent}}}"
        for agent, names in running.items()
        for job in names.split()
    ]
    lines = [
        f"{section}: [{', '.join(f'{{id: {name}, {text}}}' for name, text in records.items())}]"
        for section, records in (("agents", agents), ("jobs", jobs))
    ]
    return "\n".join([*lines, f"claims: [{', '.join(claims)}]", more])


def cpus(number, rest=""):
    return f"resources: {{cpus: {number}}}, {rest}"


def slots(result):
    """Those of a JSON result, as (job, agent, victims in order of name)."""
    return [(s["job"], s["agent"], " ".join(sorted(s["victims"]))) for s in result["slots"]]
