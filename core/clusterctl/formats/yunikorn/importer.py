"""One cluster from any mix of YuniKorn's dumps, REST replies and configurations."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from clusterctl.formats.documents import Document, Imported
from clusterctl.formats.yunikorn.config import accepted
from clusterctl.formats.yunikorn.dump import read_dumps
from clusterctl.formats.yunikorn.partitions import combine
from clusterctl.formats.yunikorn.properties import roles_of
from clusterctl.formats.yunikorn.queues import Partition
from clusterctl.model.cluster import Cluster, by_id
from clusterctl.model.errors import Notice
from clusterctl.model.words import listed

GATEWAY_ONLY = "queue-gateway-only"


def import_documents(dumps: Sequence[Document], configs: Sequence[Document]) -> Imported:
    """A configuration's queues replace those of the same name in a dump."""
    parts, notices, kinds = read_dumps(dumps)
    for document in configs:
        result = accepted(document)
        notices += result.notices
        kinds.add("queues")
        for partition in result.config:
            part = parts.get(partition.name, Cluster())
            roles = by_id(roles_of(partition))
            parts[partition.name] = replace(part, roles={**part.roles, **roles})
            notices += _left_out(partition, is_alone=not dumps)
    return Imported(combine(parts), tuple(notices), frozenset(kinds))


def _left_out(partition: Partition, is_alone: bool) -> Iterator[Notice]:
    """Caps that a role has no words for."""
    queues = list(partition.root.walk())
    if capped := [queue.path for queue in queues if queue.limits or queue.quota.applications]:
        message = (
            f"only `gateway` acts on the `limits` and `maxapplications` of {listed(capped)}"
            f" in partition {partition.name}"
        )
        yield Notice(GATEWAY_ONLY, capped[0], message)
    if is_alone and (capped := [queue.path for queue in queues if "pods" in queue.quota.max]):
        message = f"the max of `pods` in {listed(capped)} counts only jobs that ask for `pods`"
        yield Notice(GATEWAY_ONLY, capped[0], message)
