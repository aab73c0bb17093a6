"""How long a drain takes at worst, and how much work it loses."""
