"""The life of an offer."""

from collections.abc import Iterator
from itertools import count

from clusterctl.model.cluster import Cluster


def offer_ids(cluster: Cluster) -> Iterator[tuple[int, str]]:
    """Unused ids, for offers and inverse offers alike, each with what `offers_made` becomes."""
    for number in count(cluster.offers_made + 1):
        name = f"o{number}"
        if name not in cluster.offers and name not in cluster.inverse_offers:
            yield number, name
