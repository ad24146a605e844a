"""Pictures resampled about the line of travel: a column for each direction from it, rows by the logarithm of the angle.

Between two cameras on that line, a point keeps its column and moves by ROWS_PER_E_FOLD * ln(1 + baseline / depth)
rows, however much it has grown. A cell spans one hundredth of its point's distance from the line, so the detail is
finest where the train passes.
"""

import math

import cv2
import numpy as np

from rail_recon.arrays import Array, compiled
from rail_recon.geometry.camera import Camera
from rail_recon.geometry.poses import track_axes

COLUMNS = 640
OVERLAP = 4
"""Columns repeated at either end, so that windows need not wrap."""
ROWS_PER_E_FOLD = (COLUMNS - 2 * OVERLAP) / math.tau
INNERMOST, OUTERMOST = 0.075, 1.2
"""Tangents of the angle to the line of travel. Nearer to it, nothing moves enough to be measured."""
_DIRECTIONS = (np.arange(COLUMNS) - OVERLAP) / ROWS_PER_E_FOLD
RIGHT, DOWN = np.sin(_DIRECTIONS).astype(np.float32), -np.cos(_DIRECTIONS).astype(np.float32)
"""Each column's direction."""


def row_tangents(rows: range) -> Array:
    return np.asarray(INNERMOST * np.exp(np.array(rows) / ROWS_PER_E_FOLD), np.float32)


class PolarGrid:
    """The grid's axes are x right, y down and z along the line of travel, on the side that the camera faces."""

    def __init__(self, camera: Camera, travel: Array) -> None:
        forward, left, up = track_axes(travel * np.sign(travel[2]), np.array([0.0, -1.0, 0.0]))
        self.camera_from_grid = np.array([-left, -up, forward]).T
        corners = np.array([(0, 0), (1, 0), (0, 1), (1, 1)]) * (camera.width, camera.height)
        rays = camera.rays(corners) @ self.camera_from_grid
        widest = np.max(np.hypot(rays[:, 0], rays[:, 1]) / np.maximum(rays[:, 2], 1e-3))
        self.rows = math.ceil(ROWS_PER_E_FOLD * math.log(np.clip(widest, 2 * INNERMOST, OUTERMOST) / INNERMOST))

    def resample(
        self, pyramid: list[Array], pixel_from_grid: Array, rows: range, aside: tuple[float, float] = (0.0, 0.0)
    ) -> Array:
        """Those rows of a picture, each from the level of its pyramid whose pixels are as large as the row's cells.

        `aside` is how far the camera stood off the line, as a share of the scene's distance from the line.
        """
        tangents = row_tangents(rows)
        cell_px = tangents * np.linalg.norm(pixel_from_grid[:2, 0]) / ROWS_PER_E_FOLD
        levels = np.clip(np.log2(cell_px) + 0.35, 0, len(pyramid) - 1).astype(int)
        right, down = RIGHT - np.float32(aside[0]), DOWN - np.float32(aside[1])
        shrink = (0.5**levels).astype(np.float32)
        u, v = _pixels(pixel_from_grid.astype(np.float32), tangents, shrink, right, down)
        bands = [(pyramid[level], np.flatnonzero(levels == level)) for level in np.unique(levels)]
        return np.concatenate(
            [
                cv2.remap(
                    picture, u[i[0] : i[-1] + 1], v[i[0] : i[-1] + 1], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE
                )
                for picture, i in bands
            ]
        )

    def cells(self, camera: Camera) -> tuple[Array, Array, Array, Array]:
        """For each pixel: its column and row, and how far down and along the line its ray goes in unit depth."""
        grid_from_pixel = (self.camera_from_grid.T @ np.linalg.inv(camera.matrix)).astype(np.float32)
        u, v = np.arange(camera.width, dtype=np.float32), np.arange(camera.height, dtype=np.float32)[:, None]
        right, down, along = (a * u + (b * v + c) for a, b, c in grid_from_pixel)
        along = np.maximum(along, np.float32(1e-3))
        radius, direction = cv2.cartToPolar(-down, right)
        rows = cv2.log(radius / (along * np.float32(INNERMOST)) + np.float32(1e-6)) * np.float32(ROWS_PER_E_FOLD)
        return direction * np.float32(ROWS_PER_E_FOLD) + np.float32(OVERLAP), rows, down, along


@compiled
def _pixels(m: Array, tangents: Array, shrink: Array, right: Array, down: Array) -> tuple[Array, Array]:
    u, v = np.empty((len(tangents), len(right)), np.float32), np.empty((len(tangents), len(right)), np.float32)
    a, b, c = m[0, 0] * right + m[0, 1] * down, m[1, 0] * right + m[1, 1] * down, m[2, 0] * right + m[2, 1] * down
    u0, v0, w0 = m[0, 2], m[1, 2], m[2, 2]
    for row in range(len(tangents)):
        tangent, factor, us, vs = tangents[row], shrink[row], u[row], v[row]
        for i in range(len(right)):
            scale = factor / max(c[i] * tangent + w0, np.float32(0.05))
            us[i], vs[i] = (a[i] * tangent + u0) * scale, (b[i] * tangent + v0) * scale
    return u, v
