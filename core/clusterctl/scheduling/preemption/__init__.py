"""The slot finder, and each scheduler's rules for choosing victims."""
