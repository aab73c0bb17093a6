"""Telling the options that were typed from the defaults of `clusterctl.toml`."""

from collections.abc import Iterable

import click
from click.core import ParameterSource


def was_typed(name: str) -> bool:
    return click.get_current_context().get_parameter_source(name) is ParameterSource.COMMANDLINE


def refuse(names: Iterable[str], problem: str) -> None:
    """Stop if any of these options was typed. A default that does not apply is ignored."""
    for name in filter(was_typed, names):
        raise click.UsageError(f"--{name.replace('_', '-')} {problem}")
