"""Writes results as JSON, JUnit XML, Markdown and CSV."""
