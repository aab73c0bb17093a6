"""Bytes to model and back: snapshots, plans and the dumps of each scheduler."""
