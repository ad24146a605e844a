"""Where a lens puts the rays of an undistorted picture."""

import math

import cv2
import numpy as np

from rail_recon.arrays import Array
from rail_recon.errors import RailReconError
from rail_recon.geometry.camera import Camera

MAX_HALF_VIEW_DEG = (50.0, 35.0)
"""Across and down. Straightening a wider view would spend the pixels on its stretched rim, not on the track."""


def is_distorted(camera: Camera) -> bool:
    return camera.lens == "fisheye" or any(camera.distortion)


def source_pixels(source: Camera, target: Camera) -> tuple[Array, Array]:
    """For each pixel of the pinhole camera `target`, the x and the y at which `source` sees the same ray."""
    maps = cv2.fisheye.initUndistortRectifyMap if source.lens == "fisheye" else cv2.initUndistortRectifyMap
    distortion, size = np.array(source.distortion or (0,) * 4, float), (target.width, target.height)
    x, y = maps(source.matrix.astype(float), distortion, np.eye(3), target.matrix, size, cv2.CV_32FC1)
    return x, y


def straight_view(camera: Camera) -> tuple[float, float, float, float]:
    """Left, right, top and bottom, at depth 1, of a large rectangle that lies wholly in the picture."""
    across, down = (math.tan(math.radians(angle)) for angle in MAX_HALF_VIEW_DEG)
    limits = np.array([-across, across, -down, down])
    view = np.copysign(1e-3, limits)
    if not _is_seen(camera, view):
        raise RailReconError("the calibration's centre lies on the picture's edge or outside it")
    # All four sides move outward together, so that none takes the corners from its neighbours.
    reach = np.array([camera.cx, camera.width - camera.cx, camera.cy, camera.height - camera.cy])
    stride = np.copysign(reach / (camera.fx, camera.fx, camera.fy, camera.fy), limits)
    for share in (1 / 16, 1 / 128, 1 / 1024):
        growing = [0, 1, 2, 3]
        while growing:
            for side in tuple(growing):
                wider = view.copy()
                wider[side] += share * stride[side]
                if wider[side] / limits[side] <= 1 and _is_seen(camera, wider):
                    view = wider
                else:
                    growing.remove(side)
    left, right, top, bottom = map(float, view)
    return left, right, top, bottom


def _is_seen(camera: Camera, view: Array, samples: int = 33) -> bool:
    """Whether the rectangle lies in the picture, short of where a lens's polynomial folds back on itself."""
    left, right, top, bottom = view
    fx, fy = (samples - 1) / (right - left), (samples - 1) / (bottom - top)
    x, y = source_pixels(camera, Camera(samples, samples, fx, fy, -left * fx, -top * fy))
    inside = x.min() >= 0 and x.max() <= camera.width - 1 and y.min() >= 0 and y.max() <= camera.height - 1
    return bool(inside and (np.diff(x, axis=1) > 0).all() and (np.diff(y, axis=0) > 0).all())
