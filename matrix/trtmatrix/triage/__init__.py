"""From "it broke" to the release that did it, a tiny graph and a bug report."""
