"""Plain, immutable data. The annotations of its records are the snapshot schema."""
