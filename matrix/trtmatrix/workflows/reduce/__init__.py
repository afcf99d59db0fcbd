"""Reduces a model to the fewest nodes that fail in the same way."""
