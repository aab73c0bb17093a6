"""Planning a drain: one wave or many, with blockers, tried fixes and robustness."""
