"""A planner's warnings: at the foot of a table, and on stderr beside data."""

from collections.abc import Sequence

from clusterctl.model.errors import Notice
from clusterctl_cli.invocation import Invocation
from clusterctl_cli.screen import Screen

_MOST = 12


def warn_beside_data(run: Invocation, warnings: Sequence[Notice]) -> None:
    if run.output != "table":
        run.warn(warnings)


def show_warnings(screen: Screen, warnings: Sequence[Notice]) -> None:
    if warnings:
        screen.heading("Warnings")
        for notice in warnings[:_MOST]:
            screen.bullet(notice.message)
        screen.more(len(warnings) - _MOST)
