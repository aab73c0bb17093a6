"""Benchmarks, and the seeded clusters and the referee that the tests share with them."""
