"""A camera's intrinsics. Optical axes: x right, y down, z forward; pixel (0, 0) is the first pixel's centre."""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from rail_recon.arrays import Array

GUESSED_FIELD_OF_VIEW_DEG = 70.0


@dataclass(frozen=True)
class Camera:
    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    lens: Literal["pinhole", "fisheye"] = "pinhole"
    distortion: tuple[float, ...] = ()
    """OpenCV's coefficients for that lens. Empty once the picture is rectified."""
    focal_sigma: float = 0.0
    """The focal length's relative uncertainty: 0 for a calibration."""

    @classmethod
    def guess(cls, width: int, height: int) -> "Camera":
        """A typical cab camera, for pictures that come without a calibration."""
        focal = width / 2 / math.tan(math.radians(GUESSED_FIELD_OF_VIEW_DEG) / 2)
        return cls(width, height, focal, focal, (width - 1) / 2, (height - 1) / 2, focal_sigma=0.25)

    @property
    def focal_known(self) -> bool:
        """Whether distances along the track can be trusted: they scale with the focal length."""
        return self.focal_sigma < 0.03

    @property
    def matrix(self) -> Array:
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]])

    def resized(self, width: int, height: int) -> "Camera":
        x, y = width / self.width, height / self.height
        cx, cy = (self.cx + 0.5) * x - 0.5, (self.cy + 0.5) * y - 0.5
        return replace(self, width=width, height=height, fx=self.fx * x, fy=self.fy * y, cx=cx, cy=cy)

    def project(self, points: Array) -> Array:
        """Pixels (..., 2) of points (..., 3) in a rectified picture."""
        pixels: Array = points[..., :2] / points[..., 2:] * (self.fx, self.fy) + (self.cx, self.cy)
        return pixels

    def rays(self, pixels: Array) -> Array:
        """The points (..., 3) at depth 1 behind pixels (..., 2) of a rectified picture."""
        rays = np.ones((*pixels.shape[:-1], 3))
        rays[..., :2] = (pixels - (self.cx, self.cy)) / (self.fx, self.fy)
        return rays
