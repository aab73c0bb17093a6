"""Rules about other pods: affinity, anti-affinity and topology spread."""

from collections.abc import Mapping
from typing import NamedTuple

from clusterctl.formats.kubernetes.fields import (
    Json,
    choice,
    integer,
    mapping,
    mappings,
    required,
    texts,
)
from clusterctl.formats.kubernetes.nodes import HOSTNAME
from clusterctl.formats.kubernetes.selectors import (
    NAMESPACE,
    NO_POD,
    all_of,
    label_selector,
    node_key,
)
from clusterctl.model.constraints import OWN_RULE, Peers, Spread
from clusterctl.model.fields import Labels
from clusterctl.model.selectors import Operator, Requirement, Selector

HARD = "requiredDuringSchedulingIgnoredDuringExecution"
NAMESPACE_NAME = "kubernetes.io/metadata.name"
UNKNOWN_NAMESPACES = f"{OWN_RULE} a namespaceSelector, with no namespaces in the dump"

_LABEL_KEYS: dict[str, Operator] = {"matchLabelKeys": "in", "mismatchLabelKeys": "notin"}


class PeerRules(NamedTuple):
    affinity: tuple[Peers, ...] = ()
    anti_affinity: tuple[Peers, ...] = ()
    spread: tuple[Spread, ...] = ()
    unsure: bool = False
    """A term reaches into namespaces whose labels are unknown. That part is left out."""
    may_shun: tuple[Selector, ...] = ()
    """The pods that the part left out might keep away."""

    @property
    def selectors(self) -> list[Selector]:
        terms: list[Peers | Spread] = [*self.affinity, *self.anti_affinity, *self.spread]
        return [*(term.match for term in terms if term.match), *self.may_shun]


class PeerReader(NamedTuple):
    host_key: str
    namespaces: Mapping[str, Labels | None]
    """Every namespace that is mentioned, with its labels if the dump has them."""

    def read(self, spec: Json, namespace: str, labels: Labels) -> PeerRules:
        wanted, shunned = (
            [
                self._term(term, namespace, labels)
                for term in mappings(mapping(spec, "affinity", kind), HARD)
            ]
            for kind in ("podAffinity", "podAntiAffinity")
        )
        spread = [
            self._spread(constraint, namespace, labels)
            for constraint in mappings(spec, "topologySpreadConstraints")
            if choice(constraint, "whenUnsatisfiable", "DoNotSchedule", "ScheduleAnyway")
            == "DoNotSchedule"
        ]
        may_shun = tuple(perhaps for _, perhaps in shunned if perhaps)
        # A `fail` must hold whatever the unknown is, so what remains has to be the looser rule.
        vague = any(perhaps for _, perhaps in wanted)
        return PeerRules(
            affinity=() if vague else tuple(peers for peers, _ in wanted),
            anti_affinity=tuple(peers for peers, _ in shunned if peers.match != NO_POD),
            spread=tuple(spread),
            unsure=vague or bool(may_shun),
            may_shun=may_shun,
        )

    def _domain(self, term: Json) -> str:
        key = required(term, "topologyKey")
        return self.host_key if key == HOSTNAME else node_key(key)

    def _term(self, term: Json, namespace: str, labels: Labels) -> tuple[Peers, Selector | None]:
        """The pods that a term surely selects, and those that it may select besides."""
        per, tests = self._domain(term), _pod_tests(term, labels)
        if tests is None:
            return Peers(per, match=NO_POD), None
        named, selector = texts(term, "namespaces"), label_selector(term, "namespaceSelector")
        if selector is None:
            return Peers(per, match=_within(named or (namespace,), tests)), None
        if not selector.requirements:
            return Peers(per, match=all_of(tests or [Requirement(NAMESPACE, "exists")])), None
        sure, unknown = self._resolve(selector)
        perhaps = _within(tuple(unknown - set(named)), tests)
        return Peers(per, match=_within((*named, *sure), tests)), (
            None if perhaps == NO_POD else perhaps
        )

    def _resolve(self, selector: Selector) -> tuple[set[str], set[str]]:
        """The namespaces that match, and those of which it cannot be said."""
        by_name = Selector(tuple(t for t in selector.requirements if t.key == NAMESPACE_NAME))
        sure, unknown = set(), set()
        for name, labels in self.namespaces.items():
            if selector == by_name or labels is not None:
                if selector.matches({**(labels or {}), NAMESPACE_NAME: name}):
                    sure.add(name)
            elif by_name.matches({NAMESPACE_NAME: name}):
                unknown.add(name)
        return sure, unknown

    def _spread(self, constraint: Json, namespace: str, labels: Labels) -> Spread:
        # Here alone, the scheduler counts no pod for the selector `{}`.
        tests = _pod_tests(constraint, labels)
        return Spread(
            per=self._domain(constraint),
            max_skew=integer(constraint, "maxSkew", default=1, least=1),
            match=_within((namespace,), tests) if tests else NO_POD,
            min_domains=integer(constraint, "minDomains", default=1, least=1),
            honor_labels=choice(constraint, "nodeAffinityPolicy", "Honor", "Ignore") == "Honor",
            honor_taints=choice(constraint, "nodeTaintsPolicy", "Ignore", "Honor") == "Honor",
        )


def _pod_tests(term: Json, own: Labels) -> list[Requirement] | None:
    """Newer API servers have merged the label keys in already; doing it twice changes nothing."""
    selector = label_selector(term, "labelSelector")
    if selector is None:
        return None
    merged = [
        Requirement(key, operator, (own[key],))
        for field, operator in _LABEL_KEYS.items()
        for key in texts(term, field)
        if key in own
    ]
    return [*selector.requirements, *merged]


def _within(namespaces: tuple[str, ...], tests: list[Requirement]) -> Selector:
    if not namespaces:
        return NO_POD
    return all_of([Requirement(NAMESPACE, "in", tuple(sorted(set(namespaces)))), *tests])
