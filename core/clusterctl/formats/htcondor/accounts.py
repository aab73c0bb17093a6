"""Who pays: submitters as frameworks, and accounting groups as roles."""

from collections.abc import Sequence

from clusterctl.formats.htcondor.ads import Ad
from clusterctl.formats.htcondor.figures import amount, figure
from clusterctl.model.resources import UNIT
from clusterctl.model.roles import Framework, Role

_NO_GROUP = "<none>"


class Accounts:
    """The submitters and groups seen so far. Names lose the pool's own domain."""

    def __init__(self, ads: Sequence[Ad], domain: str) -> None:
        self._suffix = f"@{domain}"
        self.frameworks: dict[str, Framework] = {}
        self.roles: dict[str, Role] = {}
        self.capped: set[str] = set()
        """Submitters with a ceiling on their use."""
        self._groups: dict[str, str] = {}
        users = [ad for ad in ads if ad.get("IsAccountingGroup") is not True]
        groups = [ad for ad in ads if ad.get("IsAccountingGroup") is True]
        for ad in sorted(groups, key=lambda ad: ad.text("Name")):
            self._add_group(ad)
        for ad in sorted(users, key=lambda ad: ad.text("Name")):
            if name := self._submitter(ad.text("Name"), ad.text("AccountingGroup")):
                priority = amount(ad, "Priority", UNIT)
                self.frameworks[name] = self.frameworks[name]._replace(user_priority=priority)
                if (figure(ad, "Ceiling") or 0) > 0:
                    self.capped.add(name)

    def _add_group(self, ad: Ad) -> None:
        """A quota orders groups by use over quota, as a weight does. It holds no room idle."""
        if role := self._role(ad.text("Name")):
            quota = amount(ad, "SubtreeQuota" if "SubtreeQuota" in ad else "EffectiveQuota", UNIT)
            if quota is not None:
                limit = {"cpus": quota} if ad.text("SurplusPolicy") == "no" else {}
                self.roles[role] = Role(role, max(quota, 1), limit=limit)

    def of_job(self, ad: Ad) -> str | None:
        user = ad.text("User") or ad.text("Owner")
        if not (account := ad.text("AccountingGroup")):
            return self._submitter(user, "")
        _, at, domain = user.partition("@")
        group = ad.text("AcctGroup") or account.rpartition(".")[0]
        return self._submitter(account if "@" in account else f"{account}{at}{domain}", group)

    def of_slot(self, ad: Ad) -> str | None:
        if not (account := ad.text("AccountingGroup")):
            return self._submitter(ad.text("RemoteUser"), "")
        group = ad.text("RemoteGroup") or account.partition("@")[0].rpartition(".")[0]
        return self._submitter(account, group)

    def _submitter(self, account: str, group: str) -> str | None:
        name = account.removesuffix(self._suffix)
        if name and name not in self.frameworks:
            self.frameworks[name] = Framework(name, role=self._role(group))
        return name or None

    def _role(self, group: str) -> str | None:
        path = "/".join(filter(None, group.replace("/", ".").split(".")))
        if not path or group == _NO_GROUP:
            return None
        # Group names ignore case.
        path = self._groups.setdefault(path.lower(), path)
        self.roles.setdefault(path, Role(path))
        return path
