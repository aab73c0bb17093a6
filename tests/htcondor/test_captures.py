"""The recorded pool, against what was counted and observed when it was recorded."""

import itertools
import json
import random

import pytest

from clusterctl.formats.loader import load, loads
from clusterctl.formats.snapshot import write_snapshot
from clusterctl.model.clock import SECOND
from clusterctl.model.resources import UNIT
from support.cli import SAMPLES, run
from support.damage import BOTH_OUTCOMES, outcome_of
from support.htcondor import BUSY, CAPTURES, captured, files, pool, without_library

SLOTS, QUEUE = BUSY / "condor_status.json", BUSY / "condor_q.json"
USERS = BUSY / "condor_userprio.long"


def status(*flags):
    outcome = run("status", "-o", "json", *flags)
    assert outcome.status == 0, outcome.err
    return outcome.json, outcome.err


@pytest.mark.parametrize("suffix", ["json", "long"])
def test_totals(suffix):
    result, warnings = status(*files(suffix=suffix))
    assert [result[key] for key in ("machines", "claims", "pending")] == [4, 13, 6]
    names = ("cpus", "mem", "gpus", "licenses")
    assert [result["total"][name] for name in names] == [36, 122880, 2, 3]
    assert [result["used"][name] for name in names] == [22, 63360, 2, 2]
    assert not warnings


def test_format_order_and_library_make_no_difference():
    expected = load(SLOTS, QUEUE, USERS).cluster
    long = (BUSY / "condor_status.long", BUSY / "condor_q.long", USERS)
    with without_library():
        for paths in (*itertools.permutations(long), (USERS, QUEUE, SLOTS)):
            assert write_snapshot(load(*paths).cluster) == write_snapshot(expected)
    assert not any(job.unmodelled for job in expected.jobs.values())


@pytest.mark.parametrize("folder", ["busy", "draining", "drained", "preempting"])
def test_import_reads_back(folder):
    cluster = load(*sorted((CAPTURES / folder).glob("*.json")), USERS).cluster
    assert loads(write_snapshot(cluster)).cluster == cluster


@pytest.mark.parametrize("nothing", ["", "\n", "[\n]\n"])
def test_no_output_from_condor_q_is_an_empty_queue(nothing):
    cluster = loads(nothing, SLOTS.read_text()).cluster
    assert len(cluster.claims) == 13
    assert not any(job.pending for job in cluster.jobs.values())


def test_slots_alone_reveal_the_jobs_own_retirement():
    limits = {job.id: job.retirement for job in load(SLOTS).cluster.jobs.values()}
    assert {job: limit // SECOND for job, limit in limits.items() if limit is not None} == {
        "2.0": 110,
        "3.0": 140,
        "4.0": 0,
    }


@pytest.mark.parametrize("paths", [(SLOTS,), (SLOTS, QUEUE, USERS)])
def test_groups_pay_for_their_slots(paths):
    cluster, held = load(*paths).cluster, {}
    for claim in cluster.claims.values():
        job = cluster.jobs[claim.job]
        payer = cluster.role_of(job), job.framework
        held[payer] = held.get(payer, 0) + claim.size(job)["cpus"] / UNIT
    assert held == {
        ("physics", "physics.alice"): 10,
        ("biology", "biology.bob"): 7,
        ("chemistry", "chemistry.carol"): 5,
    }


def test_quotas_and_user_priorities():
    cluster = load(SLOTS, USERS).cluster
    weights = {role.id: role.weight for role in cluster.roles.values()}
    assert weights == {"physics": 18_000, "biology": 10_800, "chemistry": 7_200}
    assert cluster.frameworks["biology.bob"].user_priority == 501_333


def test_during_the_drain():
    result, warnings = status(*files("draining"))
    assert [result[key] for key in ("cordoned", "claims", "pending")] == [8, 7, 6]
    assert result["total"]["cpus"] == 36
    assert "slot1@node-b.example.org" in warnings


def test_after_the_drain():
    result, warnings = status(*files("drained"))
    assert [result[key] for key in ("cordoned", "claims", "pending")] == [8, 0, 12]
    assert not warnings


def test_partitionable_slots_tell_of_dynamic_ones_that_are_not_dumped():
    parents = [ad for ad in captured("condor_status") if ad["SlotType"] != "Dynamic"]
    bare = [{k: v for k, v in ad.items() if not k.startswith("Child")} for ad in parents]
    for ads, claims in ((parents, 13), (bare, 7)):
        cluster, notices, *_ = pool(*ads)
        assert len(cluster.claims) == claims
        assert sum(used.get("cpus", 0) for used in cluster.used.values()) == 22 * UNIT
        assert notices[0].subject == "slot1@node-a.example.org"


def test_the_table_for_people_gets_the_right_command():
    outcome = run("status", "-f", BUSY / "condor_status.txt")
    assert outcome.status == 2
    assert "condor_status -json" in outcome.err


def test_a_queue_alone_asks_for_the_slots():
    outcome = run("status", "-f", QUEUE)
    assert outcome.status == 2
    assert "condor_status -json" in outcome.err


def test_attribute_names_ignore_case():
    slots = captured("condor_status")
    slots[::2] = [{name.lower(): value for name, value in ad.items()} for ad in slots[::2]]
    jobs = [{name.upper(): value for name, value in ad.items()} for ad in captured("condor_q")]
    assert pool(*slots, *jobs).cluster.claims == load(SLOTS, QUEUE).cluster.claims


def test_no_secret_reaches_a_snapshot():
    secret = "<10.0.0.1:9618>#1#2#hunter2"
    slots = [ad | {"ClaimId": secret, "Capability": secret} for ad in captured("condor_status")]
    wants = "/Expr(TARGET.ClaimId != Environment && TARGET.OpSys == Args)/"
    private = {"Environment": "K=hunter2", "Args": "hunter2", "Cmd": "hunter2"}
    jobs = [ad | private | {"Requirements": wants} for ad in captured("condor_q")]
    cluster, notices, *_ = pool(*slots, *jobs)
    assert "hunter2" not in write_snapshot(cluster) + str(notices)
    outcome = run("status", "-f", "-", "--label-attr", "claimid", stdin=json.dumps(slots))
    assert outcome.status == 2
    assert "secret" in outcome.err


def test_damaged_ads_give_a_snapshot_or_an_input_error():
    rng = random.Random(7)
    ads = captured("condor_status")[6:] + captured("condor_q")[5:16]
    oddities = [None, -1, 1e300, 0.5, 10**30, "", "x", True, [], [[1]], {}, {"a": 1}]
    oddities += [f"/Expr({text})/" for text in ("", "(", "1/0", "Cpus", '"a', "1e999", "{1}")]
    words = ("Req", "Cpu", "Mem", "Na", "Job", "Stat", "Rank", "Child", "Time", "Acc", "Slot", "Id")
    outcomes = set()
    for _ in range(120):
        damaged = [dict(ad) for ad in ads]
        for ad in rng.sample(damaged, 4):
            name = rng.choice([name for name in ad if any(word in name for word in words)])
            ad[name] = rng.choice(oddities)
        outcomes.add(outcome_of(json.dumps(damaged)))
    assert outcomes == BOTH_OUTCOMES


def test_damaged_text_gives_a_snapshot_or_an_input_error():
    rng, outcomes = random.Random(11), set()
    samples = SAMPLES / "htcondor"
    text = (samples / "slots.long").read_text()[-2500:].partition("\n\n")[2]
    text += "\n" + (samples / "queue.long").read_text()[-3000:].partition("\n\n")[2]
    for _ in range(300):
        at = rng.randrange(len(text))
        damage = rng.choice(["", "\n", "\n\n", *'()"\\{}!?-.=é\0', "9" * 400, "&&"])
        outcomes.add(outcome_of(text[:at] + damage + text[at + rng.randrange(3) :]))
    assert outcomes == BOTH_OUTCOMES
