"""A command with subcommands, one of which runs when none is named."""

import click

from clusterctl.model.errors import unknown

_COMPLETE = ("-", "--dry-run")
"""Words that start with a dash but take no value."""


class DefaultGroup(click.Group):
    """Its first subcommand is the default. Options may come before a subcommand's name."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if ctx.resilient_parsing:
            return super().parse_args(ctx, args)
        if args and args[0] in ctx.help_option_names:
            return super().parse_args(ctx, args[:1])
        if args and not args[0].startswith("-") and args[0] not in self.commands:
            raise unknown(f"{self.name} command", args[0], self.commands)
        for index, (before, word) in enumerate(zip(["", *args], args, strict=False)):
            is_value = before.startswith("-") and "=" not in before and before not in _COMPLETE
            if word in self.commands and not is_value:
                return super().parse_args(ctx, [word, *args[:index], *args[index + 1 :]])
        return super().parse_args(ctx, [next(iter(self.commands)), *args])
