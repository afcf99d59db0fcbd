"""Holds outputs against a reference."""
