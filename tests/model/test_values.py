"""Amounts, times and selectors."""

import random
from contextlib import suppress

import pytest

from clusterctl.model.budgets import Budget, Portion
from clusterctl.model.clock import format_duration, format_instant, parse_duration, parse_instant
from clusterctl.model.constraints import HostPort, Taint, Toleration
from clusterctl.model.resources import Ranges, parse_amount, parse_quantity
from clusterctl.model.selectors import Selector

S = 10**9


@pytest.mark.parametrize(
    ("name", "text", "thousandths"),
    [
        ("cpus", "500m", 500),
        ("cpus", ".5", 500),
        ("cpus", "5.", 5000),
        ("cpus", "1.0005", 1001),
        ("cpus", "100u", 1),
        ("cpus", "1E3", 10**6),
        ("cpus", "1E", 10**21),
        ("mem", "1", 2**20 * 1000),
        ("mem", "0.1Gi", 107374182400),
        ("mem", "2G", 2 * 10**12),
        ("mem", "4 GiB", 2**32 * 1000),
        ("mem", "530m", 530),
        ("licenses", "3", 3000),
    ],
)
def test_amounts(name, text, thousandths):
    assert parse_amount(name, text) == thousandths


@pytest.mark.parametrize("text", ["", "-1", "1K", "1ki", "1GB", "1e1.5", "nan", "inf", "1,5", "٣"])
def test_refused_amounts(text):
    with pytest.raises(ValueError, match=r"amount|negative|unit"):
        parse_amount("mem", text)


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("1970-01-02", 86400),
        ("1970-01-01T01:00:00Z", 3600),
        ("1970-01-01t01:00:00z", 3600),
        ("1970-01-01 01:00", 3600),
        ("1970/01/01 01:00:00 UTC", 3600),
        ("1970-01-01T01:00:00+01:00", 0),
        ("1970-01-01T00:00:00-0130", 5400),
    ],
)
def test_instants(text, seconds):
    assert parse_instant(text) == seconds * S


@pytest.mark.parametrize(
    ("text", "seconds"), [("90", 90), ("1h30m", 5400), ("2 Hours", 7200), ("1.5d", 129600)]
)
def test_durations(text, seconds):
    assert parse_duration(text) == seconds * S


def test_times_are_written_to_the_nanosecond():
    rng = random.Random(0)
    for _ in range(200):
        value = rng.randrange(10 ** rng.randrange(1, 19))
        assert parse_duration(format_duration(value)) == value
        assert parse_instant(format_instant(value)) == value


@pytest.mark.parametrize(
    ("text", "matches"),
    [
        ("zone=a", True),
        ("zone == a, gen", True),
        ("zone!=a", False),
        ("rack!=a", True),
        ("zone in (b, a)", True),
        ("zone notin (a)", False),
        ("!rack", True),
        ("gen>3,gen<5", True),
        ("zone>3", False),
        ("empty=", True),
        ('model="A, 100"', True),
    ],
)
def test_selectors(text, matches):
    selector = Selector.parse(text)
    assert selector.matches({"zone": "a", "gen": "4", "empty": "", "model": "A, 100"}) is matches
    assert Selector.parse(str(selector)) == selector


def test_both_percentages_of_a_budget_round_up():
    half = Portion(50, percent=True)
    assert Budget("b", (), min_available=half).required(7) == 4
    assert Budget("b", (), max_unavailable=half).required(7) == 3


@pytest.mark.parametrize(
    "parse",
    [
        parse_quantity,
        parse_instant,
        parse_duration,
        *(kind.parse for kind in (Ranges, Portion, Selector, Taint, Toleration, HostPort)),
    ],
)
def test_any_text_gives_a_value_or_a_value_error(parse):
    rng, accepted = random.Random(0), 0
    pieces = [*'019.-+:/=!<,()[]%"\\ eTZmsh²', "2026-03-02", "Gi", " in ", "9" * 40]
    for _ in range(3000):
        with suppress(ValueError):
            parse("".join(rng.choices(pieces, k=rng.randint(0, 6))))
            accepted += 1
    assert 0 < accepted < 3000
