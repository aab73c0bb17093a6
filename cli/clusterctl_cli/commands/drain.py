"""`clusterctl drain`"""

from typing import Any

import click

from clusterctl.model.cluster import Cluster
from clusterctl.model.errors import InputError
from clusterctl.model.plans import DrainPolicy
from clusterctl.model.selectors import Selector
from clusterctl.model.verdicts import Verdict
from clusterctl.planners.checker.drain import apply_drain
from clusterctl.planners.drain.planner import plan_drain
from clusterctl.planners.growth import with_machines
from clusterctl_cli import options
from clusterctl_cli.invocation import Invocation
from clusterctl_cli.views import drain as view


@click.command()
@click.argument("machines", nargs=-1, metavar="[MACHINE]...")
@options.selector
@click.option("--all", "everything", is_flag=True, help="Every machine.")
@click.option("--exclude", multiple=True, metavar="MACHINE", help="Leave this machine out.")
@click.option("--rolling", is_flag=True, help="Use as few waves as it takes, not just one.")
@click.option("--max-down", type=options.PORTION, help="The widest wave.  [default: 10%]")
@click.option("--by", metavar="LABEL", help="Keep each wave inside one rack, zone or the like.")
@click.option("--retire", is_flag=True, help="Cordon them all at the start; none comes back.")
@click.option("--skip-blocked", is_flag=True, help="Plan the machines that can be drained.")
@click.option("--force", is_flag=True, help="Evict claims that would not come back.")
@click.option(
    "--delete-emptydir-data",
    "delete_local_data",
    is_flag=True,
    help="Evict claims that keep data on their machine.",
)
@click.option(
    "--expendable-below",
    type=int,
    metavar="PRIORITY",
    help="Work of lower priority may give up its room.",
)
@click.option(
    "--allow-waiting", is_flag=True, help="Claims may stay down until their machine is back."
)
@click.option(
    "--make-room", is_flag=True, help="Move other machines' claims, if nothing else works."
)
@click.option("--assume-movable", is_flag=True, help="Treat rules that are not modelled as met.")
@click.option("--directed", is_flag=True, help="You will steer each claim to the plan's agent.")
@click.option("--require-robust", is_flag=True, help="Demand proof that any placement works.")
@options.effort
@options.common(writes=True)
def command(
    run: Invocation,
    machines: tuple[str, ...],
    selector: Selector | None,
    everything: bool,
    exclude: tuple[str, ...],
    effort: int,
    **allowed: Any,
) -> None:
    """Find out whether everything on some machines can go elsewhere, and how.

    \b
    Example:
      clusterctl drain ash -f sample-clusters/small.yaml
      clusterctl drain --all --rolling -f sample-clusters/small.yaml

    Exit status: 0 there is a plan, 1 it is proved that there is none, 3 undecided.
    """
    policy = DrainPolicy(**allowed)
    if bool(machines or selector) == everything:
        raise click.UsageError("name the machines, select them with -l, or give --all")
    if policy.max_down and not policy.max_down.number:
        raise click.UsageError("--max-down must be above zero")
    cluster = run.loaded.cluster
    run.warn(run.loaded.notices)
    chosen = _select(cluster, machines, selector, exclude)
    result = plan_drain(
        cluster, chosen, policy, added=run.additions, effort=effort, progress=run.progress
    )
    plan = result.plan
    if plan and result.verdict is Verdict.OK:
        run.save_snapshot(lambda: apply_drain(cluster, plan))
    grown = with_machines(cluster, plan.additions) if plan else cluster
    run.show(lambda: view.document(grown, result), lambda screen: view.show(screen, grown, result))
    run.finish(result.verdict)


def _select(
    cluster: Cluster, names: tuple[str, ...], selector: Selector | None, exclude: tuple[str, ...]
) -> list[str]:
    """Machines that --add brings are never selected: they are there to take the load."""
    chosen = cluster.select_machines(names, selector) if names or selector else cluster.machines
    excluded = set(cluster.select_machines(exclude))
    if machines := [machine for machine in chosen if machine not in excluded]:
        return machines
    raise InputError("no machine is left to drain" if excluded else "the cluster has no machines")
