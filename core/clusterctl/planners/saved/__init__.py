"""Going on with a saved plan: what is left of it, and whether that still holds."""
