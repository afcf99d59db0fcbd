"""Renders the static site and ``compat.json``. The entry point is `site.write_site`."""
