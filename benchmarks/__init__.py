"""Timings and success rates. `python -m benchmarks --help` lists them."""
