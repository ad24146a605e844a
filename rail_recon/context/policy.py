"""Motion-aware keyframes and window: equations 6 to 10, with the weights of the paper's table 1."""

import math

import numpy as np

from rail_recon.arrays import Array
from rail_recon.config import ContextSettings
from rail_recon.context.motion import MotionHistory
from rail_recon.geometry.poses import inverse, transform
from rail_recon.records import Decision, Solution, Tracking

FLOW_WEIGHT, TURN_WEIGHT, VIEWPOINT_WEIGHT, MOTION_WEIGHT = 0.40, 0.20, 0.25, 0.15
TURN_GAIN = VIEWPOINT_GAIN = 2.0

# The paper leaves "normalised" open. Each cue is divided by a fixed reference; the angles are then clipped to 1.
FLOW_REFERENCE = 0.05
"""In focal lengths."""
RATE_REFERENCE_RAD_S = 0.1
ANGLE_RAMP_S = 0.25
"""The angular cues reach their full weight this long after a keyframe, or a curve would keep every frame."""
ANCHOR_FLOW = 0.2
"""Anchors are kept sooner than other keyframes, but never without motion."""


class ContextPolicy:
    def __init__(self, settings: ContextSettings) -> None:
        self._settings = settings
        self._motion = MotionHistory()
        self._frames = self._keyframes = 0
        self._keyframe_pose = np.eye(4)
        self._keyframe_time_s = 0.0

    def decide(self, solution: Solution) -> Decision:
        time_s, pose = solution.frame.time_s, solution.world_from_camera
        state = self._motion.update(time_s, pose)
        turn = min(state.turn_rad_s / RATE_REFERENCE_RAD_S, 1.0)
        viewpoint = min(state.viewpoint_rad_s / RATE_REFERENCE_RAD_S, 1.0)
        motion = min(state.displacement * (state.turn_rad_s + state.viewpoint_rad_s) / (2 * RATE_REFERENCE_RAD_S), 1.0)
        flow = score = 0.0
        if self._keyframes:
            flow = mean_flow(solution.points, inverse(self._keyframe_pose) @ pose) / FLOW_REFERENCE
            ramp = min((time_s - self._keyframe_time_s) / ANGLE_RAMP_S, 1.0)
            angles = TURN_WEIGHT * turn + VIEWPOINT_WEIGHT * viewpoint + MOTION_WEIGHT * motion
            score = FLOW_WEIGHT * flow + ramp * angles

        keyframe = self._keeps(solution.tracking, flow, score)
        self._frames += 1
        if keyframe:
            self._keyframes += 1
            self._keyframe_pose, self._keyframe_time_s = pose, time_s
        return Decision(keyframe, self._window(turn, viewpoint), score, flow, turn, viewpoint, state.displacement)

    def _keeps(self, tracking: Tracking, flow: float, score: float) -> bool:
        settings = self._settings
        if not settings.keyframe_selection:
            return self._frames % settings.keyframe_interval == 0
        if not self._keyframes:
            return True
        is_anchor = self._keyframes < settings.anchors and flow > ANCHOR_FLOW
        return tracking is Tracking.TRACKING and (is_anchor or score > settings.keyframe_threshold)

    def _window(self, turn: float, viewpoint: float) -> int:
        """Equation 10."""
        settings = self._settings
        if not settings.adaptive_window:
            return settings.max_window
        calm = 2 / (1 + math.exp(TURN_GAIN * turn + VIEWPOINT_GAIN * viewpoint))
        return round(settings.min_window + (settings.max_window - settings.min_window) * calm)


def mean_flow(points: Array, keyframe_from_camera: Array) -> float:
    """How far `points` (N, 3) have moved in the picture since the keyframe, in focal lengths; each counts 1 at most."""
    if not len(points):
        return 0.0
    before = transform(keyframe_from_camera, points)
    moved = before[:, :2] / np.maximum(before[:, 2:], 1e-9) - points[:, :2] / points[:, 2:]
    return float(np.minimum(np.hypot(*moved.T), 1.0).mean())
