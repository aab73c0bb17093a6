"""The life of an offer, through the command line and a file that each step rewrites."""

import pytest

from clusterctl.formats.loader import load
from support.cli import SAMPLES, run

ONE_AGENT = """
now: 2026-03-02T09:00:00Z
agents: [{id: a1, resources: {cpus: 2, mem: 1024}}]
frameworks: [{id: f}]
"""


class Master:
    def __init__(self, path, text):
        self.path = path
        path.write_text(text)

    def __call__(self, *arguments, overlay="{}", status=0):
        before = self.path.read_text()
        files = ("-f", self.path, "-f", "-", "--write", self.path)
        outcome = run(*arguments, *files, "-o", "json", stdin=overlay)
        assert outcome.status == status, outcome.err
        assert not status or self.path.read_text() == before
        return outcome.err if status == 2 else outcome.json

    def cycle(self, *flags, second=None, overlay="{}"):
        """The new offers, as (id, framework, cpus, mem)."""
        if second is not None:
            overlay = f"now: 2026-03-02T09:00:{second:02}Z"
        offers = self("allocate", "--offers", *flags, overlay=overlay)["offers"]
        return [(o["id"], o["framework"], *o["resources"].values()) for o in offers]

    @property
    def cluster(self):
        return load(self.path).cluster


@pytest.fixture
def master(tmp_path):
    return lambda text=ONE_AGENT: Master(tmp_path / "cluster.yaml", text)


@pytest.fixture
def sample(master):
    return master((SAMPLES / "offers.yaml").read_text())


def test_each_new_agent_goes_whole_to_the_lowest_share(master):
    mesos = master(
        ONE_AGENT.replace("{id: f}", "{id: f1, role: r1}") + "roles: [{id: r1}, {id: r2}]"
    )
    assert mesos.cycle() == [("o1", "f1", 2, 1024)]
    for number, (joins, cpus, mem, winner) in enumerate(
        [
            ("{id: f2, role: r2}", 1, 512, "f2"),
            ("", 3, 2048, "f2"),
            ("{id: f3, role: r1}", 4, 4096, "f3"),
        ],
        start=2,
    ):
        agent = f"{{id: a{number}, resources: {{cpus: {cpus}, mem: {mem}}}}}"
        overlay = f"{{agents: [{agent}], frameworks: [{joins}]}}"
        assert mesos.cycle(overlay=overlay) == [(f"o{number}", winner, cpus, mem)]


def test_a_decline_filters_the_agent_for_five_seconds(master):
    mesos = master()
    mesos.cycle()
    mesos("offers", "decline", "o1")
    assert mesos.cycle(second=4) == []
    assert mesos.cycle(second=5) == [("o2", "f", 2, 1024)]
    assert mesos.cluster.offer_filters == ()


def test_more_than_was_declined_gets_through_the_filter(master):
    mesos = master()
    mesos.cycle()
    mesos("offers", "decline", "o1")
    grown = "{now: 2026-03-02T09:00:02Z, agents: [{id: a1, resources: {cpus: 3, mem: 1536}}]}"
    assert mesos.cycle(overlay=grown) == [("o2", "f", 3, 1536)]


@pytest.mark.parametrize(
    ("refuse", "until"),
    [("0", []), ("10ms", ["2026-03-02T09:00:01Z"]), ("900d", ["2027-03-02T09:00:00Z"])],
)
def test_a_filter_is_absent_or_lasts_from_a_second_to_a_year(sample, refuse, until):
    answer = sample("offers", "decline", "o1", "--refuse", refuse)
    assert [each["until"] for each in answer["filters"]] == until


def test_what_one_framework_declines_goes_to_the_next(master):
    mesos = master(ONE_AGENT.replace("{id: f}", "{id: f}, {id: g}"))
    assert mesos.cycle() == [("o1", "f", 2, 1024)]
    mesos("offers", "decline", "o1")
    assert mesos.cycle() == [("o2", "g", 2, 1024)]


def test_suppress_keeps_offers_and_revive_clears_filters(master):
    mesos = master()
    mesos.cycle()
    assert [each["id"] for each in mesos("offers", "suppress", "f")["offers"]] == ["o1"]
    mesos("offers", "decline", "o1", "--refuse", "10s")
    assert mesos.cycle(second=10) == []
    mesos("offers", "revive", "f")
    mesos.cycle()
    mesos("offers", "decline", "o2", "--refuse", "1h")
    mesos("offers", "revive", "f")
    assert mesos.cycle() == [("o3", "f", 2, 1024)]


def test_a_rescinded_offer_is_made_again_under_a_new_id(master):
    mesos = master(ONE_AGENT + "offers: [{id: o1, framework: f, agent: a1, resources: {cpus: 2}}]")
    mesos("offers", "rescind", "o1")
    assert mesos.cycle() == [("o2", "f", 2, 1024)]
    assert "it is gone" in mesos("offers", "accept", "o1", status=2)


def test_an_offer_times_out(master):
    mesos = master()
    mesos.cycle("--offer-timeout", "30s")
    assert mesos.cycle(second=29) == []
    late = mesos("offers", "accept", "o1", overlay="now: 2026-03-02T09:00:30Z", status=2)
    assert "timed out at 2026-03-02T09:00:30Z" in late
    assert mesos.cycle(second=30) == [("o2", "f", 2, 1024)]


def test_an_offer_is_accepted_whole_and_only_once(sample):
    answer = sample("offers", "accept", "o2")
    assert answer["placements"] == [
        {"job": "marathon-o2", "agent": "birch", "claim": "marathon-o2.0"}
    ]
    assert answer["filters"] == []
    assert sample.cluster.used["birch"] == sample.cluster.agents["birch"].resources
    assert "it is gone" in sample("offers", "accept", "o2", status=2)


def test_the_rest_of_an_offer_counts_as_declined(sample):
    answer = sample("offers", "accept", "o1", "--job", "executor=2")
    assert [each["claim"] for each in answer["placements"]] == ["executor.0", "executor.1"]
    assert [each["resources"] for each in answer["filters"]] == [{"cpus": 2, "mem": 8192}]
    assert sample.cluster.jobs["executor"].pending == 0


def test_offers_of_one_agent_are_pooled(sample):
    half = "{cpus: 4, mem: 16Gi}"
    other = f"{{id: x, framework: spark, agent: ash, resources: {half}}}"
    halves = f"offers: [{{id: o1, resources: {half}}}, {other}]"
    sample("offers", "accept", "o1", "--job", "executor=2", overlay=halves, status=1)
    answer = sample("offers", "accept", "o1", "x", "--job", "executor=2", overlay=halves)
    assert len(answer["placements"]) == 2


def test_a_task_gets_particular_ports_and_they_are_not_offered_again(sample):
    (offer,) = sample("allocate", "--offers")["offers"]
    assert offer["port_ranges"] == [[31000, 31009]]
    sample("offers", "accept", offer["id"], "--resources", "cpus=1,ports=3", "--refuse", "0")
    assert sample("allocate", "--offers")["offers"][0]["port_ranges"] == [[31003, 31009]]


@pytest.mark.parametrize(
    ("count", "overlay", "status", "rule"),
    [
        (3, "{}", 1, "offer"),
        (2, "roles: [{id: research, limit: {cpus: 5}}]", 1, "limit"),
        (2, "jobs: [{id: executor, max_per: {machine: 1}}]", 1, "max-per"),
        (1, "agents: [{id: ash, state: cordoned}]", 1, "agent-state"),
        (1, "jobs: [{id: executor, unmodelled: [x]}]", 3, "unknown"),
    ],
)
def test_work_that_cannot_start_leaves_the_offer_standing(sample, count, overlay, status, rule):
    answer = sample(
        "offers", "accept", "o1", f"--job=executor={count}", overlay=overlay, status=status
    )
    assert [each["rule"] for each in answer["blockers"]] == [rule]
    assert (answer["placements"], len(answer["offers"])) == ([], 2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("accept o9", "there is no offer 'o9'"),
        ("accept o1 o1", "named twice"),
        ("accept o1 --framework marathon", "belongs to 'spark', not to 'marathon'"),
        ("decline o1 --framework marathon", "belongs to 'spark', not to 'marathon'"),
        ("decline o1 o2", "belongs to 'marathon', not to 'spark'"),
        ("decline o1 --framework sprak", "did you mean 'spark'"),
        ("accept o2 --job executor", "belongs to 'spark'"),
        ("accept o1 --job exector", "did you mean 'executor'"),
        ("accept o1 --job executor=0", "must be from 1"),
        ("accept o1 --resources cpus=0", "would take nothing"),
        ("decline o1 --refuse=-5s", "negative"),
        ("suppress nobody", "unknown framework"),
    ],
)
def test_a_bad_answer_changes_nothing(sample, arguments, message):
    assert message in sample("offers", *arguments.split(), status=2)


def test_offers_of_two_agents_cannot_be_accepted_together(sample):
    overlay = "offers: [{id: o2, framework: spark}]"
    assert "one agent" in sample("offers", "accept", "o1", "o2", overlay=overlay, status=2)


def test_an_offer_carries_the_window_and_earns_an_inverse_offer(master):
    when = "{start: 2026-03-03T00:00:00Z, duration: 1h}"
    mesos = master(ONE_AGENT + f"maintenance: [{{id: w, machines: [a1], unavailability: {when}}}]")
    answer = mesos("allocate", "--offers")
    assert answer["offers"][0]["unavailability"] == {
        "start": "2026-03-03T00:00:00Z",
        "duration": 3600,
    }
    assert [(o["id"], o["framework"], o["agent"]) for o in answer["inverse_offers"]] == [
        ("o2", "f", "a1")
    ]
    assert mesos("allocate", "--offers")["inverse_offers"] == []


def test_a_drain_rescinds_the_offers_on_its_machines(sample):
    sample("drain", "ash")
    assert list(sample.cluster.offers) == ["o2"]


def test_the_list_shows_offers_and_who_is_suppressed():
    shown = " ".join(run("offers", "-f", SAMPLES / "offers.yaml").out.split())
    assert shown.startswith("OK: 2 offers are outstanding")
    assert "o1 spark ash 8 cpus, 32Gi mem" in shown
    assert shown.endswith("offered nothing: cron")
