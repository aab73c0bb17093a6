"""A drain as a CP-SAT model, and as best-fit-decreasing. Both use the referee's rules."""

from collections import defaultdict

from ortools.sat.python import cp_model

from benchmarks.referee import State


def _emptied(snapshot):
    """The state without the claims of the machines labelled drain=yes; those claims; the rest."""
    state = State(snapshot)
    drained = {name for name, agent in state.agents.items() if "drain" in agent["labels"]}
    claims = sorted(claim for agent in drained for claim in state.on[agent])
    for claim in claims:
        state.evict(claim)
    return state, claims, [name for name in state.agents if name not in drained]


def cp_sat(snapshot, seconds=60):
    """Whether the claims can all be placed; None if the solver runs out of time."""
    state, claims, kept = _emptied(snapshot)
    model, on = cp_model.CpModel(), defaultdict(list)
    for claim in claims:
        job = state.job_of[claim]
        choices = {a: model.new_bool_var("") for a in kept if state.objection(job, a) is None}
        model.add_exactly_one(choices.values())
        for agent, chosen in choices.items():
            on[agent].append((job, chosen))
    for agent, guests in on.items():
        for name, free in state.free[agent].items():
            model.add(sum(state.size[job][name] * chosen for job, chosen in guests) <= free)
        for limited in {job for job, _ in guests if "max_per" in state.jobs[job]}:
            model.add_at_most_one(chosen for job, chosen in guests if job == limited)
    solver = cp_model.CpSolver()
    solver.parameters.max_time_in_seconds = seconds
    solver.parameters.num_workers = 1 if len(kept) < 20 else 8
    status = solver.solve(model)
    return None if status == cp_model.UNKNOWN else status != cp_model.INFEASIBLE


def best_fit_decreasing(snapshot):
    """Whether the greedy rule places every claim."""
    state, claims, kept = _emptied(snapshot)
    sizes = {claim: state.size[state.job_of[claim]] for claim in claims}
    for claim in sorted(claims, key=lambda c: (sizes[c]["cpus"], sizes[c]["mem"]), reverse=True):
        job = state.job_of[claim]
        fitting = [agent for agent in kept if state.objection(job, agent) is None]
        if not fitting:
            return False
        state.place(claim, job, min(fitting, key=lambda agent: state.free[agent]["cpus"]))
    return True
