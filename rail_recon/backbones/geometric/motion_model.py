"""Where the camera should be next: a train keeps its speed and its curve."""

import math

import numpy as np

from rail_recon.arrays import Array
from rail_recon.geometry.poses import inverse, pose, rotation_matrix, rotation_vector, unit, upright_axes

SPEED_MEMORY_S = 0.1
TURN_MEMORY_S = 0.15
STEADY_MEMORY_S = 1.0
"""For coasting, which must not carry the body's last sway on."""
CURVE_LIFE_S = 10.0
"""Blind for longer, the best guess is straight track."""


class MotionModel:
    def __init__(self) -> None:
        self.world_from_camera = np.eye(4)
        self.axes = upright_axes(np.zeros(3))
        """Forward, left and up in the camera, from the direction of travel."""
        self._time_s: float | None = None
        self._velocity = np.zeros(3)
        self._turn_rate, self._steady_turn_rate = np.zeros(3), 0.0

    @property
    def speed(self) -> float:
        return float(np.linalg.norm(self._velocity))

    def elapsed_s(self, time_s: float) -> float:
        return 0.0 if self._time_s is None else max(time_s - self._time_s, 0.0)

    def predict(self, time_s: float) -> Array:
        elapsed = self.elapsed_s(time_s)
        steady = self._steady_turn_rate * self.axes[2]
        turn = steady * CURVE_LIFE_S * -math.expm1(-elapsed / CURVE_LIFE_S)
        turn += (self._turn_rate - steady) * min(elapsed, TURN_MEMORY_S)
        step = pose(rotation_matrix(turn), rotation_matrix(turn / 2) @ self._velocity * elapsed)
        predicted: Array = self.world_from_camera @ step
        return predicted

    def update(self, time_s: float, world_from_camera: Array) -> None:
        if (elapsed := self.elapsed_s(time_s)) > 0:
            step = inverse(self.world_from_camera) @ world_from_camera
            turn = rotation_vector(step[:3, :3])
            velocity = step[:3, 3] @ rotation_matrix(turn / 2) / elapsed
            self._velocity += (velocity - self._velocity) * -math.expm1(-elapsed / SPEED_MEMORY_S)
            self._turn_rate += (turn / elapsed - self._turn_rate) * -math.expm1(-elapsed / TURN_MEMORY_S)
            change = turn @ self.axes[2] / elapsed - self._steady_turn_rate
            self._steady_turn_rate += change * -math.expm1(-elapsed / STEADY_MEMORY_S)
        self.jump(time_s, world_from_camera)

    def coast(self, time_s: float) -> Array:
        predicted = self.predict(time_s)
        self._steady_turn_rate *= math.exp(-self.elapsed_s(time_s) / CURVE_LIFE_S)
        self._turn_rate = self._steady_turn_rate * self.axes[2]
        self.jump(time_s, predicted)
        return predicted

    def jump(self, time_s: float, world_from_camera: Array) -> None:
        self._time_s, self.world_from_camera = time_s, world_from_camera

    def restart(self, step: Array, elapsed_s: float) -> None:
        """Forget the old motion for one measured `step`."""
        self._velocity, self._turn_rate = step[:3, 3] / elapsed_s, rotation_vector(step[:3, :3]) / elapsed_s

    def stop(self) -> None:
        self.restart(np.eye(4), 1.0)
        self._steady_turn_rate = 0.0

    def steer(self, travel: Array, gain: float) -> None:
        """Bring the axes toward a measured direction of travel."""
        self.axes = upright_axes(unit((1 - gain) * self.axes[0] + gain * upright_axes(travel)[0]))
