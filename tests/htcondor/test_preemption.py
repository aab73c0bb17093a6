"""`preempt --as htcondor`: machine rank, then user priority."""

import json

import pytest

from support.cli import ask
from support.htcondor import captured, expr, job, running, slot

BOOST = {"Rank": expr("TARGET.Boost ?: 0")}


def user(name, priority):
    return {"MyType": "Accounting", "Name": name, "Priority": priority}


USERS = [user("best", 1), user("middle", 10), user("worst", 100)]


def slots_for(*ads):
    result = ask(json.dumps([*ads, *USERS]), "preempt")
    assert result["verdict"] == ("ok" if result["slots"] else "fail")
    return [(each["agent"], each["victims"]) for each in result["slots"]]


def busy(machine, number, owner, **attributes):
    return slot(machine, **running(number, RemoteUser=owner), **attributes)


@pytest.mark.parametrize(
    ("owner", "boost", "evicts"),
    [
        ("worst", 6, True),
        ("middle", 6, True),
        ("best", 5, True),
        ("middle", 5, False),
        ("worst", 5, False),
        ("stranger", 5, False),
        ("best", 4, False),
    ],
)
def test_who_may_evict(owner, boost, evicts):
    ads = (
        busy("ash", 1, "middle", CurrentRank=5, **BOOST),
        job(9, User=owner, Boost=boost, JobPrio=9),
    )
    assert slots_for(*ads) == [("slot1@ash", ["1.0"])] * evicts


@pytest.mark.parametrize(
    ("winner", "loser"),
    [
        (busy("won", 1, "best", **BOOST), slot("lost")),
        (slot("won"), busy("lost", 2, "worst")),
        (slot("won", Cpus=2), slot("lost")),
        (busy("won", 1, "worst"), busy("lost", 2, "middle")),
        (busy("won", 1, "middle"), busy("lost", 2, "worst", MaxJobRetirementTime=3600)),
    ],
    ids=["rank", "unclaimed", "best fit", "worst user", "retirement is over"],
)
def test_which_slot_wins(winner, loser):
    ((agent, _),) = slots_for(loser, winner, job(9, User="best", Boost=1))
    assert agent == "slot1@won"


@pytest.mark.parametrize(("cpus", "found"), [(2, 1), (3, 0)])
def test_a_dynamic_slot_is_taken_as_it_is(cpus, found):
    parent = slot("ash", SlotType="Partitionable", Cpus=1)
    children = [
        slot("ash", f"1_{n}", SlotType="Dynamic", Cpus=2, **running(n, RemoteUser="worst"))
        for n in (1, 2)
    ]
    assert len(slots_for(parent, *children, job(9, User="best", RequestCpus=cpus))) == found


def test_the_recorded_preemption_by_rank():
    (held,), (alice, bob) = (captured(name, "preempting") for name in ("condor_status", "condor_q"))
    assert slots_for(held, alice, bob) == []
    victim = f"{alice['ClusterId']}.0"
    assert slots_for(held, alice, bob | {"Boost": 10}) == [("slot1@node-p.example.org", [victim])]
