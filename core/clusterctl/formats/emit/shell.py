"""The parts that the shell scripts share. Names enter a script only through `quote`."""

import shlex
from collections.abc import Iterable, Mapping, Sequence
from importlib.resources import files

from clusterctl.model.clock import MINUTE, SECOND
from clusterctl.model.errors import InputError
from clusterctl.model.fields import Duration
from clusterctl.model.plans import DrainPlan, DrainPolicy

_SPARE_TIME = 10 * MINUTE
_CHECKED = ("retire", "force", "allow_waiting", "assume_movable", "require_robust")


def quote(word: str) -> str:
    """One word of bash, on one line, with nothing in it that a terminal would act on."""
    if word.isprintable():
        return shlex.quote(word)
    if "\0" in word:
        raise InputError(f"no program can be given the name {word!r}", hint="rename it")
    data = word.encode("utf-8", "surrogatepass")
    return "$'" + "".join(chr(b) if bytes([b]).isalnum() else f"\\x{b:02x}" for b in data) + "'"


def check_flags(policy: DrainPolicy) -> list[str]:
    """The options of `drain` that judge one wave as the plan's policy does."""
    flags = [f"--{name.replace('_', '-')}" for name in _CHECKED if getattr(policy, name)]
    if policy.delete_local_data:
        flags.append("--delete-emptydir-data")
    if policy.expendable_below is not None:
        flags.append(f"--expendable-below={policy.expendable_below}")
    return flags


def timeout(expected: Duration) -> str:
    """Seconds to wait for something that should take this long."""
    return str((expected + expected // 2 + _SPARE_TIME) // SECOND)


def script(tool: str, plan: DrainPlan, settings: Mapping[str, str | Sequence[str]]) -> str:
    """The script for a scheduler's tool: its manual, the plan, then the code."""
    manual, _, code = _source(f"{tool}.sh").partition("\n\n")
    lines = [manual, "", "# shellcheck disable=SC2016  # Quoted dollars are meant for awk or Go."]
    lines += ["set -eo pipefail", "", "# The plan"]
    for name, value in settings.items():
        lines.append(f"{name}={quote(value) if isinstance(value, str) else _array(value)}")
    lines.append(f"waves={len(plan.waves)}")
    lines += ["", "select_wave() {", '  case "$1" in']
    for number, wave in enumerate(plan.waves, 1):
        lines.append(f"    {number}) machines={_array(wave.machines)} ;;")
    lines += ["  esac", "}", "", _source("common.sh"), code, 'main "$@"', ""]
    return "\n".join(lines)


def _array(words: Iterable[str]) -> str:
    return f"({' '.join(map(quote, words))})"


def _source(name: str) -> str:
    return files(__package__).joinpath(name).read_text("utf-8")
