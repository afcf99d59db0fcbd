"""The static site and ``compat.json``. `site.write_site` is the way in."""
