"""Doing the work for one ad only, among many that differ in nothing that matters."""

from collections.abc import Callable, Hashable
from itertools import repeat
from typing import Any, Generic, TypeVar

from clusterctl.formats.htcondor.ads import Ad

_Result = TypeVar("_Result")
_ABSENT = repeat(object())


class _Watched(dict[str, Any]):
    """A table that notes which attributes are asked for."""

    asked: dict[str, None]

    def __contains__(self, name: Any) -> bool:
        self.asked[name] = None
        return super().__contains__(name)

    def get(self, name: str, default: Any = None) -> Any:
        self.asked[name] = None
        return super().get(name, default)


class Memo(Generic[_Result]):
    """Remembers a function of an ad by the attributes that it has ever been seen to read."""

    def __init__(self, function: Callable[[Ad], _Result]) -> None:
        self._function = function
        self._names: dict[str, None] = {}
        self._results: dict[Hashable, _Result] = {}

    def __call__(self, ad: Ad) -> _Result:
        try:
            return self._results[self._key(ad)]
        except TypeError:
            # A list among the values cannot be part of a key.
            return self._function(ad)
        except KeyError:
            pass
        table, known = _Watched(ad.table), len(self._names)
        table.asked = self._names
        result = self._function(Ad(table, ad.spellings, ad.place))
        if len(self._names) > known:
            self._results.clear()
        else:
            self._results[self._key(ad)] = result
        return result

    def _key(self, ad: Ad) -> Hashable:
        values = tuple(map(ad.table.get, self._names, _ABSENT))
        return values, tuple(map(type, values))
