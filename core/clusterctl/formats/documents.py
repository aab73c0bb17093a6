"""What an importer is given, and what it gives back."""

import json
import re
from collections.abc import Sequence
from decimal import Decimal
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, Protocol

from clusterctl.formats import events
from clusterctl.model.cluster import Cluster
from clusterctl.model.errors import InputError, Notice, Place

_JSON_START = re.compile(r'\s*(?:\{\s*["}]|\[\s*[{\]])')
_SPACE = re.compile(r"\s*")
_SURROGATES = re.compile(r"\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}", re.IGNORECASE)


class Document:
    """One input file. It is parsed only as far as someone asks."""

    def __init__(self, file: str, text: str) -> None:
        self.file = file
        self.text = text

    @property
    def is_blank(self) -> bool:
        return not self.text or self.text.isspace()

    @cached_property
    def json(self) -> list[Any] | None:
        """The JSON values of the file, one after another; None if it is not JSON.

        Numbers with a fraction are `Decimal`, so that nothing passes through a float.
        """
        if not _JSON_START.match(self.text):
            return None
        decoder = json.JSONDecoder(parse_float=lru_cache(maxsize=4096)(Decimal))
        values, position = [], 0
        try:
            while (position := _skip_space(self.text, position)) < len(self.text):
                value, position = decoder.raw_decode(self.text, position)
                values.append(value)
        except json.JSONDecodeError as error:
            cut = error.pos >= len(self.text.rstrip()) or error.msg.startswith("Unterminated")
            hint = "the file is cut off; make it again" if cut else "check the commas and quotes"
            cause = f"broken JSON: {error.msg.removesuffix(' at').removesuffix(' starting')}"
            raise InputError(cause, Place(self.file, error.lineno), hint) from None
        except (RecursionError, ValueError, ArithmeticError):
            cause = "the JSON is nested too deeply, or holds too long a number"
            raise InputError(cause, Place(self.file)) from None
        return values

    @cached_property
    def values(self) -> list[Any]:
        """The values of the file, whether it is JSON or YAML. This is slow on large YAML."""
        if self.json is not None:
            return self.json
        with events.parse(self.text, self.file) as stream:
            return [stream.plain(start) for start in stream.documents()]

    def has_key(self, *names: str) -> bool:
        """Whether the top level has one of the keys. It does not parse YAML to find out."""
        if self.json is not None:
            return any(type(value) is dict and value.keys() & names for value in self.json)
        return any(self.text.startswith(f"{n}:") or f"\n{n}:" in self.text for n in names)

    def as_yaml(self) -> str:
        """The text, without the two things that JSON allows and YAML parsers do not."""
        if self.json is None:
            return self.text
        return _SURROGATES.sub(_join_surrogates, self.text.replace("\t", " "))


def _skip_space(text: str, position: int) -> int:
    space = _SPACE.match(text, position)
    return space.end() if space else position


def _join_surrogates(match: re.Match[str]) -> str:
    return match[0] if match[0] == "\\\\" else str(json.loads(f'"{match[0]}"'))


class ImportOptions(NamedTuple):
    label_attributes: tuple[str, ...] = ()
    """Attributes of HTCondor slots to keep as labels."""


class Imported(NamedTuple):
    cluster: Cluster
    notices: tuple[Notice, ...] = ()
    kinds: frozenset[str] = frozenset()
    """The kinds of record that the dump held, in the scheduler's own words."""


class Importer(Protocol):
    """A module that reads one scheduler's dumps."""

    def recognises(self, document: Document) -> bool:
        """Whether the file is this scheduler's. It must be quick on a large snapshot."""

    def read(self, documents: Sequence[Document], options: ImportOptions) -> Imported:
        """One cluster from all of the scheduler's files, in any order."""
