"""Is a cluster safe to operate? Rules, their findings, and surviving losses."""
