"""Kubernetes: what `kubectl get ... -o json` or `-o yaml` prints."""

from clusterctl.formats.kubernetes.importer import read
from clusterctl.formats.kubernetes.records import recognises

__all__ = ["read", "recognises"]
