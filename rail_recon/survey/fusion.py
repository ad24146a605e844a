"""The map: each surface from the keyframes that saw it best, checked against their neighbours, in tiles."""

import cv2
import numpy as np

from rail_recon.arrays import Array, compiled
from rail_recon.survey.cloud import FARTHEST_M
from rail_recon.survey.results import Cloud
from rail_recon.survey.views import AGREES, OUT_OF_SIGHT, SEEN_THROUGH, View
from rail_recon.survey.voxels import Voxels

NEAR_M = 10.0
"""Surfaces beyond this wait for a nearer view, where there is one."""
DOUBTFUL_M = 24.0
"""Beyond this, a surface is left out unless a neighbour confirms it and no nearer view has failed to."""
SURE_CONFIDENCE = 0.55
"""A surface this confident needs no confirming, unless it lies at an edge."""
EDGE_RATIO = 1.08
"""A pixel is at an edge if one near it is this many times deeper: there, depth spills onto the background."""
EDGE_AGREEMENT_M = 0.2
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
        self._stride = 2 if voxel_m >= 0.08 else 1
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
        points, pixels, depths = view.samples(self._stride, FARTHEST_M)
        witnesses = [neighbour for neighbour in neighbours if neighbour is not None]
        verdicts = np.empty((len(witnesses), len(points)), np.int8)
        offsets = np.empty(verdicts.shape, np.float32)
        for row, witness in enumerate(witnesses):
            verdicts[row], offsets[row] = witness.testify(points, 1.5 * FARTHEST_M)
        ahead_m = np.array([witness.placement.chainage_m - view.placement.chainage_m for witness in witnesses], float)
        flat = pixels[:, 1] * view.depth_m.shape[1] + pixels[:, 0]
        at_edge = cv2.dilate(view.depth_m, np.ones((5, 5), np.uint8)).take(flat) > EDGE_RATIO * depths
        sure = (view.confidence.take(flat) > SURE_CONFIDENCE) & ~at_edge & (depths < DOUBTFUL_M)
        kept, stretches = _cross_check(depths, sure, at_edge, verdicts, offsets, ahead_m)
        eye = view.placement.world_from_camera[:3, 3]
        points = eye + (points.take(kept, axis=0) - eye) * stretches[:, None]
        cloud = Cloud(points, view.colours(pixels.take(kept, axis=0)))
        self._voxels.add(cloud, DEPTH_ERROR_PER_M * depths[kept] ** 2, int(self._travelled_m))


@compiled
def _cross_check(
    depths: Array, sure: Array, at_edge: Array, verdicts: Array, offsets: Array, ahead_m: Array
) -> tuple[Array, Array]:
    """Which points to keep, and the factor that takes the depth of each to the weighted mean of what the views say."""
    kept, stretches, count = np.empty(len(depths), np.int64), np.empty(len(depths)), 0
    for i, depth in enumerate(depths):
        confirmed, dropped, weights, shift = sure[i], False, 1.0, 0.0
        for witness in range(len(ahead_m)):
            verdict, nearer = verdicts[witness, i], ahead_m[witness] > 0
            dropped |= verdict == SEEN_THROUGH
            if verdict == AGREES:
                weight = (depth / max(depth - ahead_m[witness], 1)) ** 4
                confirmed, weights, shift = True, weights + weight, shift + weight * offsets[witness, i]
                dropped |= nearer and depth > NEAR_M
                dropped |= at_edge[i] and abs(offsets[witness, i]) > EDGE_AGREEMENT_M
            elif nearer and verdict != OUT_OF_SIGHT:
                dropped |= at_edge[i] or depth > DOUBTFUL_M
        if confirmed and not dropped:
            kept[count], stretches[count] = i, 1 + shift / weights / depth
            count += 1
    return kept[:count], stretches[:count]
