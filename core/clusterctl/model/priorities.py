"""Named priorities."""

from typing import NamedTuple

from clusterctl.model.fields import Name


class PriorityClass(NamedTuple):
    """A priority that a Kubernetes manifest can ask for by name."""

    id: Name
    priority: int = 0
    preempts: bool = True
    """Whether work of this class may evict others in order to run."""
    default: bool = False
    """It applies to a manifest that names no class."""
