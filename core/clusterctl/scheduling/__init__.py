"""The allocator and the slot finder, both incremental on a ledger, and their policies."""
