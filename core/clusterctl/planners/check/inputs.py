"""Reading for a check, where a fault in a file can be a finding instead of the end."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from clusterctl.formats import kubernetes, yunikorn
from clusterctl.formats.documents import Document, ImportOptions
from clusterctl.formats.loader import Loaded, load_documents
from clusterctl.formats.snapshot import Places
from clusterctl.model.cluster import Cluster
from clusterctl.model.errors import Place
from clusterctl.planners.check.rules import CheckRule, Finding, sentence

_REPORTED = {CheckRule.OVER_COMMITTED, CheckRule.SUSPICIOUS_UNIT, CheckRule.UNMODELLED}
"""Notices that the rules of the same names find again, in more detail."""


class Inputs(NamedTuple):
    loaded: Loaded
    """Its notices are those that are not findings."""
    rules: tuple[CheckRule, ...]
    """The rules that apply to files such as these."""
    findings: tuple[Finding, ...]
    queues_only: bool
    """The files are YuniKorn's configuration alone, which rightly has no agents."""


def read_inputs(documents: Sequence[Document], options: ImportOptions) -> Inputs:
    configurations = list(filter(_is_queues, documents))
    found = {document: list(_queue_findings(document)) for document in configurations}
    findings = [finding for each in found.values() for finding in each]
    readable = [
        document
        for document in documents
        if all(finding.rule is not CheckRule.INVALID_QUEUE for finding in found.get(document, ()))
    ]
    nothing = Loaded(Cluster(), (), Places(), frozenset())
    loaded = load_documents(readable, options) if readable else nothing
    rules = [CheckRule.INVALID_QUEUE, CheckRule.SUSPICIOUS_QUEUE] * bool(configurations)
    rules += [CheckRule.PARTIAL_DUMP] * ("Node" in loaded.kinds)
    notices = []
    for notice in loaded.notices:
        if notice.rule == CheckRule.PARTIAL_DUMP and CheckRule.PARTIAL_DUMP in rules:
            fix = "Take the dump again, with every kind and namespace."
            subject = notice.subject if notice.subject in ("pods", "csinodes") else "nodes"
            place = Place(readable[0].file)
            findings.append(
                Finding(CheckRule.PARTIAL_DUMP, subject, sentence(notice.message), fix, place=place)
            )
        elif notice.rule not in _REPORTED and notice.rule != "queue-setting":
            notices.append(notice)
    loaded = loaded._replace(notices=tuple(notices))
    return Inputs(loaded, tuple(rules), tuple(findings), len(configurations) == len(documents))


def _is_queues(document: Document) -> bool:
    if document.has_key("agents"):
        return False
    return yunikorn.holds_queues(document) and not kubernetes.recognises(document)


def _queue_findings(document: Document) -> Iterator[Finding]:
    from clusterctl.formats.yunikorn.config import review

    _, errors, warnings = review(document)
    kinds = {CheckRule.INVALID_QUEUE: errors, CheckRule.SUSPICIOUS_QUEUE: warnings}
    for rule, problems in kinds.items():
        for kind, subject, message, fix, place in problems:
            cause = f"{message} ({kind})" if rule is CheckRule.INVALID_QUEUE else message
            yield Finding(rule, subject, f"{cause}.", sentence(fix), place=place)
