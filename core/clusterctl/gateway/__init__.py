"""The resource-manager protocol."""
