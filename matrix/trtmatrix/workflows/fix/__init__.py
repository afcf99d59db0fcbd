"""Repairs a model for some releases: searches for rewrites, proves them on the CPU, and runs them on each target."""
