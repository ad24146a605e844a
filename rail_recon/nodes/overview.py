"""A map of bounded size for display: whole near the train, and ever thinner behind it."""

import numpy as np

from rail_recon.arrays import Array

MAX_POINTS = 300_000


class Overview:
    def __init__(self) -> None:
        self.points = np.empty((0, 3), np.float32)
        self.colours = np.empty((0, 3), np.uint8)
        self._random = np.random.default_rng(0)

    def add(self, points: Array, colours: Array) -> None:
        self.points = np.concatenate([self.points, points], dtype=np.float32)
        self.colours = np.concatenate([self.colours, colours])
        while (count := len(self.points)) > MAX_POINTS:
            kept = self._random.random(count) < np.linspace(0.6, 1, count)
            self.points, self.colours = self.points[kept], self.colours[kept]
