"""Weights and quota, from `/weights`, `/quota`, `/roles` and the master's flags."""

from typing import Any

from clusterctl.formats.mesos.messages import Message
from clusterctl.model.resources import parse_amount
from clusterctl.model.roles import Role


class Roles:
    """What is read later replaces what was read before."""

    def __init__(self) -> None:
        self.by_id: dict[str, Role] = {}

    def mention(self, role: str | None) -> None:
        if role:
            self.by_id.setdefault(role, Role(role))

    def add_flags(self, flags: Message) -> None:
        """`--weights=a=2,b=3`, by which they were set before there was an endpoint."""
        for pair in filter(None, flags.text("weights").split(",")):
            role, _, weight = pair.partition("=")
            self._weigh(flags, flags.checked_role(role.strip(), "weights"), weight)

    def add_roles(self, body: Message) -> None:
        for each in body.children("roles"):
            role, quota = each.role("name"), each.child("quota")
            self._weigh(each, role, each.fields.get("weight", 1))
            limit = quota.resources("limit" if "limit" in quota.fields else "guarantee")
            self._set(each, role, guarantee=quota.resources("guarantee"), limit=limit)

    def add_weights(self, body: Message) -> None:
        for each in body.children("weights"):
            self._weigh(each, each.role(), each.fields.get("weight"))

    def add_quota(self, body: Message) -> None:
        # Before 1.9 a guarantee was also the limit. Since then both forms are given.
        for each in body.children("infos"):
            guarantee = each.resources("guarantee")
            self._set(each, each.role(), guarantee=guarantee, limit=guarantee)
        for each in body.children("configs"):
            # A limit of zero is a limit.
            limit = dict.fromkeys(filter(None, each.child("limits").fields), 0)
            limit |= each.resources("limits")
            self._set(each, each.role(), guarantee=each.resources("guarantees"), limit=limit)

    def _weigh(self, source: Message, role: str | None, weight: object) -> None:
        try:
            thousandths = parse_amount("weight", str(weight))
        except ValueError:
            raise source.fault("", f"gives role {role or '*'} no usable weight") from None
        self._set(source, role, weight=thousandths)

    def _set(self, source: Message, name: str | None, **fields: Any) -> None:
        if name:
            self.by_id[name] = self.by_id.get(name, Role(name))._replace(**fields)
            if problem := self.by_id[name].problem():
                raise source.fault("", f"is for role {name}, and {problem}")
