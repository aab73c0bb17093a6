"""Random conversations, judged by a shim that keeps its own books from the callbacks alone."""

import random
from collections import Counter

import pytest

from clusterctl.formats.loader import loads
from clusterctl.formats.snapshot import write_snapshot
from support.gateway import Manager, allocation, application, config, node, release

LEAVES = ("root.p.x", "root.p.y", "root.z")
NEXT_STATES = {
    "New": {"Accepted", "Failing"},
    "Accepted": {"Running", "Completing", "Failing", "Resuming"},
    "Running": {"Completing", "Failing"},
    "Completing": {"Running", "Completed"},
    "Resuming": {"Accepted"},
    "Failing": {"Failed"},
}


class Shim:
    def __init__(self, rng):
        self.rng = rng
        self.capacity, self.cordoned, self.queue, self.state = {}, set(), {}, {}
        self.size, self.asked, self.held, self.foreign = {}, {}, {}, {}
        self.forced, self.unconfirmed, self.leaving = set(), {}, set()
        self.seen, self.serial = Counter(), 0
        self.manager = Manager(self.new_config())

    def new_config(self):
        rng = self.rng
        top = rng.randint(8, 20)
        self.most = {"root.p": top, "root.p.x": rng.randint(4, top), "root.z": rng.randint(4, 20)}

        def queue(path, guaranteed=0, **more):
            resources = {"guaranteed": {"vcore": guaranteed}}
            resources |= {"max": {"vcore": self.most[path]}} if path in self.most else {}
            properties = {"preemption.delay": "5s", "priority.offset": str(rng.randint(0, 1))}
            name = path.rpartition(".")[2]
            return {"name": name, "resources": resources, "properties": properties, **more}

        leaves = [queue("root.p.x", rng.randint(0, 4)), queue("root.p.y", rng.randint(0, 4))]
        queues = [queue("root.p", queues=leaves), queue("root.z", rng.randint(0, 4))]
        return config(queues, nodesortpolicy={"type": rng.choice(["fair", "binpacking"])})

    def name(self, prefix):
        self.serial += 1
        return f"{prefix}{self.serial}"

    def some_size(self, most):
        return Counter(vcore=1000 * self.rng.randint(1, most), memory=self.rng.randint(1, most))

    # Calls

    def change_node(self):
        name = f"n{self.rng.randrange(4)}"
        actions = ["UPDATE", "DRAIN_NODE", "DRAIN_TO_SCHEDULABLE", "DRAIN_TO_SCHEDULABLE"]
        action = self.rng.choice([*actions, "DECOMISSION"]) if name in self.capacity else "CREATE"
        size = self.some_size(6) + self.some_size(6)
        if action in ("CREATE", "UPDATE"):
            self.capacity[name] = size
        if action != "UPDATE":
            (self.cordoned.add if action == "DRAIN_NODE" else self.cordoned.discard)(name)
        if action == "DECOMISSION":
            del self.capacity[name]
            self.foreign = {key: at for key, at in self.foreign.items() if at != name}
            self.depart(key for key, at in self.held.items() if at == name)
        self.manager.nodes(node(name, size, action))

    def submit(self):
        name = self.name("a")
        self.queue[name], self.state[name] = self.rng.choice(LEAVES), "New"
        style = self.rng.choice(["Hard", "Soft"])
        more = {"gangSchedulingStyle": style, "executionTimeoutMilliSeconds": 20_000}
        self.manager.submit(application(name, self.queue[name], **more))

    def live(self):
        return [name for name, state in self.state.items() if state in NEXT_STATES]

    def ask(self):
        rng, entries = self.rng, []
        for _ in range(rng.randint(1, 4)):
            key, app, more = self.name("k"), rng.choice(self.live()[-4:] or ["nobody"]), {}
            self.size[key], kind = self.some_size(3), rng.random()
            if kind < 0.3:
                more = {"taskGroupName": "g", "placeholder": kind < 0.17}
            elif kind < 0.35:
                more = {"allocationTags": {"yunikorn.apache.org/requiredNode": "n0"}}
            elif kind < 0.4:
                more = {"on": "n1"}
                self.forced.add(key)
            self.asked[key] = app, more
            more |= {"priority": rng.randint(0, 2), "preempts": rng.random() < 0.8}
            entries.append(allocation(key, self.size[key], app, **more))
        self.manager.ask(*entries)

    def add_foreign(self):
        key = self.name("f")
        self.size[key] = self.some_size(1)
        if "n2" in self.capacity:
            self.foreign[key] = "n2"
        tags = {"foreign": "default"}
        self.manager.ask(allocation(key, self.size[key], "", "n2", allocationTags=tags))

    def depart(self, keys, echoed=True):
        """A call frees these before anything is scheduled."""
        for key in list(keys):
            self.unconfirmed.pop(key, None)
            if self.held.pop(key, None) and echoed:
                self.leaving.add(key)

    def stop(self):
        key = self.rng.choice([*self.held, *self.asked] or ["none"])
        app = self.asked.pop(key, ["nobody"])[0]
        self.depart([key])
        self.manager.release(release(key, app))

    def confirm(self):
        keys = [key for key in self.unconfirmed if self.rng.random() < 0.7]
        entries = [release(key, self.asked.pop(key)[0], self.unconfirmed[key]) for key in keys]
        self.depart(keys, echoed=False)
        self.manager.release(*entries)

    def remove(self):
        name = self.rng.choice(self.live() or ["nobody"])
        keys = [key for key, (app, _) in self.asked.items() if app == name]
        self.depart(keys)
        self.asked = {key: entry for key, entry in self.asked.items() if key not in keys}
        self.manager.remove(name)

    def wait(self):
        self.manager.advance(self.rng.choice([1, 3, 6, 16]))

    def reload(self):
        self.manager.reload(self.new_config())

    # Callbacks

    def listen(self):
        for event in self.manager.events:
            for entry in event.response.get("updated", ()):
                name, state = entry["applicationID"], entry["state"]
                assert state in NEXT_STATES[self.state[name]]
                self.state[name] = state
                self.seen[state] += 1
            for entry in event.response.get("rejectedAllocations", ()):
                self.asked.pop(entry["allocationKey"], None)
            for entry in event.response.get("new", ()):
                self.hear_new(entry["allocationKey"], entry["nodeID"])
            for entry in event.response.get("released", ()):
                self.hear_release(entry["allocationKey"], entry["terminationType"])
        assert not self.leaving, "a release was not echoed"

    def hear_new(self, key, at):
        assert key in self.asked and key not in self.held
        self.held[key] = at
        if key in self.forced:
            return
        self.seen["placed"] += 1
        app, more = self.asked[key]
        residents = [each for each, where in (self.held | self.foreign).items() if where == at]
        assert sum((self.size[each] for each in residents), Counter()) <= self.capacity[at]
        assert at not in self.cordoned or "allocationTags" in more or "taskGroupName" in more
        assert "allocationTags" not in more or at == "n0"
        for path, most in self.most.items():
            if self.queue[app].startswith(path):
                members = [k for k in self.held if self.queue[self.asked[k][0]].startswith(path)]
                assert sum(self.size[each]["vcore"] for each in members) <= most * 1000

    def hear_release(self, key, why):
        self.seen[why] += 1
        if why == "STOPPED_BY_RM":
            self.leaving.remove(key)
        elif key in self.held:
            assert key not in self.unconfirmed, "announced twice"
            self.unconfirmed[key] = why
        else:
            # Only a gang that times out cancels requests that were never placed.
            assert why == "TIMEOUT"
            assert self.state[self.asked.pop(key)[0]] in ("Failing", "Resuming")

    def talk(self, calls):
        weights = {self.ask: 8, self.wait: 6, self.confirm: 5, self.stop: 5, self.change_node: 3}
        weights |= {self.submit: 2, self.remove: 0.5, self.reload: 0.5, self.add_foreign: 0.3}
        for call in [self.change_node] * 3 + self.rng.choices(
            [*weights], [*weights.values()], k=calls
        ):
            call()
            self.listen()


def converse(seed, calls=150):
    shim = Shim(random.Random(seed))
    shim.talk(calls)
    written = loads(write_snapshot(shim.manager.gateway.snapshot())).cluster
    assert {name: claim.agent for name, claim in written.claims.items()} == shim.held | shim.foreign
    return shim


def test_nothing_placed_overcommits_and_every_release_follows_its_allocation():
    seen = sum((converse(seed).seen for seed in range(40)), Counter())
    rare = ["PREEMPTED_BY_SCHEDULER", "PLACEHOLDER_REPLACED", "TIMEOUT", "Failed", "Resuming"]
    assert seen["placed"] > 500
    assert all(seen[kind] for kind in rare), seen


@pytest.mark.parametrize("seed", range(3))
def test_the_same_calls_give_the_same_state(seed):
    first, second = (converse(seed).manager.gateway.snapshot() for _ in range(2))
    assert write_snapshot(first) == write_snapshot(second)
