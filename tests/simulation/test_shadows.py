from random import Random

import pytest

from support.cli import SAMPLES, ask, run

WORKLIFE = (SAMPLES / "worklife.yaml").read_text()


def pool(slots, jobs, events="[]"):
    agents = ", ".join(f"{{id: s{n}, resources: {{cpus: 2}}}}" for n in range(slots))
    users = "frameworks: [{id: ann}, {id: bo}]"
    return f"agents: [{agents}]\njobs: [{jobs}]\nevents: {events}\n{users}"


def counted(snapshot, *flags, names=("claims", "shadows")):
    counters = ask(snapshot, "simulate", *flags)["counters"]
    return tuple(counters[name] for name in names)


# Recorded on HTCondor 25.7.2: 30 jobs of `sleep 2` on two static slots.
@pytest.mark.parametrize(
    ("claim", "shadow", "claims", "shadows", "reuses", "closed"),
    [
        (1200, 3600, 2, 2, 28, 0),
        (5, 3600, 10, 10, 20, 10),
        (0, 3600, 30, 30, 0, 30),
        (1200, 5, 2, 10, 20, 0),
        (1200, 0, 2, 30, 0, 0),
    ],
)
def test_the_recorded_worklife_table(claim, shadow, claims, shadows, reuses, closed):
    flags = ["--claim-worklife", claim, "--shadow-worklife", shadow]
    names = ("claims", "shadows", "shadow_reuses", "exit_115", "finished")
    assert counted(WORKLIFE, *flags, names=names) == (claims, shadows, reuses, closed, 30)


@pytest.mark.parametrize("seed", range(15))
def test_claims_and_shadows_follow_from_arithmetic(seed):
    random = Random(seed)
    slots, each, runtime = random.randint(1, 4), random.randint(1, 25), random.choice([10, 60, 600])
    per_claim, per_shadow = random.randint(1, 8), random.randint(1, 8)
    claims = [min(per_claim, each - done) for done in range(0, each, per_claim)]
    shadows = sum(-(-jobs // per_shadow) for jobs in claims)
    snapshot = pool(
        slots, f"{{id: j, resources: {{cpus: 2}}, runtime: {runtime}, pending: {slots * each}}}"
    )
    flags = [
        "--claim-worklife",
        (per_claim - 0.5) * runtime,
        "--shadow-worklife",
        (per_shadow - 0.5) * runtime,
    ]
    assert counted(snapshot, *flags) == (slots * len(claims), slots * shadows)


def test_a_negative_worklife_is_no_limit():
    snapshot = pool(1, "{id: j, resources: {cpus: 2}, runtime: 2h, pending: 5}")
    assert counted(snapshot) == (5, 5)
    assert counted(snapshot, "--claim-worklife", "-1") == (1, 5)
    assert counted(snapshot, "--claim-worklife", "-1", "--shadow-worklife", "-1") == (1, 1)


@pytest.mark.parametrize(
    ("second", "claims"),
    [
        ("framework: ann, resources: {cpus: 1}", 1),
        ("framework: bo, resources: {cpus: 2}", 2),
    ],
)
def test_a_claim_serves_only_its_own_user(second, claims):
    first = "{id: a, framework: ann, resources: {cpus: 2}, runtime: 2, pending: 1}"
    assert counted(pool(1, f"{first}, {{id: b, {second}, runtime: 2, pending: 1}}"))[0] == claims


@pytest.mark.parametrize(("static", "claims"), [("", 2), (", max_claims: 1", 1)])
def test_a_larger_job_needs_a_new_claim_unless_the_slot_is_static(static, claims):
    snapshot = f"""
agents: [{{id: s, resources: {{cpus: 2}}{static}}}]
jobs:
  - {{id: small, resources: {{cpus: 1}}, runtime: 2, pending: 1, priority: 1}}
  - {{id: large, resources: {{cpus: 2}}, runtime: 2, pending: 1}}
"""
    assert counted(snapshot)[0] == claims


def test_other_schedulers_reuse_no_claims():
    assert counted(WORKLIFE.replace("htcondor", "kubernetes"))[0] == 30


def test_reuse_across_claims_idles_for_longer_than_it_saves():
    result = ask(WORKLIFE, "simulate", "--claim-worklife", 5, "--interval", 0, "--compare")
    today, across, _ = result["compared"]
    assert [each["counters"]["shadows"] for each in result["compared"]] == [10, 2, 10]
    # Eight shadows are not spawned, at 0.05 s each; each waits out a claim's 0.2 s instead.
    assert today["overhead"]["spawning"] - across["overhead"]["spawning"] == pytest.approx(0.4)
    assert (today["overhead"]["shadows_idle"], across["overhead"]["shadows_idle"]) == (0, 1.6)


@pytest.mark.parametrize(
    ("event", "code"), [("{at: 5, do: evict}", 107), ("{at: 0, do: refuse}", 108)]
)
@pytest.mark.parametrize(
    ("policy", "shadows"), [("same-claim", 2), ("across-claims", 2), ("after-errors", 1)]
)
def test_only_the_fallback_keeps_a_shadow_after_an_error(event, code, policy, shadows):
    snapshot = pool(1, "{id: j, resources: {cpus: 2}, runtime: 10, pending: 1}", f"[{event}]")
    names = ("claims", "shadows", f"exit_{code}", "finished")
    assert counted(snapshot, "--shadow-reuse", policy, names=names) == (2, shadows, 1, 1)


def test_the_comparison_is_a_table_with_a_column_for_each_policy():
    out = run("simulate", "--compare", "-f", SAMPLES / "worklife.yaml", "--claim-worklife", 5).out
    rows = [line.split() for line in out.splitlines()]
    assert ["same-claim", "across-claims", "after-errors"] in rows
    assert ["Shadows", "spawned", "10", "2", "10"] in rows
