"""A map of bounded size for display: dense near the train, and ever thinner behind it."""

from collections import deque

import numpy as np

from rail_recon.arrays import Array
from rail_recon.survey.results import Cloud

MAX_TILE_POINTS = 300_000
RECENT_VIEWS, MAX_VIEW_POINTS = 25, 8000
"""Tiles become final up to about 100 m behind the train. Single views, some metres apart, fill that stretch."""


class Overview:
    def __init__(self) -> None:
        self._tiles = Cloud(np.empty((0, 3)), np.empty((0, 3), np.uint8))
        self._lots: Array = np.empty(0)
        self._ages: Array = np.empty(0)
        self._views: deque[Cloud] = deque(maxlen=RECENT_VIEWS)
        self._random = np.random.default_rng(0)

    def add_tile(self, tile: Cloud) -> None:
        """Each point draws a lot once. Keeping the least of lot times age makes density fall as 1 / age."""
        count = len(tile.points)
        tiles = _joined([self._tiles, tile])
        lots, ages = np.r_[self._lots, self._random.random(count)], np.r_[self._ages + 1, np.ones(count)]
        kept = _least(lots * ages, MAX_TILE_POINTS)
        self._tiles, self._lots, self._ages = Cloud(tiles.points[kept], tiles.colours[kept]), lots[kept], ages[kept]

    def add_view(self, view: Cloud) -> None:
        kept = _least(self._random.random(len(view.points)), MAX_VIEW_POINTS)
        self._views.append(Cloud(view.points[kept], view.colours[kept]))

    def cloud(self) -> Cloud:
        return _joined([self._tiles, *self._views])


def _least(values: Array, count: int) -> Array:
    return np.argpartition(values, count)[:count] if len(values) > count else np.arange(len(values))


def _joined(clouds: list[Cloud]) -> Cloud:
    return Cloud(np.concatenate([each.points for each in clouds]), np.concatenate([each.colours for each in clouds]))
