"""Pure functions over stored results: expectations, differences between runs, version ranges."""
