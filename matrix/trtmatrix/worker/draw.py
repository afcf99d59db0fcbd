"""Seeded inputs for cases. numpy's legacy generator is frozen, so every environment draws the same numbers."""

from typing import Any

import numpy as np


class Draw:
    """What a case's ``inputs`` function is given."""

    def __init__(self, seed: int) -> None:
        #: For anything that the methods below do not cover.
        self.rng = np.random.RandomState(seed)

    def floats(self, *shape: int) -> Any:
        """Return float32 values from the standard normal distribution."""
        return np.asarray(self.rng.standard_normal(shape), dtype=np.float32)

    def uniform(self, low: float, high: float, *shape: int) -> Any:
        return np.asarray(self.rng.uniform(low, high, shape), dtype=np.float32)

    def integers(self, limit: int, *shape: int) -> Any:
        """Return int64 values from 0 up to, but not including, `limit`."""
        return np.asarray(self.rng.randint(0, limit, shape), dtype=np.int64)

    def spaced(self, low: float, high: float, *shape: int) -> Any:
        """Return evenly spaced float32 values in random order, so that noise cannot change how they sort."""
        count = int(np.prod(shape))
        steps = (self.rng.permutation(count) + 0.5) / count
        return (low + (high - low) * steps).reshape(shape).astype(np.float32)

    def image(self, batch: int, channels: int, height: int, width: int) -> Any:
        """Return float32 images from 0 to 1, with detail at several scales.

        Plain noise averages out under pooling, which would leave a classifier's output all but constant.
        """
        picture = np.zeros((batch, channels, height, width))
        for cells, weight in ((1, 0.3), (4, 0.3), (16, 0.2), (max(height, width), 0.2)):
            tiles = self.rng.uniform(0, 1, (batch, channels, cells, cells))
            rows, columns = np.arange(height) * cells // height, np.arange(width) * cells // width
            picture += weight * tiles[:, :, rows][:, :, :, columns]
        return picture.astype(np.float32)
