"""The map: each surface from the keyframes that saw it best, checked against their neighbours, in tiles."""

import numpy as np

from rail_recon.survey.cloud import FARTHEST_M
from rail_recon.survey.results import Cloud
from rail_recon.survey.views import View
from rail_recon.survey.voxels import Voxels

NEAR_M = 12.0
"""Surfaces beyond this wait for a nearer view, where there is one."""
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
        confirmed, refuted = np.full(len(points), not witnesses), np.zeros(len(points), bool)
        for witness in witnesses:
            verdicts = witness.testify(points, 1.5 * FARTHEST_M)
            confirmed |= verdicts > 0
            refuted |= verdicts < 0
            if witness.placement.chainage_m > view.placement.chainage_m:
                refuted |= (verdicts > 0) & (depths > NEAR_M)
        kept = np.flatnonzero(confirmed & ~refuted)
        cloud = Cloud(points.take(kept, axis=0), view.colours(pixels.take(kept, axis=0)))
        self._voxels.add(cloud, (10 / depths[kept]) ** 4, int(self._travelled_m))
