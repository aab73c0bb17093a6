"""The entry point. It imports a command only when that command runs, so that help is quick."""

import gc
import os
import sys
from importlib import import_module
from typing import Any, NoReturn

import click

from clusterctl import __version__

COMMANDS = {
    "status": "What is in this cluster, and how full is it?",
    "import": "Turn a scheduler's own dump into a snapshot.",
    "drain": "Can these machines go down together, or in which waves?",
    "maintenance": "Windows, inverse offers, and machines going down and up.",
    "allocate": "Who gets the free room, and why do the rest wait?",
    "offers": "List outstanding offers, and answer them.",
    "preempt": "Who must go so that this job runs?",
    "check": "Is this cluster safe to operate?",
    "apply": "Does this saved plan still hold, and what results?",
    "replay": "Why was this claim lost?",
    "simulate": "What happens to this cluster over time?",
    "gateway": "Speak the resource-manager protocol on stdin and stdout.",
    "init": "Print a starter snapshot.",
    "schema": "Print the JSON Schema of snapshots, for editors.",
    "completion": "Print the script that completes commands in a shell.",
}

BAD_INPUT, BUG, INTERRUPTED, CLOSED_PIPE = 2, 70, 130, 141


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module = "import_" if cmd_name == "import" else cmd_name
        command: click.Command = import_module(f"clusterctl_cli.commands.{module}").command
        command.name, command.short_help = cmd_name, COMMANDS[cmd_name]
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in COMMANDS and not args[0].startswith("-") and not ctx.resilient_parsing:
            from clusterctl.model.errors import unknown

            raise unknown("command", args[0], COMMANDS)
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        # Left to click, Ctrl-C, a closed pipe and a crash would exit with 1, which means `fail`.
        try:
            return super().invoke(ctx)
        except (click.ClickException, click.exceptions.Exit):
            raise
        except (KeyboardInterrupt, click.Abort):
            ctx.exit(INTERRUPTED)
        except BrokenPipeError:
            _abandon_stdout()
            ctx.exit(CLOSED_PIPE)
        except Exception as error:
            ctx.exit(_report(error))


def _abandon_stdout() -> None:
    """Keep the interpreter from trying to flush it again on the way out."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _report(error: Exception) -> int:
    import errno
    import traceback

    from clusterctl.model.errors import InputError
    from clusterctl_cli.text import complain

    if isinstance(error, InputError):
        complain("error", str(error), error.hint)
        return BAD_INPUT
    if isinstance(error, MemoryError):
        complain("error", "out of memory", "the input is too large for this machine")
        return BAD_INPUT
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        _abandon_stdout()
        complain("error", f"cannot write the output: {error.strerror}")
        return BAD_INPUT
    traceback.print_exception(error)
    complain("error", "this is a bug in clusterctl, not a verdict", "report it with the text above")
    return BUG


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, "--version", prog_name="clusterctl")
@click.pass_context
def cli(ctx: click.Context) -> None:
    """Answer "what happens if?" for a compute cluster, from a snapshot or a scheduler's own dump.
    It never connects to a cluster.

    \b
    Example:
      kubectl get nodes,pods,pdb -A -o json > dump.json
      clusterctl drain node-7 -f dump.json

    Exit status: 0 ok, 1 fail, 2 bad usage or input, 3 undecided, 70 a bug.
    """
    from clusterctl_cli.settings import defaults_for

    ctx.default_map = defaults_for(ctx)


def main() -> NoReturn:
    # A snapshot is a million objects that live to the end; frequent collections would only
    # walk them again and again.
    gc.set_threshold(2_000_000, 50, 100)
    for stream in (sys.stdout, sys.stderr):
        if reconfigure := getattr(stream, "reconfigure", None):
            reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        cli.main()
    finally:
        gc.freeze()
