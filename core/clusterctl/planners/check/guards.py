"""Refusing input that would let a check pass blind."""

from collections.abc import Collection, Iterable

from clusterctl.model.clock import SECOND, format_duration, format_instant
from clusterctl.model.cluster import Cluster
from clusterctl.model.errors import InputError, suggest
from clusterctl.model.fields import Duration, Instant
from clusterctl.model.words import listed

_SYNONYMS = {
    "pdb": "budget",
    "poddisruptionbudget": "budget",
    "pv": "persistentvolume",
    "pvc": "persistentvolumeclaim",
}


def require_fresh(cluster: Cluster, max_age: Duration, today: Instant) -> None:
    """`today` is the wall clock, which nothing else may depend on."""
    if not cluster.now:
        hint = "give the snapshot a `now:`, or leave out --max-age"
        raise InputError("the input has no date, so its age is unknown", hint=hint)
    age, dated = today - cluster.now, f"the input is dated {format_instant(cluster.now)}"
    gap, limit = format_duration(abs(age) // SECOND * SECOND), format_duration(max_age)
    if age > max_age:
        raise InputError(f"{dated}: {gap} ago, over --max-age {limit}", hint="take the dump again")
    if -age > max_age:
        raise InputError(f"{dated}: {gap} in the future", hint="check the clocks, and `now:`")


def require_kinds(present: Collection[str], wanted: Iterable[str]) -> None:
    """Kinds may be named as kubectl names them: `pdb`, `pods`, `PriorityClass`."""
    have = set(map(_plain, present))
    if missing := [kind for kind in wanted if _plain(kind) not in have]:
        near = suggest(missing[0], present) or ""
        hint = f"it has: {', '.join(sorted(present))}"
        cause = f"the input has no {listed(missing)}, which --require-kinds asks for"
        raise InputError(cause, hint=f"{near} {hint}" if near.startswith("did") else hint)


def _plain(kind: str) -> str:
    singular = kind.casefold().replace("sses", "ss").rstrip("s")
    return _SYNONYMS.get(singular, singular)
