"""Which labels of pods a job keeps, so that every `match` selects exactly the pods that it did."""

from collections.abc import Iterable, Sequence

from clusterctl.formats.kubernetes.selectors import NAMESPACE
from clusterctl.model.fields import Labels
from clusterctl.model.selectors import Selector

VARIES = "*"
"""The value of a label in which a job's pods differ, in a way that no selector can see."""

GENERATED = frozenset(
    {
        "apps.kubernetes.io/pod-index",
        "batch.kubernetes.io/controller-uid",
        "batch.kubernetes.io/job-completion-index",
        "batch.kubernetes.io/job-name",
        "controller-revision-hash",
        "controller-uid",
        "job-name",
        "pod-template-generation",
        "pod-template-hash",
        "rollouts-pod-template-hash",
        "statefulset.kubernetes.io/pod-name",
    }
)
"""Labels that controllers add. They change all day, and are kept only where a selector looks."""

Visible = frozenset[tuple[str, str]]


class LabelFilter:
    """What some selectors can see of a pod's labels."""

    def __init__(self, selectors: Iterable[Selector]) -> None:
        tests = {test for selector in selectors for test in selector.requirements}
        self._pairs = frozenset((test.key, value) for test in tests for value in test.values)
        self._keys = {test.key for test in tests if test.operator in ("exists", "absent")}

    def visible(self, labels: Labels) -> Visible:
        """Pods for which this is equal are alike to every one of the selectors."""
        named = self._pairs.intersection(labels.items())
        if self._keys.isdisjoint(labels):
            return named
        present = self._keys.intersection(labels).difference(key for key, _ in named)
        return named.union((key, VARIES) for key in present)


def job_labels(namespace: str, visible: Visible, of_pods: Sequence[Labels]) -> dict[str, str]:
    """Labels that no selector sees yet are kept too: a manifest's may look at them."""
    labels = dict(visible)
    for key in set().union(*of_pods) - GENERATED:
        values = {each.get(key) for each in of_pods}
        labels[key] = of_pods[0][key] if len(values) == 1 else VARIES
    return {**dict(sorted(labels.items())), NAMESPACE: namespace}
