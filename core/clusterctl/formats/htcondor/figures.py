"""Amounts, instants and durations in ads, in the model's units."""

from decimal import Decimal
from functools import lru_cache
from math import ceil

from clusterctl.formats.htcondor.ads import Ad, source_of
from clusterctl.formats.htcondor.expressions import Target, value_of
from clusterctl.formats.htcondor.formulas import UnevaluatedError
from clusterctl.model.clock import SECOND
from clusterctl.model.fields import Duration, Instant
from clusterctl.model.resources import KIB, MIB, UNIT

_KNOWN = {"cpus": ("cpus", UNIT), "memory": ("mem", MIB), "disk": ("disk", KIB)}
_LARGEST = 10**15
_LATEST = 10**10


@lru_cache(maxsize=1024)
def resource(attribute: str) -> tuple[str, int]:
    """The model's name for one of `MachineResources`, and what 1 of it stands for."""
    return _KNOWN.get(attribute.lower(), (attribute.lower(), UNIT))


def figure(ad: Ad, name: str, target: Target | None = None) -> int | Decimal | None:
    """A number; None if it is missing. Only with a target may it be an expression."""
    raw = ad.table.get(ad.spellings[name])
    if raw is None or (type(raw) in (int, Decimal) and -_LARGEST < raw < _LARGEST):
        return raw
    if target is None or source_of(raw) is None:
        raise ad.fault(f"has no usable number as {name}")
    value = value_of(ad, name, target)
    if not isinstance(value, int | float) or not -_LARGEST < value < _LARGEST:
        raise UnevaluatedError("it does not give a number")
    return int(value) if isinstance(value, int) else Decimal(repr(value))


def amount(ad: Ad, name: str, unit: int, target: Target | None = None) -> int | None:
    raw = ad.table.get(ad.spellings[name])
    if type(raw) is int and 0 <= raw < _LARGEST:
        return raw * unit
    if raw is None or (value := figure(ad, name, target)) is None:
        return None
    if value < 0:
        raise ad.fault(f"has a negative {name}")
    return ceil(value * unit)


def instant(ad: Ad, name: str) -> Instant | None:
    value = figure(ad, name)
    if value is not None and not 0 <= value < _LATEST:
        raise ad.fault(f"has no time in seconds since 1970 as {name}")
    return int(value * SECOND) if value else None


def duration(ad: Ad, name: str, target: Target | None = None) -> Duration | None:
    """Pools write -1 for none, and any huge number for no limit."""
    if (value := figure(ad, name, target)) is None:
        return None
    return 0 if value < 0 else int(value * SECOND) if value < _LATEST else _LATEST * SECOND
