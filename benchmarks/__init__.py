"""Benchmarks. docs/benchmarks.md says how to run them, and has their figures."""
