"""Who gets the free room, and why the rest wait."""
