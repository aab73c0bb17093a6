"""The few things that views draw with. All text passes through here, and stays text.

Rich is imported only once something is drawn: it takes as long as all the rest of start-up.
"""

import errno
import sys
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

from clusterctl.model.verdicts import Blocker, Verdict
from clusterctl_cli.text import visible

if TYPE_CHECKING:
    from rich.text import Text

MOST_ROWS = 30

_VERDICT_STYLES = {Verdict.OK: "green", Verdict.FAIL: "red", Verdict.UNDECIDED: "yellow"}
_HEADER_RULE = "    \n    \n ── \n    \n    \n    \n    \n    \n"


class Styled(NamedTuple):
    """A cell, or a part of a line, with a Rich style."""

    text: str
    style: str


_WARNING = Styled("!", "yellow")


class Bar(NamedTuple):
    """A cell that shows a share as a bar and a percentage."""

    share: float
    width: int = 10


class Screen:
    def __init__(self) -> None:
        from rich.console import Console

        class PipeSafeConsole(Console):
            def on_broken_pipe(self) -> None:
                # Rich would exit with 1, which means `fail`.
                raise BrokenPipeError(errno.EPIPE, "the reader has gone")

        self._console = PipeSafeConsole(file=sys.stdout, markup=False, highlight=False, emoji=False)

    @property
    def width(self) -> int:
        return self._console.width

    def verdict(self, verdict: Verdict, summary: str) -> None:
        """The first line of every answer."""
        self.line(Styled(f"{verdict.upper()}:", f"bold {_VERDICT_STYLES[verdict]}"), " ", summary)

    def line(self, *parts: object, indent: int = 0) -> None:
        """A paragraph, wrapped at words."""
        text = _text("").join(map(_text, parts))
        for line in text.wrap(self._console, max(20, self.width - indent)):
            line.rstrip()
            self._console.print(_text(" " * indent) + line, soft_wrap=True)

    def bullet(self, text: str, mark: Styled = _WARNING) -> None:
        """An item of a list, whose later lines are indented."""
        for number, line in enumerate(_text(text).wrap(self._console, max(20, self.width - 2))):
            line.rstrip()
            self._console.print(_text(" " if number else mark) + _text(" ") + line, soft_wrap=True)

    def note(self, text: str, indent: int = 0) -> None:
        self.line(Styled(text, "dim"), indent=indent)

    def blank(self) -> None:
        self._console.print()

    def heading(self, text: str) -> None:
        self.blank()
        self.line(Styled(text, "bold"))

    def table(
        self,
        columns: Sequence[str],
        rows: Iterable[Sequence[object]],
        total: int | None = None,
        most: int = MOST_ROWS,
    ) -> None:
        """A table of the first `most` rows, and a line that counts the rest.

        A column whose title starts with `>` is aligned right. Given the `total`, `rows` may be
        lazy, and only those that are shown get built.
        """
        from rich.box import Box
        from rich.table import Table
        from rich.text import Text

        if total is None:
            rows = list(rows)
            total = len(rows)
        shown = list(islice(rows, most))
        table = Table(box=Box(_HEADER_RULE), show_edge=False, pad_edge=False, collapse_padding=True)
        for index, title in enumerate(columns):
            right = title.startswith(">")
            table.add_column(
                _text(title.removeprefix(">")),
                justify="right" if right else "left",
                overflow="fold",
                no_wrap=right or any(isinstance(row[index], Bar) for row in shown),
            )
        for row in shown:
            table.add_row(*map(_text, row))
        for segments in self._console.render_lines(table, pad=False):
            line = Text.assemble(*((part.text, part.style or "") for part in segments))
            line.rstrip()
            self._console.print(line, soft_wrap=True)
        self.more(total - len(shown))

    def more(self, hidden: int) -> None:
        if hidden > 0:
            self.note(f"... and {hidden:,} more; -o json has them all")

    def blockers(self, blockers: Sequence[Blocker], most: int = MOST_ROWS // 2) -> None:
        for number, blocker in enumerate(blockers[:most]):
            repeats = number and blocker.fix == blockers[number - 1].fix
            self.blank()
            self.line(Styled(blocker.subject, "bold"), " ", Styled(f"({blocker.rule})", "red"))
            self.line(blocker.message, indent=2)
            self.line(Styled("Fix: ", "green"), "The same." if repeats else blocker.fix, indent=2)
        self.more(len(blockers) - most)


def _text(value: object) -> "Text":
    from rich.text import Text

    if isinstance(value, Styled):
        return Text(visible(value.text), value.style)
    if isinstance(value, Bar):
        filled = round(max(0, min(1, value.share)) * value.width)
        style = "red" if value.share > 0.9 else "yellow" if value.share > 0.75 else "green"
        rest = "░" * (value.width - filled)
        return Text.assemble(("█" * filled, style), (rest, "dim"), f" {value.share:4.0%}")
    if type(value) is int:
        return Text(f"{value:,}")
    return Text("" if value is None else visible(value))
