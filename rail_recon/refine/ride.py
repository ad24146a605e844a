"""The live estimate as arrays under one focal length, and what it says of each keyframe and of the step to the next."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.spatial.transform import Rotation

from rail_recon.arrays import Array
from rail_recon.geometry.camera import Camera
from rail_recon.geometry.poses import inverse, pose
from rail_recon.records import Placement, ScaleSource, Tracking
from rail_recon.refine.graph import chain
from rail_recon.refine.rays import stretch

SOURCES = list(ScaleSource)


@dataclass(frozen=True)
class Ride:
    """The arrays have a row for each frame. A frame's step leads to it from the frame before."""

    camera: Camera
    indices: Array
    travel_m: Array
    turns: Array
    log_units: Array
    """The logarithm of the gauge's metres for a unit of the backbone."""
    log_zooms: Array
    """The logarithm of the focal length believed live, in picture widths."""
    scale_sigmas: Array
    sources: Array
    """Places in `SOURCES`."""
    blind: Array
    """The step was coasted, or is the first after coasting, when the backbone takes up a new unit."""
    nodes: Array
    """(K,) the rows of the keyframes."""

    @classmethod
    def of(cls, placements: Iterable[Placement], keyframe_indices: Sequence[int], camera: Camera) -> "Ride":
        rows = (
            (p.index, math.log(p.metres_per_unit), stretch(camera, p.camera), p.scale_sigma,
             SOURCES.index(p.scale_source), p.tracking is Tracking.COASTING, *p.world_from_camera.ravel())
            for p in placements
        )  # fmt: skip
        table = np.fromiter(rows, np.dtype((np.float64, 22)))
        indices, log_units, stretches, sigmas, sources, coasting = table[:, :6].T.copy()
        poses = table[:, 6:].reshape(-1, 4, 4)
        steps = inverse(np.concatenate([poses[:1], poses[:-1]])) @ poses
        travel_m, turns = stretched(steps[:, :3, 3], Rotation.from_matrix(steps[:, :3, :3]).as_rotvec(), stretches)
        blind = coasting + np.r_[0, coasting[:-1]] > 0
        log_zooms = np.log(camera.fx / camera.width / stretches)
        nodes = np.flatnonzero(np.isin(indices, keyframe_indices))
        return cls(camera, indices.astype(int), travel_m, turns, log_units, log_zooms, sigmas, sources, blind, nodes)

    def under(self, camera: Camera) -> "Ride":
        travel_m, turns = stretched(self.travel_m, self.turns, np.array([stretch(camera, self.camera)]))
        return replace(self, camera=camera, travel_m=travel_m, turns=turns)

    def poses(self, log_scales: Array) -> Array:
        """Every frame's pose in the first one's, with each step scaled by its own factor."""
        steps = pose(Rotation.from_rotvec(self.turns).as_matrix(), self.travel_m * np.exp(log_scales)[:, None])
        return chain(np.eye(4), steps[1:])

    def has_source(self, *sources: ScaleSource) -> Array:
        return np.isin(self.sources, [SOURCES.index(source) for source in sources])

    def between_keyframes(self, values: Array) -> Array:
        """(K - 1,) the sum of `values` over the frames that lead from each keyframe to the next."""
        return np.diff(np.cumsum(values)[self.nodes])

    @cached_property
    def metric(self) -> Array:
        return ~self.has_source(ScaleSource.NONE, ScaleSource.NETWORK)

    @cached_property
    def keyframe_poses(self) -> Array:
        return np.asarray(self.poses(np.zeros(len(self.indices)))[self.nodes])

    @cached_property
    def keyframe_paths_m(self) -> Array:
        """(K,) the distance travelled, forward and back."""
        return np.r_[0, np.cumsum(np.linalg.norm(np.diff(self.keyframe_poses[:, :3, 3], axis=0), axis=1))]  # type: ignore[no-any-return]

    @cached_property
    def links(self) -> Array:
        """(K - 1, 4, 4) each keyframe from the next as the backbone had it, in the unit of the first of the two."""
        hosts = self.nodes[(np.searchsorted(self.nodes, np.arange(len(self.indices))) - 1).clip(0)]
        poses = self.poses(self.log_units[hosts] - self.log_units)[self.nodes]
        return np.asarray(inverse(poses[:-1]) @ poses[1:])


def stretched(travel_m: Array, turns: Array, stretches: Array) -> tuple[Array, Array]:
    """A longer focal length stretches forward travel, and shrinks yaw and pitch."""
    return travel_m * stretches[:, None] ** (0, 0, 1), turns / stretches[:, None] ** (1, 1, 0)
