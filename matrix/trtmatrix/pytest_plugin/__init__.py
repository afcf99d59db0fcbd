"""The pytest plugin, which runs each cell as a test."""
