"""Users and groups: who they are, and the ACLs and filters that name them."""

import re
from typing import NamedTuple

ANYONE = "*"
USER_NAME = re.compile(r"[_a-zA-Z][a-zA-Z0-9:#/_.@-]*\$?")
GROUP_NAME = re.compile(r"[_a-zA-Z][a-zA-Z0-9:_.-]*")

_SPECIAL = re.compile(r"[\^$*+?()\[{}|]")
_POSIX_CLASSES = {
    "[:alpha:]": "a-zA-Z",
    "[:alnum:]": "a-zA-Z0-9",
    "[:digit:]": "0-9",
    "[:lower:]": "a-z",
    "[:upper:]": "A-Z",
}


class User(NamedTuple):
    name: str
    groups: tuple[str, ...] = ()


class Acl(NamedTuple):
    """Who may use a queue. The empty one admits nobody."""

    users: frozenset[str] = frozenset()
    groups: frozenset[str] = frozenset()

    @classmethod
    def parse(cls, text: str) -> "Acl":
        if text.strip() in ("", ANYONE):
            return cls(frozenset(text.split()))
        users, _, groups = text.partition(" ")
        if " " in groups:
            raise ValueError(f"the ACL {text!r} has more than one space")
        return cls(*(frozenset(filter(None, names.split(","))) for names in (users, groups)))

    def admits(self, user: User) -> bool:
        if {ANYONE} in (self.users, self.groups):
            return True
        return user.name in self.users or not self.groups.isdisjoint(user.groups)


class Names(NamedTuple):
    """A filter's list of names. A sole entry may be a regular expression instead."""

    listed: tuple[str, ...] = ()
    pattern: re.Pattern[str] | None = None

    @classmethod
    def parse(cls, entries: tuple[str, ...], valid: re.Pattern[str]) -> "Names":
        if len(entries) != 1 or (valid.fullmatch(entries[0]) and not _SPECIAL.search(entries[0])):
            return cls(entries)
        text = entries[0]
        if not _SPECIAL.search(text):
            raise ValueError(f"{text!r} is neither a name nor a regular expression")
        for name, members in _POSIX_CLASSES.items():
            text = text.replace(name, members)
        try:
            return cls(entries, re.compile(text))
        except (re.error, OverflowError, RecursionError) as error:
            raise ValueError(f"{entries[0]!r} is not a regular expression: {error}") from None

    def holds(self, name: str) -> bool:
        return bool(self.pattern.search(name)) if self.pattern else name in self.listed


class Filter(NamedTuple):
    """Whom a placement rule applies to. One that names nobody matches everybody."""

    allow: bool = True
    users: Names = Names()
    groups: Names = Names()

    def admits(self, user: User) -> bool:
        if not self.users.listed and not self.groups.listed:
            return self.allow
        named = self.users.holds(user.name) or any(map(self.groups.holds, user.groups))
        return named == self.allow
