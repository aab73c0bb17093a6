"""A cluster over time, on a virtual clock."""
