"""Requests in both forms, other schedulers' work, reservations, gangs and preemption."""

import pytest

from support.gateway import Manager, allocation, application, config, node, release, resource

PINNED = {"allocationTags": {"yunikorn.apache.org/requiredNode": "n1"}}
GROUP = {"taskGroupName": "g"}
PLACEHOLDER = {"taskGroupName": "g", "placeholder": True}


@pytest.fixture
def manager():
    return Manager(config(), [node("n1", 4000)], [application("a")])


def old_ask(key, repeats, size=1000, **fields):
    entry = {"allocationKey": key, "applicationID": "a", "resourceAsk": resource(size)}
    return entry | {"maxAllocations": repeats, **fields}


def test_a_message_is_shaped_as_proto3_json(manager):
    manager.advance(1.5)
    entry = allocation("k1", {"vcore": 1000, "memory": 0}, priority=3, originator=True)
    entry["resourcePerAlloc"]["resources"]["vcore"]["value"] = 1000
    manager.ask(entry)
    state = {"applicationID": "a", "state": "Running", "stateTransitionTimestamp": "1500000000"}
    size = {"resources": {"vcore": {"value": "1000"}, "memory": {}}}
    new = {"allocationKey": "k1", "applicationID": "a", "nodeID": "n1", "originator": True}
    assert [event.response for event in manager.events[1:]] == [
        {"updated": [state]},
        {"new": [new | {"resourcePerAlloc": size}]},
    ]
    manager.release(release("k1", why=1))
    assert manager.events[1].response["released"][0]["partitionName"] == "[rm]default"


def test_an_idle_application_completes_and_its_id_is_free_again(manager):
    manager.ask(allocation("k1", 1000))
    assert manager.release(release("k1")) == ["a Completing", "released k1 STOPPED_BY_RM"]
    assert manager.advance(29) == []
    assert manager.ask(allocation("k2", 9000)) == ["a Running"]
    assert manager.advance(60) == []
    assert manager.release(release("k2")) == ["a Completing"]
    assert manager.advance(30) == ["a Completed"]
    assert manager.advance(3 * 86400) == ["a Expired"]
    assert manager.submit(application("a")) == ["accepted a"]


def test_a_known_key_is_resized_silently(manager):
    assert manager.ask(allocation("k1", 5000)) == ["a Accepted"]
    assert manager.ask(allocation("k1", 4000)) == ["a Running", "new k1@n1"]
    assert manager.ask(allocation("k2", 1000)) == []
    assert manager.ask(allocation("k1", 3000, on="n1")) == ["new k2@n1"]


def test_two_applications_may_use_one_key(manager):
    manager.submit(application("b"))
    manager.ask(allocation("k", 1000), allocation("k", 1000, "b"))
    manager.release(release("k"))
    assert [claim.job for claim in manager.gateway.snapshot().claims.values()] == ["b"]


def test_a_key_on_a_removed_node_is_refused_until_it_is_released(manager):
    manager.ask(allocation("k1", 1000))
    manager.nodes(node("n2"), {"nodeID": "n1", "action": 4})
    assert manager.ask(allocation("k1", 1000)) == ["rejectedAllocations k1"]
    assert manager.release(release("k1")) == []
    assert manager.ask(allocation("k1", 1000)) == ["a Running", "new k1@n2"]


def test_a_node_can_start_drained_and_shrink_below_its_work():
    manager = Manager(config(), [node("n1", 2000, "CREATE_DRAIN")], [application("a")])
    assert manager.ask(allocation("k1", 1000), allocation("k2", 1000, **PINNED))[2:] == [
        "new k2@n1"
    ]
    assert manager.nodes(node("n1", 500, "UPDATE"), node("unknown", 1, "UPDATE")) == []
    assert manager.act("DRAIN_TO_SCHEDULABLE", "n1") == []
    assert manager.nodes(node("n1", 2000, "UPDATE")) == ["new k1@n1"]


def test_foreign_work_takes_room_silently(manager):
    assert manager.ask(allocation("f", 3500, "", "n1", allocationTags={"foreign": "static"})) == []
    assert manager.ask(allocation("k1", 1000)) == ["a Accepted"]
    assert manager.release(release("f", app="")) == ["a Running", "new k1@n1"]


def test_the_older_form_repeats_cancels_and_releases_by_id(manager):
    heard = manager.ask(asks=[old_ask("k", 4, 2000), old_ask("none", 1, 0)])
    assert heard == ["a Accepted", "rejected none", "a Running", "new k-0@n1", "new k-1@n1"]
    assert manager.release(release("k", UUID="k-0")) == ["released k-0 STOPPED_BY_RM", "new k-2@n1"]
    assert manager.ask(releases={"allocationAsksToRelease": [release("k")]}) == []
    assert manager.release(release("k", allocationID="k-1")) == ["released k-1 STOPPED_BY_RM"]
    assert manager.ask(asks=[old_ask("k", 1)]) == ["new k-3@n1"]


def test_the_older_form_of_a_node_brings_its_work():
    manager = Manager(config(), [], [application("a")])
    held = {"existingAllocations": [allocation("k1", 1000)], "occupiedResource": resource(2000)}
    assert manager.nodes(node("n1", 4000, **held)) == ["a Accepted", "a Running", "accepted n1"]
    assert manager.ask(allocation("k2", 2000)) == []
    update = {"nodeID": "n1", "action": "UPDATE", "occupiedResource": {}}
    assert manager.nodes(update) == ["new k2@n1"]


@pytest.mark.parametrize(("seconds", "heard"), [(1, ["new small@n1"]), (2, [])])
def test_after_two_seconds_a_request_reserves_a_node(manager, seconds, heard):
    manager.ask(allocation("k1", 3000), allocation("big", 4000))
    manager.advance(seconds)
    assert manager.ask(allocation("small", 1000)) == heard
    assert ("new big@n1" in manager.release(release("k1"))) == (not heard)


def test_cancelling_a_request_opens_the_node_that_it_reserved(manager):
    manager.ask(allocation("k1", 3000), allocation("big", 4000))
    manager.advance(2)
    manager.ask(allocation("small", 1000))
    assert manager.release(release("big")) == ["new small@n1"]


def test_a_gang_runs_once_its_placeholders_add_up_and_unused_ones_time_out():
    gang = application("a", gang=2000, executionTimeoutMilliSeconds="60000")
    manager = Manager(config(), [node("n1", 4000)], [gang])
    holders = [allocation(key, 1000, **PLACEHOLDER) for key in ("p1", "p2")]
    assert manager.ask(allocation("k1", 1000, **GROUP), *holders) == [
        *("a Accepted", "new p1@n1", "a Running", "new p2@n1"),
        "released p1 PLACEHOLDER_REPLACED",
    ]
    assert manager.release(release("p1", why="PLACEHOLDER_REPLACED")) == ["new k1@n1"]
    assert manager.advance(60) == ["released p2 TIMEOUT"]
    assert manager.ask(allocation("k2", 3000)) == []
    assert manager.release(release("p2", why="TIMEOUT")) == ["new k2@n1"]


def test_a_placeholder_that_is_too_small_is_released(manager):
    manager.ask(allocation("p1", 1000, **PLACEHOLDER))
    heard = manager.ask(allocation("k1", 2000, **GROUP))
    assert heard == ["released p1 TIMEOUT", "a Running", "new k1@n1"]


def test_a_swap_whose_node_goes_is_placed_elsewhere(manager):
    manager.ask(allocation("p1", 1000, **PLACEHOLDER), allocation("k1", 1000, **GROUP))
    manager.nodes(node("n2"))
    heard = manager.act("DECOMISSION", "n1")
    assert heard == ["released p1 STOPPED_BY_RM", "a Running", "new k1@n2"]


def test_a_placeholder_without_a_group_is_dropped_with_a_warning(manager):
    assert manager.ask(allocation("p1", 1000, placeholder=True)) == []
    assert "taskGroupName" in manager.notices[0].message


def rivals(guarantee, size=1000):
    owed = {"name": "owed", "resources": {"guaranteed": {"vcore": guarantee}}}
    owed["properties"] = {"preemption.delay": "10s"}
    people = [application("a"), application("b", "owed")]
    manager = Manager(
        config([{"name": "leaf"}, owed]), [node("n1", {"vcore": 4000, "pods": 9})], people
    )
    manager.ask(*(allocation(f"k{n}", size) for n in range(4)))
    return manager


def test_preemption_stops_at_the_guarantee_and_keeps_the_room_for_the_asker():
    manager = rivals(guarantee=2)
    manager.ask(allocation("k4", 1000, priority=9))
    manager.ask(*(allocation(f"b{n}", 1000, "b", preempts=True) for n in range(3)))
    assert manager.advance(10) == ["released k3 PREEMPTED_BY_SCHEDULER"]
    assert manager.advance(100) == []
    assert manager.release(release("k3", why=3)) == [
        *("b Running", "new b0@n1"),
        "released k2 PREEMPTED_BY_SCHEDULER",
    ]
    assert manager.release(release("k2", why=3)) == ["new b1@n1"]
    assert manager.advance(1000) == []


def test_preemption_that_yunikorn_would_not_finish_evicts_nobody():
    manager = rivals(guarantee=3, size={"vcore": 1000, "pods": 1})
    manager.ask(allocation("b0", {"vcore": 3000, "pods": 1}, "b", preempts=True))
    assert manager.advance(60) == []
    assert [notice.rule for notice in manager.notices] == ["futile-preemption"]


def test_a_required_node_is_cleared_at_once(manager):
    manager.ask(allocation("k1", 2000, priority=-1), allocation("k2", 2000))
    assert manager.ask(allocation("d", 2000, **PINNED)) == ["released k1 PREEMPTED_BY_SCHEDULER"]
    assert manager.release(release("k1", why=3)) == ["new d@n1"]
