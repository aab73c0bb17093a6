"""Who must go so that waiting work can run."""
