"""Which frames get depth, and against which earlier ones. Lengths are in camera heights: the backbone has no metres."""

from collections import deque
from collections.abc import Callable
from functools import partial

import numpy as np

from rail_recon.arrays import Array
from rail_recon.backbones.geometric.corridor import height_over_ground
from rail_recon.backbones.geometric.depth.stereo import estimate_depth
from rail_recon.geometry.poses import unit, upright_axes
from rail_recon.records import DepthMap, Solution, Tracking

SPACING = 1.05
"""Between frames that get depth."""
LONG_BASELINE = 0.8
SHORTEST_BASELINE, LONGEST_BASELINE = 0.5, 3.6
"""What the long baseline may be where frames are few."""
KEPT_SPACING = 0.09
"""A frame nearer than this to the last kept one is of no use as a partner."""
STEPS_PER_HEIGHT = 2.5
"""The camera's height until points have told it, in steps from frame to frame: about right at line speed."""


class DepthFromMotion:
    def __init__(self) -> None:
        self._recent: deque[Solution] = deque(maxlen=int(LONG_BASELINE / KEPT_SPACING) + 2)
        self._heights: deque[float] = deque(maxlen=15)
        self._last_depth_at: Array | None = None

    def offer(self, solution: Solution) -> Callable[[], DepthMap] | None:
        """Take every frame's solution in order. Gives the job that makes this frame's depth, if it is to have any.

        Jobs share no state with each other or with this object: any thread may run them, or none.
        """
        if solution.new_scale:
            self._heights.clear()
        if solution.new_scale or solution.tracking is Tracking.COASTING:
            self._recent.clear()
            self._last_depth_at = None
        if solution.tracking is not Tracking.TRACKING:
            return None
        if not self._recent:
            self._recent.append(solution)
            return None
        step = _seen_from(solution, self._recent[-1])
        length = float(np.linalg.norm(step))
        if length == 0 or (self._heights and length < KEPT_SPACING * self._height(length)):
            return None
        if measured := height_over_ground(solution.points, upright_axes(step)):
            self._heights.append(measured)
        job = self._job(solution, self._height(length))
        self._recent.append(solution)
        return job

    def _height(self, step: float) -> float:
        return sorted(self._heights)[len(self._heights) // 2] if self._heights else STEPS_PER_HEIGHT * step

    def _job(self, solution: Solution, height: float) -> Callable[[], DepthMap] | None:
        position = solution.world_from_camera[:3, 3]
        if self._last_depth_at is not None and np.linalg.norm(position - self._last_depth_at) < SPACING * height:
            return None
        offsets = np.array([_seen_from(solution, earlier) for earlier in self._recent]) / height
        # Partners lie all behind or all ahead: after a reversal, the frames from before it are left out.
        baselines = np.linalg.norm(offsets, axis=1) * (offsets @ offsets[-1] > 0)
        usable = np.flatnonzero(
            (baselines > max(SHORTEST_BASELINE, 1.3 * baselines[-1])) & (baselines < LONGEST_BASELINE)
        )
        if not len(usable):
            return None
        far = usable[np.argmin(np.abs(baselines[usable] - LONG_BASELINE))]
        near = far + 1 + np.argmin(np.abs(baselines[far + 1 :] - 0.45 * baselines[far]))
        if abs(unit(offsets[far])[2]) < 0.5 or baselines[near] == 0:
            return None
        self._last_depth_at = position
        return partial(estimate_depth, solution, self._recent[near], self._recent[far], height)


def _seen_from(solution: Solution, other: Solution) -> Array:
    """The other camera's centre in this one's frame."""
    pose = solution.world_from_camera
    centre: Array = (other.world_from_camera[:3, 3] - pose[:3, 3]) @ pose[:3, :3]
    return centre
