"""Placement rules, ACLs, limits, ordering and reloads."""

import pytest

from clusterctl.model.errors import InputError
from support.gateway import Manager, allocation, application, config, node, release


def roles(manager):
    return {each.id: each.role for each in manager.gateway.snapshot().frameworks.values()}


def placed(heard):
    return [line.split()[1].partition("@")[0] for line in heard if line.startswith("new")]


def queue(name, **properties):
    return {"name": name, "properties": {k.replace("_", "."): v for k, v in properties.items()}}


def test_the_first_rule_that_yields_a_permitted_leaf_wins():
    rules = [
        {"name": "user", "create": True, "parent": {"name": "fixed", "value": "home"}},
        {
            "name": "tag",
            "value": "Team",
            "create": True,
            "filter": {"type": "deny", "users": ["^x"]},
        },
        {"name": "provided"},
    ]
    rules[0]["filter"] = {"groups": ["staff"]}
    queues = [{"name": "home", "parent": True}, {"name": "leaf"}, {"name": "default"}]
    manager = Manager(config(queues, placementrules=rules))
    manager.submit(
        application("a", user="A.b", groups=["staff"]),
        application("b", tags={"team": "red"}),
        application("c", "LEAF", user="xi", tags={"team": "red"}),
        application("d", "root.home"),
    )
    assert roles(manager) == {"a": "home/a_dot_b", "b": "red", "c": "leaf", "d": "default"}
    manager.remove("b")
    assert "red" not in manager.gateway.snapshot().roles


def test_an_empty_configuration_makes_a_queue_for_each_namespace():
    manager = Manager("")
    heard = manager.submit(application("a", tags={"namespace": "shop"}), application("b"))
    assert (heard, roles(manager)) == (["accepted a; rejected b"], {"a": "shop"})


@pytest.mark.parametrize(
    ("acls", "fields", "is_let_in"),
    [
        ({}, {}, False),
        ({"submitacl": "bob,ann"}, {}, True),
        ({"adminacl": " ops"}, {"groups": ["ops"]}, True),
        ({"submitacl": " ann"}, {"groups": ["ops"]}, False),
        ({"submitacl": "*"}, {"user": ""}, False),
        ({}, {"tags": {"application.create.force": "true"}}, True),
    ],
)
def test_access_comes_from_either_acl_of_any_ancestor(acls, fields, is_let_in):
    manager = Manager(config([{"name": "p", "queues": [{"name": "q"}], **acls}], {"submitacl": ""}))
    heard = manager.submit(application("a", "root.p.q", **fields))
    assert heard == ["accepted a" if is_let_in else "rejected a"]


def test_a_created_queue_takes_the_template():
    root = {"childtemplate": {"resources": {"max": {"vcore": 2}}}}
    text = config([], root, placementrules=[{"name": "provided", "create": True}])
    manager = Manager(text, [node("n1")], [application("a", "root.x.y")])
    assert placed(manager.ask(*(allocation(f"k{n}") for n in range(3)))) == ["k0", "k1"]


def test_a_gang_needs_a_fifo_queue_that_can_hold_it():
    manager = Manager(config([queue("leaf", application_sort_policy="fair")]))
    assert manager.submit(application("a", gang=1000)) == ["rejected a"]
    manager = Manager()
    assert manager.submit(application("a", gang=20001)) == ["rejected a"]
    assert "20 vcore of root.leaf" in manager.reason


def test_maxapplications_holds_the_next_one_in_accepted():
    text = config([{"name": "leaf", "maxapplications": 1}])
    manager = Manager(text, [node("n1")], [application("a"), application("b")])
    heard = manager.ask(allocation("a1"), allocation("b1", app="b"), allocation("a2"))
    assert placed(heard) == ["a1", "a2"]
    assert manager.release(release(""))[-2:] == ["b Running", "new b1@n1"]


def test_a_wildcard_limits_each_user_alone_and_a_group_together():
    limits = [
        {"groups": ["ops"], "maxresources": {"vcore": 3}},
        {"users": ["*"], "maxresources": {"vcore": 2}},
    ]
    people = [application(name, user=name, groups=["ops"] * (name != "c")) for name in "abc"]
    manager = Manager(config(limits=limits), [node("n1")], people)
    heard = manager.ask(*(allocation(f"{a}{n}", app=a) for a in "abc" for n in range(3)))
    assert placed(heard) == ["a0", "a1", "b0", "c0", "c1"]
    assert placed(manager.release(release("b0", "b"))) == ["b1"]


@pytest.mark.parametrize(
    ("properties", "order"),
    [
        ({}, "b1 a0 a1 b0"),
        ({"application_sort_priority": "disabled"}, "a0 a1 b1 b0"),
    ],
)
def test_applications_go_by_priority_then_age(properties, order):
    people = [application("a"), application("b")]
    manager = Manager(config([queue("leaf", **properties)]), [node("n1")], people)
    asks = [allocation("b0", app="b"), allocation("b1", app="b", priority=1)]
    assert placed(manager.ask(*asks, allocation("a0"), allocation("a1"))) == order.split()


def test_fair_applications_take_turns():
    text = config([queue("leaf", application_sort_policy="fair")])
    manager = Manager(text, [node("n1")], [application("a"), application("b")])
    heard = manager.ask(*(allocation(f"{a}{n}", app=a) for a in "ab" for n in range(2)))
    assert placed(heard) == ["a0", "b0", "a1", "b1"]


@pytest.mark.parametrize(
    ("properties", "first"),
    [({}, "x"), ({"priority_offset": "-6"}, "y"), ({"priority_policy": "fence"}, "y")],
)
def test_queues_go_by_priority_through_offsets_and_fences(properties, first):
    text = config([queue("x", **properties), queue("y")])
    manager = Manager(text, [node("n1", 1000)], [application(n, f"root.{n}") for n in "xy"])
    asks = [allocation("x", 1000, "x", priority=10), allocation("y", 1000, "y", priority=5)]
    assert placed(manager.ask(*asks)) == [first]


def test_shares_follow_guarantees_which_hold_nothing_idle():
    sizes = {"x": 3, "y": 1, "idle": 8}
    queues = [{"name": n, "resources": {"guaranteed": {"vcore": v}}} for n, v in sizes.items()]
    manager = Manager(config(queues), [node("n1", 8000)], [application(n, n) for n in "xy"])
    heard = manager.ask(*(allocation(f"{a}{n}", 1000, a) for a in "xy" for n in range(8)))
    assert sorted(key[0] for key in placed(heard)) == list("xxxxxxyy")


def test_a_reload_takes_effect_at_once_and_a_bad_one_not_at_all():
    small = config([{"name": "leaf", "resources": {"max": {"vcore": 1}}}])
    manager = Manager(small, [node("n1"), node("n2")], [application("a")])
    assert placed(manager.ask(allocation("k1"), allocation("k2"))) == ["k1"]
    with pytest.raises(InputError, match=r"not a valid queue name.*a sibling"):
        manager.reload(config([{"name": "a b"}, {"name": "leaf"}, {"name": "leaf"}]))
    assert manager.advance(1) == []
    assert manager.reload(config(nodesortpolicy={"type": "binpacking"})) == ["new k2@n1"]


def test_a_dropped_queue_drains():
    manager = Manager(config(), [node("n1")], [application("a")])
    manager.reload(config([{"name": "other"}]))
    assert manager.submit(application("b")) == ["rejected b"]
    assert "draining" in manager.reason
    assert placed(manager.ask(allocation("k1"))) == ["k1"]
    assert list(manager.gateway.snapshot().roles) == ["leaf", "other"]
    manager.remove("a")
    assert list(manager.gateway.snapshot().roles) == ["other"]


def test_a_dropped_partition_is_wiped():
    text = "partitions: [{name: gpu, queues: [{name: leaf, submitacl: '*'}]}]"
    there = {"attributes": {"si/node-partition": "[rm]gpu"}}
    manager = Manager(text, [node("n1", **there)], [application("a", partitionName="gpu")])
    assert manager.nodes(node("n2")) == ["rejected n2"]
    assert placed(manager.ask(allocation("k1", partitionName="gpu"))) == ["k1"]
    assert manager.reload(config()) == ["a Failing PartitionRemoved"]
    assert not manager.gateway.snapshot().agents
