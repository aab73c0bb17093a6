"""Defaults for options, from `clusterctl.toml`."""

import os
from pathlib import Path
from typing import Any, cast

import click

from clusterctl.formats.files import read_file
from clusterctl.formats.toml import parse_toml
from clusterctl.model.errors import InputError, Place, unknown

FILE = "clusterctl.toml"

_SHARED = ("file", "output", "effort", "label-attr")
# A file changes only when the command line names it.
_NEVER = ("write", "save-plan", "write-baseline", "save-counterexample")


def defaults_for(ctx: click.Context) -> dict[str, Any]:
    """Click's default map for the command that is about to run."""
    path = os.environ.get("CLUSTERCTL_CONFIG") or (FILE if Path(FILE).is_file() else None)
    group, name = cast("click.Group", ctx.command), ctx.invoked_subcommand
    if path is None or name is None:
        return {}
    place, settings = Place(path), parse_toml(read_file(path), path)
    commands = group.list_commands(ctx)
    for key, value in settings.items():
        if key not in (commands if isinstance(value, dict) else _SHARED):
            raise unknown("setting", key, [*_SHARED, *commands], place)
    shared = {key: value for key, value in settings.items() if key in _SHARED}
    command = cast("click.Command", group.get_command(ctx, name))
    return {name: _defaults(ctx, command, shared, settings.get(name, {}), place)}


def _defaults(
    ctx: click.Context,
    command: click.Command,
    shared: dict[str, Any],
    own: dict[str, Any],
    place: Place,
) -> dict[str, Any]:
    children = command.commands if isinstance(command, click.Group) else {}
    options = {
        flag[2:]: option
        for option in command.params
        for flag in option.opts
        if flag.startswith("--") and flag[2:] not in _NEVER
    }
    defaults = {
        name: _defaults(ctx, child, shared, own.get(name, {}), place)
        for name, child in children.items()
    }
    applicable = {key: v for key, v in shared.items() if key in options and _suits(options[key], v)}
    for key, value in (applicable | own).items():
        if key in children:
            continue
        option = options.get(key.replace("_", "-"))
        if option is None or option.name is None:
            raise unknown(f"setting of {command.name}", key, options, place)
        defaults[option.name] = _checked(ctx, option, key, value, place)
    return defaults


def _suits(option: click.Parameter, value: Any) -> bool:
    """A shared output format is passed over by the few commands that do not have it."""
    is_common = value in ("table", "json", "yaml", "toml")
    return not is_common or value in getattr(option.type, "choices", (value,))


def _checked(
    ctx: click.Context, option: click.Parameter, key: str, value: Any, place: Place
) -> Any:
    """The value as the command line would give it. A table stands for repeated KEY=VALUE."""
    if isinstance(value, dict):
        value = [f"{name}={item}" for name, item in value.items()]
    if isinstance(value, list) and not option.multiple:
        raise InputError(f"{key} takes one value", place)
    texts = [str(item) for item in (value if isinstance(value, list) else [value])]
    try:
        converted = [option.type.convert(text, option, ctx) for text in texts]
    except click.BadParameter as error:
        raise InputError(f"{key}: {error.message}", place) from None
    if isinstance(option, click.Option) and option.is_flag:
        return converted[0]
    return texts if option.multiple else texts[0]
