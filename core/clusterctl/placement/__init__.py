"""The ledger, the fit rule with its reasons, and the packing search."""
