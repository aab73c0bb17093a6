"""Transition tables with no I/O."""
