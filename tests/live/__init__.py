"""Drain plans carried out on a real Kubernetes control plane. See docs/live-test.md."""
