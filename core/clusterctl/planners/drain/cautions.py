"""What an operator should know about a plan that holds."""

from collections import Counter
from collections.abc import Iterator

from clusterctl.model.cluster import Cluster
from clusterctl.model.constraints import CORDON, tolerates
from clusterctl.model.errors import Notice
from clusterctl.model.plans import DrainPlan, Move
from clusterctl.model.words import counted, listed

_FATES = {
    "finish": ("batch", "will be stopped and go back to pending"),
    "lose": ("would-be-lost", "will be evicted for good"),
    "yield": ("expendable", "will give up the room and go back to pending"),
    "wait": ("waiting", "will stay down until the machine is back"),
}


def cautions(cluster: Cluster, plan: DrainPlan) -> list[Notice]:
    """One notice for each job and cause. The cluster holds the plan's additions."""
    moves: dict[str, list[Move]] = {}
    for wave in plan.waves:
        for step in wave.steps:
            for move in step:
                moves.setdefault(cluster.claims[move.claim].job, []).append(move)
    notices = [n for job in sorted(moves) for n in _about_job(cluster, plan, job, moves[job])]
    notices += _outages(cluster, plan)
    if plan.policy.assume_movable:
        notices.append(Notice("assumed", "--assume-movable", "every unknown fit was taken as yes"))
    drained = {a.id for wave in plan.waves for m in wave.machines for a in cluster.machines[m]}
    if offers := [offer.id for offer in cluster.offers.values() if offer.agent in drained]:
        notices.append(Notice("offers", offers[0], f"offers are rescinded: {listed(offers)}"))
    pending = sum(job.pending for job in cluster.jobs.values())
    if pending and cluster.scheduler and len(plan.waves) > 1 and moves:
        message = f"{counted(pending, 'pending instance')} may take room that later waves count on"
        notices.append(Notice("pending", "cluster", message))
    return notices


def _about_job(cluster: Cluster, plan: DrainPlan, name: str, moves: list[Move]) -> Iterator[Notice]:
    job = cluster.jobs[name]

    def those(fate: str) -> str:
        return listed(dict.fromkeys(move.claim for move in moves if move.fate == fate))

    fates = {move.fate for move in moves}
    for fate, (rule, text) in _FATES.items():
        if fate in fates:
            yield Notice(rule, name, f"{those(fate)} {text}")
    if "move" not in fates:
        return
    if not job.safe_to_evict:
        yield Notice("lost-work", name, f"{those('move')} will start again from the beginning")
    if job.local_data:
        yield Notice("local-data", name, f"{those('move')} will lose the data in an emptyDir")
    if tolerates(job.tolerations, CORDON) and not plan.policy.directed:
        text = "tolerates the cordon, so it may land on the drained machine again"
        yield Notice("tolerates-cordon", name, f"{name} {text}; narrow its toleration")


def _outages(cluster: Cluster, plan: DrainPlan) -> Iterator[Notice]:
    """Workloads that have no healthy instance during some step."""
    agents = cluster.agents
    serving = {
        claim.id: cluster.jobs[claim.job].lasting_name
        for claim in cluster.claims.values()
        if claim.healthy and claim.phase == "running" and agents[claim.agent].state != "down"
    }
    healthy, outages = Counter(serving.values()), set()
    for wave in plan.waves:
        waiting: Counter[str] = Counter()
        for step in wave.steps:
            stopped = [m for m in step if m.fate in ("move", "wait") and m.claim in serving]
            down = Counter(serving[move.claim] for move in stopped)
            outages |= {
                name for name, count in down.items() if count + waiting[name] >= healthy[name]
            }
            waiting.update(serving[move.claim] for move in stopped if move.fate == "wait")
    for name in sorted(outages):
        why = "its only healthy instance" if healthy[name] == 1 else "all its healthy instances"
        yield Notice("outage", name, f"{name} is down for a while: the plan evicts {why}")
