"""Benchmarks. `./dev bench [FILTER]` builds what they need and runs them."""
