"""Random clusters for the allocator, and a slow, plain allocator to compare it with."""

from collections import Counter
from fractions import Fraction

from clusterctl.model.agents import Agent
from clusterctl.model.clock import HOUR
from clusterctl.model.cluster import Cluster, by_id
from clusterctl.model.constraints import Peers, Spread, Taint, Toleration
from clusterctl.model.jobs import Claim, Job
from clusterctl.model.maintenance import Unavailability, Window
from clusterctl.model.resources import GIB
from clusterctl.model.roles import Framework, Role

ROLES = ("a", "a/x", "a/y", "b", "b/x/deep", "c")
FRAMEWORKS = {f"f{n}": role for n, role in enumerate((*ROLES, "a/x", "c", None, None))}


def random_agent(rng, name, reservations=False):
    size = {"cpus": rng.choice([2, 4, 8]) * 1000, "mem": rng.choice([4, 8, 16]) * GIB}
    reserved = reservations and rng.random() < 0.4
    return Agent(
        name,
        name,
        size | ({"gpus": 2000} if rng.random() < 0.25 else {}),
        {"zone": rng.choice("xyz"), "row": rng.choice("12")},
        rng.choice(["up"] * 8 + ["cordoned", "down"]),
        (Taint("spot"),) * (rng.random() < 0.15),
        max_claims=rng.choice([None, None, None, 3]),
        reservations={rng.choice(ROLES): {"cpus": 2000}} if reserved else {},
    )


def random_role(rng, name):
    guarantee = {"cpus": rng.randint(1, 8) * 1000} if rng.random() < 0.25 else {}
    limit = {"cpus": rng.randint(8, 14) * 1000} if rng.random() < 0.3 else {}
    return Role(name, rng.choice([500, 1000, 1000, 3000]), guarantee, limit)


def random_job(rng, name, others, gangs=False):
    size = {"cpus": rng.choice([500, 1000, 1000, 3000]), "mem": rng.choice([1, 1, 5]) * GIB}
    peers = (rng.choice([name, *others]),)
    rules = [
        {"require": {"zone": ("x", "y")}},
        {"tolerations": (Toleration("spot"),)},
        {"max_per": {rng.choice(["machine", "zone"]): rng.randint(1, 2)}},
        {"anti_affinity": (Peers(rng.choice(["machine", "zone"]), peers),)},
        {"affinity": (Peers("zone", peers),)},
        {"spread": (Spread("zone", jobs=(name, *peers)),)},
        {"runtime": 2 * HOUR},
        {"resources": size | {"gpus": 1000}},
        *[{}] * 6,
    ]
    framework, pending = rng.choice([*FRAMEWORKS, None]), rng.randint(0, 7)
    job = Job(name, framework=framework, resources=size, pending=pending)
    gang = gangs and rng.random() < 0.2
    return job._replace(priority=rng.choice([0, 0, 5]), gang=gang, **rng.choice(rules))


def random_cluster(rng, agents=6, jobs=10, reservations=False, gangs=False):
    machines = [random_agent(rng, f"m{n}", reservations) for n in range(agents)]
    names = [f"j{n}" for n in range(jobs)]
    window = Window("w", ("m0", "m1"), Unavailability(HOUR, 2 * HOUR))
    return Cluster(
        agents=by_id(machines),
        roles=by_id(random_role(rng, name) for name in ROLES),
        frameworks=by_id(Framework(name, role=role) for name, role in FRAMEWORKS.items()),
        jobs=by_id(random_job(rng, name, names, gangs) for name in names),
        claims=by_id(Claim(f"old{n}", rng.choice(names), f"m{n}") for n in range(agents // 2)),
        maintenance={"w": window} if rng.random() < 0.5 else {},
    )


class PlainAllocator:
    """Works every choice out from nothing, with fractions. It knows no reservations or gangs."""

    def __init__(self, ledger, strategy):
        self.ledger, self.strategy = ledger, strategy
        self.roles = dict(ledger.cluster.roles)
        self.given = Counter()
        self.now = 0
        for claim in ledger.claims.values():
            self.count(claim)

    def path(self, job):
        parts = (FRAMEWORKS.get(job.framework) or "").split("/")
        roles = ["/".join(parts[: n + 1]) for n in range(len(parts)) if parts[0]]
        own = "/".join([*roles[-1:], "."])
        return [*roles, own, f"{own}/{job.framework or ''}"]

    def count(self, claim):
        self.given.update(self.path(self.ledger.jobs[claim.job]))

    def choose(self, waiting):
        """The next of the jobs to be served, and its agent. `waiting` is oldest first."""
        jobs = [self.ledger.jobs[name] for name in waiting]
        held = Counter()
        for claim in self.ledger.claims.values():
            held.update(self.charges(self.ledger.jobs[claim.job]))
        for job in sorted(jobs, key=lambda job: self.rank(job, held)):
            if self.allowed(job, held) and (nodes := self.homes(job)):
                best = min(nodes, key=lambda n: (self.strategy.key(n, self.ledger), n.index))
                return job.id, best.id
        return None

    def charges(self, job):
        return {(at, name): n for at in self.path(job) for name, n in job.resources.items()}

    def rank(self, job, held):
        size = Counter()
        for node in self.ledger.nodes.values():
            size.update(node.agent.resources if node.state != "down" else {})
        places, owed = [], False
        for at in self.path(job):
            role = self.roles.get(at, Role(at))
            share = max((Fraction(held[at, name], size[name]) for name in size), default=0)
            places.append((Fraction(share, role.weight), self.given[at], at))
            owed |= any(held[at, name] < least for name, least in role.guarantee.items())
        return not owed, places, -job.priority

    def allowed(self, job, held):
        after = held + Counter(self.charges(job))
        for at in self.path(job):
            if after[at, "cpus"] > self.roles.get(at, Role(at)).limit.get("cpus", float("inf")):
                return False
            if limit := self.roles.get(at, Role(at)).limit.get("cpus"):
                then, now = (limit - h[at, "cpus"] - self.below(at, h) for h in (held, after))
                if now < min(0, then):
                    return False
        nodes = [node for node in self.ledger.nodes.values() if node.state == "up"]
        free = sum(max(0, self.ledger.free(node)["cpus"]) for node in nodes)
        surplus = free - self.required("", held)
        left = free - job.resources["cpus"] - self.required("", after)
        return left >= min(0, surplus)

    def required(self, role, held):
        """The cpus that it takes to meet the guarantees at and below a role."""
        own = self.roles.get(role, Role(role)).guarantee.get("cpus", 0) - held[role, "cpus"]
        return max(own, self.below(role, held))

    def below(self, role, held):
        children = [name for name in (*ROLES, "b/x") if name.rpartition("/")[0] == role]
        return sum(self.required(child, held) for child in children)

    def homes(self, job):
        window = self.ledger.cluster.maintenance.get("w")
        closed = window.machines if window and job.runtime and self.now < 3 * HOUR else ()
        shape, nodes = self.ledger.shape(job.id), self.ledger.nodes.values()
        return [node for node in nodes if node.id not in closed and self.ledger.fits(shape, node)]
