"""From any mix of snapshots and dumps to one cluster."""

import gc
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from os import PathLike
from typing import NamedTuple, cast

from clusterctl.formats.documents import Document, Importer, ImportOptions
from clusterctl.formats.files import read_file
from clusterctl.formats.schedule import check_schedule
from clusterctl.formats.snapshot import TABLES, Layers, Places
from clusterctl.formats.text import decode
from clusterctl.formats.validation import (
    check_references,
    empty_pools,
    odd_amounts,
    overcommitment,
    unknown_domains,
)
from clusterctl.model.cluster import Cluster
from clusterctl.model.errors import InputError, Notice, Place

IMPORTERS = ("kubernetes", "htcondor", "mesos", "yunikorn")
"""Modules of this package, loaded only for a file that is not plainly a snapshot."""

_SNAPSHOT_KEYS = ("agents", "jobs", "claims", "budgets")


class Loaded(NamedTuple):
    """A cluster, and what was learnt while reading it."""

    cluster: Cluster
    notices: tuple[Notice, ...]
    places: Places
    kinds: frozenset[str]
    """The sections that hold something, and the kinds of record in the dumps."""


def load(*paths: str | PathLike[str], label_attributes: Iterable[str] = ()) -> Loaded:
    """Read snapshots and dumps, recognised by content. Later files overlay earlier ones by id."""
    documents = [Document(str(path), decode(read_file(path), str(path))) for path in paths]
    return load_documents(documents, ImportOptions(tuple(label_attributes)))


def loads(*texts: str) -> Loaded:
    """As `load`, from the texts of the files."""
    return load_documents([Document(f"<text {n}>", text) for n, text in enumerate(texts, 1)])


def load_documents(documents: Sequence[Document], options: ImportOptions | None = None) -> Loaded:
    with _collector_paused():
        layers = Layers()
        notices: list[Notice] = []
        kinds: set[str] = set()
        for importer, group in _grouped(documents):
            if importer is None:
                layers.add_text(group[0].as_yaml(), group[0].file)
                continue
            imported = importer.read(group, options or ImportOptions())
            layers.add_cluster(imported.cluster, group[0].file)
            notices += imported.notices
            kinds |= imported.kinds
        if "agents" not in layers.sections:
            place = Place(documents[0].file) if documents else None
            hint = "list the machines under `agents:`; an overlay goes after the file it changes"
            raise InputError("there is no `agents` list", place, hint)
        cluster = layers.cluster()
        check_references(cluster, layers.places)
        notices += [*overcommitment(cluster), *(notice for _, notice in odd_amounts(cluster))]
        notices += [*check_schedule(cluster, layers.places), *empty_pools(cluster)]
        notices += unknown_domains(cluster)
        kinds.update(name for name in TABLES if getattr(cluster, name))
        return Loaded(cluster, tuple(notices), layers.places, frozenset(kinds))


def _grouped(documents: Sequence[Document]) -> list[tuple[Importer | None, list[Document]]]:
    """Each snapshot alone, and each scheduler's files together at the place of the first."""
    names = [_importer_name(document) for document in documents]
    if "htcondor" in names:
        # HTCondor's tools print nothing at all for an empty queue.
        names = ["htcondor" if d.is_blank else n for d, n in zip(documents, names, strict=True)]
    if beside := next((name for name in names if name in ("htcondor", "mesos")), None):
        # An empty list or object says nothing about whose it is.
        pairs = zip(documents, names, strict=True)
        names = [beside if d.json in ([[]], [{}]) else n for d, n in pairs]
    groups: dict[str | int, list[Document]] = {}
    for index, (name, document) in enumerate(zip(names, documents, strict=True)):
        groups.setdefault(name or index, []).append(document)
    return [(_importer(key) if isinstance(key, str) else None, g) for key, g in groups.items()]


def _importer_name(document: Document) -> str | None:
    if document.is_blank or document.has_key(*_SNAPSHOT_KEYS):
        return None
    return next((name for name in IMPORTERS if _importer(name).recognises(document)), None)


def _importer(name: str) -> Importer:
    return cast("Importer", import_module(f"{__package__}.{name}"))


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Reading makes no cycles, and collecting as the records pile up would double its time."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()
