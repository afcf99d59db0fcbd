"""Runs exports on targets: scheduling, executors, retries, GPU sharing, the smoke test and the result cache."""
