"""Going on with a saved drain plan: what is left of it, and whether that still holds."""
