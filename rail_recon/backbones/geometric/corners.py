"""New corners, one for each cell of the picture that holds no landmark."""

import math

import cv2
import numpy as np

from rail_recon.arrays import Array, compiled
from rail_recon.backbones.geometric.patches import RADIUS, Pictures, level_view

CELLS = 700
MIN_STRENGTH = 2e-5
"""Barely above noise, for tunnels and dusk: a corner has to prove itself in the next picture anyway."""
BORDER = RADIUS + 3


def new_corners(pictures: Pictures, slot: int, taken: Array, mask: Array | None, parity: int | None) -> Array:
    """(N, 2) pixels, away from the pixels `taken`; with a `parity`, only on that colour of a chequerboard of cells.

    They are chosen at half size, where blur and noise matter less.
    """
    grey = level_view(pictures, slot, 1)
    strength = cv2.cornerMinEigenVal(grey, 3)
    if mask is not None:
        strength[cv2.erode(np.ascontiguousarray(mask[::2, ::2]), np.ones((2 * BORDER + 1,) * 2, np.uint8)) == 0] = 0
    cell = max(round(math.sqrt(grey.size / CELLS)), RADIUS + 1)
    return 2 * _strongest(strength, taken / 2, cell, -1 if parity is None else parity)


@compiled
def _strongest(strength: Array, taken: Array, cell: int, skipped_parity: int) -> Array:
    height, width = strength.shape
    rows, columns = height // cell + 1, width // cell + 1
    occupied = np.zeros((rows, columns), np.bool_)
    for k in range(len(taken)):
        occupied[
            min(max(int(taken[k, 1]), 0) // cell, rows - 1), min(max(int(taken[k, 0]), 0) // cell, columns - 1)
        ] = 1
    corners, count = np.empty((rows * columns, 2)), 0
    for row in range(rows):
        for column in range(columns):
            if occupied[row, column] or (row + column) % 2 == skipped_parity:
                continue
            best = MIN_STRENGTH
            for y in range(max(row * cell + 1, BORDER), min((row + 1) * cell - 1, height - BORDER)):
                for x in range(max(column * cell + 1, BORDER), min((column + 1) * cell - 1, width - BORDER)):
                    if strength[y, x] > best:
                        best, corners[count, 0], corners[count, 1] = strength[y, x], x, y
            count += best > MIN_STRENGTH
    return corners[:count]
