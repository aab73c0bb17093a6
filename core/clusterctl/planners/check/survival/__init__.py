"""`check --survive`: whether every claim finds a place after any loss."""
