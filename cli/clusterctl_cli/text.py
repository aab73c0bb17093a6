"""Users' text, made safe for a terminal."""

import re

import click

# Control characters, and the marks that reorder or break a line.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def visible(text: object) -> str:
    """The text with everything that a terminal would act on spelled out, as in `\\x1b`."""
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], str(text))


def complain(level: str, message: str, hint: str | None = None) -> None:
    """Write an error, a warning or a note to stderr."""
    click.echo(f"{level}: {visible(message)}", err=True)
    if hint:
        click.echo(f"{'hint':>{len(level)}}: {visible(hint)}", err=True)
