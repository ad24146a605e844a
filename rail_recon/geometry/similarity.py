"""The least-squares similarity between two sets of points (Umeyama, 1991)."""

from dataclasses import dataclass

import numpy as np

from rail_recon.arrays import Array
from rail_recon.geometry.poses import pose


@dataclass(frozen=True)
class Similarity:
    scale: float
    rotation: Array
    translation: Array

    def points(self, points: Array) -> Array:
        moved: Array = self.scale * points @ self.rotation.T + self.translation
        return moved

    def poses(self, poses: Array) -> Array:
        """Poses (..., 4, 4) carried into the other frame; they stay rigid."""
        return pose(self.rotation @ poses[..., :3, :3], self.points(poses[..., :3, 3]))


def fit_similarity(source: Array, target: Array, *, with_scale: bool = True) -> Similarity:
    """What takes `source` (N, 3) nearest to `target` (N, 3). For points on a line, the roll about it is arbitrary."""
    source_mean, target_mean = source.mean(0), target.mean(0)
    centred = source - source_mean
    u, singular, vt = np.linalg.svd((target - target_mean).T @ centred)
    signs = np.array([1, 1, np.sign(np.linalg.det(u @ vt))])
    rotation = u * signs @ vt
    spread = np.sum(centred**2)
    scale = float(singular @ signs / spread) if with_scale and spread > 0 else 1.0
    return Similarity(scale, rotation, target_mean - scale * rotation @ source_mean)
