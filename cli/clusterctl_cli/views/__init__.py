"""Each result as a JSON document and as tables."""
