"""What a pod holds, by the scheduler's arithmetic."""

import pytest

from clusterctl.model.resources import GIB, UNIT
from support.kubernetes import container, imported, node, pod


def sidecar(name, cpu):
    return container(name, restartPolicy="Always", cpu=cpu)


def held(*objects):
    return imported(node("ash"), *objects).cluster.used["ash"]


def resized(granted, allocated, reason):
    running = {
        "name": "main",
        "resources": {"requests": {"cpu": granted}},
        "allocatedResources": {"cpu": allocated},
    }
    conditions = [{"type": "PodResizePending", "status": "True", "reason": reason}]
    return {"status": {"containerStatuses": [running], "conditions": conditions}}


@pytest.mark.parametrize(
    ("spec", "millicores"),
    [
        ({"containers": [container(cpu="1"), container("b", cpu="250m")]}, 1250),
        ({"initContainers": [container("i", cpu="3"), container("j", cpu="2")]}, 3000),
        ({"initContainers": [container("i", cpu="500m")]}, 1000),
        ({"initContainers": [sidecar("s", "500m")]}, 1500),
        ({"initContainers": [sidecar("s", "500m"), container("i", cpu="2")]}, 2500),
        ({"initContainers": [container("i", cpu="2"), sidecar("s", "500m")]}, 2000),
        ({"overhead": {"cpu": "250m"}}, 1250),
        ({"resources": {"requests": {"cpu": "3"}}, "overhead": {"cpu": "100m"}}, 3100),
        ({"resources": {"limits": {"cpu": "3"}}}, 1000),
        ({"containers": [container()], "resources": {"limits": {"cpu": "3"}}}, 3000),
        ({"containers": [{"resources": {"limits": {"cpu": "2"}}}]}, 2000),
        ({"containers": [{"resources": {"limits": {"cpu": 2}, "requests": {"cpu": 0.5}}}]}, 500),
        ({"containers": [container(cpu="100u")]}, 1),
        ({"containers": [container(cpu="+1."), container("b", cpu="5e-1")]}, 1500),
        (resized("2", "3", "Deferred"), 3000),
        (resized("500m", "500m", "Deferred"), 1000),
        (resized("500m", "500m", "Infeasible"), 500),
    ],
)
def test_effective_request(spec, millicores):
    # After a plain sibling, so that a request which is wrongly taken to be the same shows.
    assert held(pod("web-0", "ash"), pod("web-1", "ash", **spec)) == {"cpus": 1000 + millicores}


def test_each_resource_has_its_own_peak():
    main, setup = container(cpu="2", memory="1Gi"), container("i", cpu="1", memory="3Gi")
    web = pod("web-0", "ash", containers=[main], initContainers=[setup])
    assert held(web) == {"cpus": 2 * UNIT, "mem": 3 * GIB}


def test_bytes_round_up_after_the_containers_are_summed():
    halves = [container(memory="107374182400m"), container("b", memory="107374182400m")]
    assert held(pod("web-0", "ash", containers=halves)) == {"mem": 214_748_365 * UNIT}


def test_resources_take_the_names_of_the_model():
    wants = {"ephemeral-storage": "1Gi", "nvidia.com/gpu": "2", "example.com/fpga": "1"}
    web = pod("web-0", "ash", containers=[container(**wants)])
    assert held(web) == {"disk": GIB, "gpus": 2 * UNIT, "example.com/fpga": UNIT}


@pytest.mark.parametrize(
    ("fields", "cpus"),
    [
        ({"status": {"phase": "Pending"}}, 1),
        ({"status": {"phase": "Unknown"}}, 1),
        ({"metadata": {"deletionTimestamp": "2026-03-02T09:00:00Z"}}, 1),
        ({"status": {"phase": "Succeeded"}}, 0),
        ({"status": {"phase": "Failed"}}, 0),
    ],
)
def test_a_bound_pod_holds_room_until_it_has_finished(fields, cpus):
    assert held(pod("web-0", "ash", **fields)).get("cpus", 0) == cpus * UNIT


def test_allocatable_defaults_to_capacity():
    ash = node("ash")
    ash["status"] = {"capacity": {"cpu": "8", "pods": "20"}}
    agent = imported(ash).cluster.agents["ash"]
    assert (agent.resources, agent.max_claims) == ({"cpus": 8 * UNIT}, 20)
