"""Making room for one waiting job, at the least cost in lost work."""
