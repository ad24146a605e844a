"""The map: each surface from the keyframes that saw it best, checked against their neighbours, in tiles."""

import cv2
import numpy as np

from rail_recon.arrays import Array, compiled
from rail_recon.survey.cloud import FARTHEST_M
from rail_recon.survey.results import Cloud
from rail_recon.survey.views import AGREES, HIDDEN, OUT_OF_SIGHT, SEEN_THROUGH, View
from rail_recon.survey.voxels import Voxels

NEAR_M = 10.0
"""Surfaces beyond this wait for a nearer view, where there is one."""
UNMATCHED_M, HIDDEN_M = 16.0, 20.0
"""How far off a surface is still believed when the nearer view could not match it, or no longer saw it."""
EDGE_RATIO = 1.12
AGREEMENT_M, EDGE_AGREEMENT_M = 0.6, 0.2
"""Views that differ by more than this leave a point too uncertain for the map."""
DEPTH_ERROR_PER_M = 0.001
"""Times the square of the depth, the error along the ray."""
SPACING_M = 1.0
"""A keyframe this near to the last one adds nothing to it."""
TILE_M = 50
"""The distance travelled between tiles."""
SETTLED_M = 20
"""A voxel is final when the train has travelled this far without adding to it."""


class Fusion:
    def __init__(self, voxel_m: float) -> None:
        self._voxels = Voxels(voxel_m)
        self._earlier: View | None = None
        self._waiting: View | None = None
        self._travelled_m = 0.0
        self._next_tile_m = TILE_M + SETTLED_M

    def add(self, view: View) -> list[Cloud]:
        """Fuse the view before this one, now that both its neighbours are known. Gives the tiles that became final."""
        if self._waiting is not None:
            step = view.placement.world_from_camera[:3, 3] - self._waiting.placement.world_from_camera[:3, 3]
            if np.linalg.norm(step) < SPACING_M:
                return []
            self._fuse(self._waiting, [self._earlier, view])
            self._travelled_m += float(np.linalg.norm(step))
        self._earlier, self._waiting = self._waiting, view
        if self._travelled_m < self._next_tile_m:
            return []
        self._next_tile_m = int(self._travelled_m) + TILE_M
        return self._tiles(int(self._travelled_m) - SETTLED_M)

    def finish(self) -> list[Cloud]:
        if self._waiting is not None:
            self._fuse(self._waiting, [self._earlier])
        self._earlier = self._waiting = None
        return self._tiles(int(self._travelled_m) + 1)

    def _tiles(self, before: int) -> list[Cloud]:
        tile = self._voxels.take(before)
        return [tile] if len(tile.points) else []

    def _fuse(self, view: View, neighbours: list[View | None]) -> None:
        points, pixels, depths = view.samples(1, FARTHEST_M)
        witnesses = [neighbour for neighbour in neighbours if neighbour is not None]
        verdicts = np.empty((len(witnesses), len(points)), np.int8)
        offsets = np.empty(verdicts.shape, np.float32)
        for row, witness in enumerate(witnesses):
            verdicts[row], offsets[row] = witness.testify(points, 1.5 * FARTHEST_M)
        ahead_m = np.array([witness.placement.chainage_m - view.placement.chainage_m for witness in witnesses], float)
        behind = cv2.dilate(view.depth_m, np.ones((5, 5), np.uint8))
        eye = view.placement.world_from_camera[:3, 3].astype(float)
        kept, points = _cross_check(points, pixels, depths, behind, eye, verdicts, offsets, ahead_m)
        cloud = Cloud(points, view.colours(pixels.take(kept, axis=0)))
        self._voxels.add(cloud, DEPTH_ERROR_PER_M * depths[kept] ** 2, int(self._travelled_m))


@compiled
def _cross_check(
    points: Array,
    pixels: Array,
    depths: Array,
    behind: Array,
    eye: Array,
    verdicts: Array,
    offsets: Array,
    ahead_m: Array,
) -> tuple[Array, Array]:
    """Which points to keep, and those moved along their rays to the mean of what the views say.

    `behind` is the greatest depth about each pixel: at an object's edge, depth spills onto the background.
    """
    kept, moved, count = np.empty(len(points), np.int64), np.empty_like(points), 0
    for i, depth in enumerate(depths):
        at_edge = behind[pixels[i, 1], pixels[i, 0]] > EDGE_RATIO * depth
        confirmed, dropped, weights, shift = not len(ahead_m), False, 1.0, 0.0
        for witness in range(len(ahead_m)):
            verdict, nearer = verdicts[witness, i], ahead_m[witness] > 0
            dropped |= verdict == SEEN_THROUGH
            if verdict == AGREES:
                weight = (depth / max(depth - ahead_m[witness], 1)) ** 4
                confirmed, weights, shift = True, weights + weight, shift + weight * offsets[witness, i]
                dropped |= nearer and depth > NEAR_M
                dropped |= abs(offsets[witness, i]) > (EDGE_AGREEMENT_M if at_edge else AGREEMENT_M)
            elif nearer and verdict != OUT_OF_SIGHT:
                dropped |= at_edge or depth > (HIDDEN_M if verdict == HIDDEN else UNMATCHED_M)
        if confirmed and not dropped:
            for axis in range(3):
                moved[count, axis] = eye[axis] + (points[i, axis] - eye[axis]) * (1 + shift / weights / depth)
            kept[count] = i
            count += 1
    return kept[:count], moved[:count]
