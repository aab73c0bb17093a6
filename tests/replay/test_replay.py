import pytest

from support.cli import SAMPLES, ask, run
from support.races import scenario

RACE = (SAMPLES / "race.yaml").read_text()
SHORT_JOB = (SAMPLES / "race-short-job.yaml").read_text()
QUEUED = "advertise; match a; request-claim a; advertise; match b; request-claim b"


def outcomes(result):
    return [request["outcome"] for request in result["requests"]]


def ids(moment):
    return [moment["ids"][role] for role in ("current", "preempting", "next_preempting")]


@pytest.mark.parametrize(
    ("snapshot", "policy", "outcome", "verdict"),
    [
        (RACE, "discard", "refused", "fail"),
        (RACE, "keep", "pending", "ok"),
        (RACE, "restore", "pending", "ok"),
        (SHORT_JOB, "discard", "refused", "fail"),
        (SHORT_JOB, "keep", "refused", "fail"),
        (SHORT_JOB, "restore", "granted", "ok"),
    ],
)
def test_each_fix_saves_one_more_form_of_the_fetch_race(snapshot, policy, outcome, verdict):
    result = ask(snapshot, "replay", "--claim-policy", policy)
    assert (outcomes(result), result["verdict"]) == ([outcome], verdict)


def test_ids_are_numbered_as_the_real_startd_numbered_them():
    # In StartLog.race.forced the fetched claims are #2 and #7, and #1 and #6 are refused.
    result = ask(
        scenario(
            "advertise; match a; fetch; request-claim a; exit; advertise; match a; request-claim a;"
            "exit; advertise; match a; fetch; exit; request-claim a"
        ),
        "replay",
    )
    assert [(r["id"], r["lost"]) for r in result["requests"]] == [(1, True), (4, False), (6, True)]
    assert [m["ids"]["current"] for m in result["timeline"] if m["do"] == "fetch"] == [2, 7]


def test_a_refusal_names_the_event_that_destroyed_the_id():
    (request,) = ask(SHORT_JOB, "replay", "--claim-policy", "keep")["requests"]
    assert request["because"] == {"at": 3, "do": "exit", "agent": "slot1"}
    out = run("replay", "-f", SAMPLES / "race-short-job.yaml").out
    assert "#1 was destroyed by the fetch at 1s (line 10)" in out
    assert "with --claim-policy restore this request is accepted" in out


def test_an_id_that_somebody_used_is_refused_but_not_lost():
    result = ask(
        scenario("advertise; match a; match b; request-claim a; request-claim b"), "replay"
    )
    assert (outcomes(result), result["verdict"]) == (["granted", "refused"], "ok")
    assert "used by the request-claim by a" in result["requests"][1]["reason"]


def test_a_higher_rank_displaces_the_waiting_claim_as_in_the_recorded_preemption():
    script = f"{QUEUED}; advertise; match c; request-claim c rank=5; vacate; exit"
    result = ask(scenario(script), "replay")
    assert outcomes(result) == ["granted", "pending", "pending"]
    *_, displacing, vacating, last = result["timeline"]
    assert (ids(displacing), displacing["destroyed"]) == ([1, 3, 4], [2])
    assert vacating["path"] + last["path"] == [
        "Preempting/Vacating",
        "Claimed/Idle",
        "Claimed/Busy",
    ]
    assert last["running"] == [{"schedd": "c", "fetched": False}]
    assert "displaces b" in run("replay", "-f", "-", stdin=scenario(script)).out


def test_a_lower_rank_is_refused_and_leaves_the_id_on_offer():
    script = (
        "fetch rank=3; advertise; match a; match b; request-claim a rank=2; request-claim b rank=3"
    )
    result = ask(scenario(script), "replay")
    assert (outcomes(result), result["verdict"]) == (["refused", "pending"], "ok")
    assert result["requests"][0]["reason"] == "rank 2 is below the 3 of the fetched job"


@pytest.mark.parametrize(("rank", "activity"), [(0, "Busy"), (1, "Retiring")])
def test_fetched_work_needs_a_strictly_higher_rank_to_preempt(rank, activity):
    result = ask(scenario(f"advertise; match a; request-claim a; fetch rank={rank}"), "replay")
    assert result["timeline"][-1]["activity"] == activity


def test_a_slot_that_is_preempting_loses_a_match():
    result = ask(scenario(f"{QUEUED}; advertise; match c; vacate; request-claim c"), "replay")
    assert (result["verdict"], result["requests"][-1]["lost"]) == ("fail", True)
    assert "Preempting" in result["requests"][-1]["reason"]


@pytest.mark.parametrize(
    ("script", "outcome"),
    [
        ("advertise; match a; notify a; @122 request-claim a", "granted"),
        ("advertise; match a; notify a; @123 request-claim a", "refused"),
        ("advertise; match a; @9000 request-claim a", "granted"),
        ("fetch; advertise; match a; notify a; @200 request-claim a", "refused"),
    ],
)
def test_a_match_times_out_only_after_a_notice(script, outcome):
    assert outcomes(ask(scenario(script), "replay")) == [outcome]


def test_the_timeout_appears_in_the_timeline_and_a_claim_cancels_it():
    late = scenario("advertise; match a; notify a; @50 request-claim a")
    timeline = ask(late, "replay", "--match-timeout", "30s")["timeline"]
    assert [(m["at"], m["do"], m["state"]) for m in timeline[2:4]] == [
        (2, "notify", "Matched"),
        (32, "match-timeout", "Unclaimed"),
    ]
    claimed = ask(scenario("advertise; match a; notify a; request-claim a; @500 exit"), "replay")
    assert "match-timeout" not in [moment["do"] for moment in claimed["timeline"]]


def test_concurrent_claims_never_overcommit_a_machine():
    result = ask((SAMPLES / "race-for-room.yaml").read_text(), "replay")
    answers = [(request["schedd"], request["outcome"]) for request in result["requests"]]
    assert answers == [
        ("x", "granted"),
        ("y", "refused"),
        ("z", "refused"),
        ("y", "refused"),
        ("z", "granted"),
    ]
    for refusal in (result["requests"][1], result["requests"][3]):
        assert "2 cpus short, as x holds 3 cpus" in refusal["reason"]
    held = [sum(part["resources"]["cpus"] for part in m["running"]) for m in result["timeline"]]
    assert (max(held), held[-1], result["verdict"]) == (4, 4, "ok")


def test_an_exit_frees_its_part_and_a_request_without_a_size_takes_all():
    script = (
        "advertise; match a; request-claim a cpus=1; advertise; match b; request-claim b;"
        "exit a; match b; request-claim b"
    )
    result = ask(scenario(script, {"cpus": 4}), "replay")
    assert outcomes(result) == ["granted", "refused", "granted"]
    assert result["timeline"][-1]["running"][0]["resources"] == {"cpus": 4}


def test_the_snapshots_own_claims_take_room():
    snapshot = scenario("advertise; match a; request-claim a cpus=2", {"cpus": 4})
    snapshot += "jobs: [{id: j, resources: {cpus: 3}}]\nclaims: [{id: c, job: j, agent: slot1}]"
    assert outcomes(ask(snapshot, "replay")) == ["refused"]


def test_agents_do_not_share_ids_or_matches():
    snapshot = """
agents: [{id: one}, {id: two}]
events:
  - {at: 0, do: advertise, agent: one}
  - {at: 0, do: advertise, agent: two}
  - {at: 1, do: match, agent: one, schedd: s}
  - {at: 1, do: match, agent: two, schedd: s}
  - {at: 2, do: fetch, agent: one}
  - {at: 2.5, do: request-claim, agent: two, schedd: s}
  - {at: 3, do: request-claim, agent: one, schedd: s}
"""
    requests = ask(snapshot, "replay")["requests"]
    answers = [(each["at"], each["agent"], each["outcome"]) for each in requests]
    assert answers == [(2.5, "two", "granted"), (3, "one", "refused")]


def test_compare_goes_on_when_only_some_policies_allow_an_event():
    snapshot = scenario("advertise; fetch; match a; request-claim a; exit; exit")
    result = ask(snapshot, "replay", "--compare", "--claim-policy", "keep")
    assert result["verdict"] == "ok"
    assert [
        (each["policy"], each["verdict"], "impossible" in each) for each in result["compared"]
    ] == [
        ("discard", "fail", True),
        ("keep", "ok", False),
        ("restore", "ok", False),
    ]
    assert (
        "refused, lost  pending  pending" in run("replay", "-f-", "--compare", stdin=snapshot).out
    )


@pytest.mark.parametrize("flags", [[], ["--compare"], ["--explore"]])
@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("advertise; exit", ":5: exit at 1s is impossible while slot1 is Unclaimed/Idle"),
        ("match a", ":4: match at 0s is impossible while slot1 is Unclaimed/Idle: nothing has"),
        ("fetch; request-claim a", "by a at 1s is impossible while slot1 is Claimed/Busy: a holds"),
        ("fetch; vacate", "no job is retiring"),
        ("match-timeout", "no match timer runs"),
        ("@5 advertise; @4 fetch", ":5: fetch at 4s comes after advertise at 5s"),
        ("advertize", "did you mean 'advertise'?"),
        ("advertise agent=slot9", ":4: this event names the unknown agent 'slot9'"),
        ("advertise; match", "`match` needs a `schedd`"),
        ("advertise rank=1", "`advertise` takes no `rank`"),
        ("fail", "is an event for `simulate`"),
        ("fetch; advertise; match a; request-claim a cpus=1", "have no `resources`"),
    ],
)
def test_bad_events_are_named_with_their_line(script, words, flags):
    outcome = run("replay", "-f", "-", *flags, stdin=scenario(script))
    assert (outcome.status, outcome.out) == (2, "")
    assert words in outcome.err


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ([], "no events"),
        (["--depth", "3"], "--depth needs --schedds"),
        (["--save-counterexample", "x"], "needs --explore"),
        (["--startlog", "x"], "--file does not go with --startlog"),
    ],
)
def test_bad_usage(flags, words):
    outcome = run("replay", "-f", "-", *flags, stdin="agents: [{id: a}]")
    assert outcome.status == 2
    assert words in outcome.err


@pytest.mark.parametrize("form", ["yaml", "toml"])
def test_every_output_format_has_the_outcome(form):
    outcome = run("replay", "-f", SAMPLES / "race.yaml", "--explore", "--compare", "-o", form)
    assert outcome.status == 1
    assert "refused" in outcome.out


def test_an_event_that_only_another_policy_allows_says_so():
    sample = (SAMPLES / "race.yaml").read_text() + "  - {at: 20, do: exit}\n"
    outcome = run("replay", "-f", "-", stdin=sample)
    assert outcome.status == 2
    assert "request-claim by s1 at 3s was refused" in outcome.err
    assert "--claim-policy keep" in outcome.err
