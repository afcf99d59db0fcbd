"""Pure functions over results: expectations, changes, version ranges, operator support and known issues."""
