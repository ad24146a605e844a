"""How the camera is turned against the track: its direction of travel, and its roll against the bed."""

import math

import numpy as np

from rail_recon.arrays import Array
from rail_recon.gauge.estimators import Regression
from rail_recon.gauge.ground import Bed
from rail_recon.geometry.camera import Camera
from rail_recon.geometry.poses import rotation_matrix, rotation_vector, track_axes
from rail_recon.records import Mounting

SMOOTHING_HEIGHTS = 0.6
TRAVEL_NOISE = 0.003
FIRST_SCATTER = 0.03
"""Of the direction of travel, until the steps show their own: a network's poses jitter by centimetres."""
OVERHANG_HEIGHTS = 2.5
"""A typical distance from the body's middle to the camera, which makes it slip sideways in a curve."""


class Attitude:
    """The direction of travel is held as a place in the picture, so that it outlives a change of focal length."""

    def __init__(self, camera: Camera, known: Mounting | None) -> None:
        right = down = roll = 0.0
        sigma = 0.3
        if known is not None:
            forward, _, up = known.track_from_camera[:3, :3]
            right, down = forward[:2] / forward[2] * _zoom(camera)
            level = track_axes(forward, np.array([0.0, -1.0, 0.0]))
            roll, sigma = math.atan2(-up @ level[1], up @ level[2]), max(math.radians(known.sigma_deg), 0.02)
        self._right = Regression((right, -OVERHANG_HEIGHTS * _zoom(camera)), (sigma, 2.0), wander=1e-5)
        self._down = Regression((down,), (sigma,), wander=1e-5)
        self._roll = Regression((roll,), (min(sigma, 0.05),), wander=1e-5)
        self._recent_right: float | None = None
        self._steps, self._last_down, self._scatter = 0, down, FIRST_SCATTER**2
        self.curvature = 0.0
        """Of the camera's path, to the left, per camera height."""

    @property
    def sigma_deg(self) -> float:
        return math.degrees(math.hypot(self._right.sigma, self._down.sigma, self._roll.sigma, 0.002))

    @property
    def is_steady(self) -> bool:
        """An error in pitch goes into the height three times over."""
        return self._down.sigma < TRAVEL_NOISE

    @property
    def swing(self) -> float:
        """How far to the right of the straight-track direction the camera now travels, in picture widths."""
        return 0.0 if self._recent_right is None else self._recent_right - self._right.value

    def axes(self, camera: Camera, swing: float = 0.0) -> Array:
        """The track's axes in the camera: on straight track, or with a `swing`."""
        forward = np.array([self._right.value + swing, self._down.value, _zoom(camera)])
        _, left, up = track_axes(forward, np.array([0.0, -1.0, 0.0]))
        return track_axes(forward, up * math.cos(self._roll.value) - left * math.sin(self._roll.value))

    def add_step(self, step: Array, heights: float, camera: Camera) -> None:
        """`step` is the camera's pose in its last one, `heights` camera heights away."""
        turn = rotation_vector(step[:3, :3])
        travel = step[:3, 3] @ rotation_matrix(turn / 2)
        if abs(travel[2]) < 0.6 * np.linalg.norm(travel):
            return
        right, down = travel[:2] / travel[2] * _zoom(camera)
        gain = 1.0 if self._recent_right is None else -math.expm1(-heights / SMOOTHING_HEIGHTS)
        curvature = float(turn @ self.axes(camera)[2]) / math.copysign(heights, travel[2])
        self.curvature += gain * (curvature - self.curvature)
        self._recent_right = right if self._recent_right is None else (1 - gain) * self._recent_right + gain * right
        if self._steps:
            self._scatter += ((down - self._last_down) ** 2 / 2 - self._scatter) / min(self._steps + 1, 10)
        self._steps, self._last_down = self._steps + 1, down
        noise = max(TRAVEL_NOISE / min(2 * heights, 1) ** 0.5, self._scatter**0.5)
        self._right.add(right, math.hypot(noise, 0.5 * self.curvature), self.curvature)
        self._down.add(down, noise)

    def add_bed(self, bed: Bed) -> None:
        self._roll.add(self._roll.value + bed.tilt, math.hypot(2 * bed.tilt_sigma, 0.008))


def _zoom(camera: Camera) -> float:
    return camera.fx / camera.width
