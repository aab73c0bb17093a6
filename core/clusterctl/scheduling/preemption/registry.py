"""The policies by name."""

from collections.abc import Callable, Mapping

from clusterctl.model.cluster import Cluster
from clusterctl.model.errors import InputError
from clusterctl.model.slots import PolicyName, PreemptPolicy
from clusterctl.placement.ledger import Ledger
from clusterctl.scheduling.preemption.aurora import Aurora
from clusterctl.scheduling.preemption.best import Best
from clusterctl.scheduling.preemption.htcondor import HTCondor
from clusterctl.scheduling.preemption.kubernetes import Kubernetes
from clusterctl.scheduling.preemption.policy import Policy
from clusterctl.scheduling.preemption.roles import WithinRoles
from clusterctl.scheduling.preemption.yunikorn import YuniKorn

_SCHEDULERS: Mapping[PolicyName, Callable[[Ledger], Policy]] = {
    "kubernetes": Kubernetes,
    "aurora": Aurora,
    "htcondor": HTCondor,
    "yunikorn": YuniKorn,
}


def default_rules(cluster: Cluster) -> PolicyName:
    """Those of the cluster's scheduler, if it has any."""
    return next((name for name in _SCHEDULERS if name == cluster.scheduler), "best")


def make_policy(ledger: Ledger, policy: PreemptPolicy) -> Policy:
    if policy.rules == "best":
        if policy.reclaim or any(role.limit for role in ledger.cluster.roles.values()):
            return WithinRoles(ledger, policy.break_budgets, policy.reclaim)
        return Best(ledger, policy.break_budgets)
    if policy.reclaim or policy.break_budgets:
        cause = f"{policy.rules} has its own rules on budgets and guarantees"
        raise InputError(cause, hint="--reclaim and --break-budgets go with --as best")
    return _SCHEDULERS[policy.rules](ledger)
