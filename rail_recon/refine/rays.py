"""A keyframe as sparse rays, chosen by confidence, depth gradient and texture, each with the plane that it meets."""

import math
from dataclasses import dataclass, replace

import cv2
import numpy as np

from rail_recon.arrays import Array
from rail_recon.backbones.geometric.patches import RADIUS, empty_pictures, level_view, load_picture
from rail_recon.geometry.camera import Camera
from rail_recon.records import Keyframe
from rail_recon.survey.views import MIN_CONFIDENCE

RAYS = 1500
CONFIDENCE_WEIGHT, GRADIENT_WEIGHT = 0.8, 0.2
MIN_TEXTURE = 2e-5
"""The smaller eigenvalue of a patch's gradients, barely above noise."""
PLANE_PX = 5
"""At half size: the side of the square over which a ray's plane is fitted."""
FILL_PX = 31
"""At half size. A hole in the depth up to about this wide, as round the vanishing point, takes its rim's depth."""
SKYLINE_PX, SKYLINE_M = 9, 300.0
"""The sky's rim holds the far things that fix a turn best. This is its width at half size, and a guess at its depth."""
GROUND_HEIGHT = 0.15
"""In camera heights above the rails."""
DEPTH_EDGE = 0.05
"""Inverse depth that changes by a larger share from pixel to pixel is an outline, which no plane describes."""


@dataclass(frozen=True)
class RayField:
    camera: Camera
    stack: Array
    levels: Array
    """The grey pyramid, as in `Pictures`."""
    pixels: Array
    """(N, 2)."""
    planes: Array
    """(N, 3): inverse depth, and its change for a pixel to the right and down."""
    measured: Array
    """(N,) whether the depth map had that depth, rather than a hole."""

    @classmethod
    def of(cls, keyframe: Keyframe, camera: Camera, rays: int = RAYS, *, off_the_ground: bool = False) -> "RayField":
        """Under `camera`, whose focal length may differ from the one that the keyframe's depth was made with."""
        pictures = empty_pictures(camera.width, camera.height)
        load_picture(pictures, 0, cv2.resize(keyframe.image, (camera.width, camera.height)))
        grey = level_view(pictures, 0, 1)
        nearness, confidence = smooth_nearness(keyframe, camera)
        slopes = [cv2.Sobel(nearness, cv2.CV_32F, *order, ksize=5, scale=1 / 128) for order in ((1, 0), (0, 1))]
        gradient = cv2.magnitude(*slopes) / (DEPTH_EDGE * nearness + 1e-9)
        texture = cv2.cornerMinEigenVal(grey, 3)
        score = (CONFIDENCE_WEIGHT * confidence + GRADIENT_WEIGHT * gradient) * cv2.sqrt(np.abs(texture))
        score[(gradient > 1) | (texture < MIN_TEXTURE) | (nearness <= 0)] = 0
        if off_the_ground:
            score[_heights(nearness, camera, keyframe.placement.track_from_camera) < GROUND_HEIGHT] = 0
        at = _peaks(score, rays)
        planes = np.stack([nearness[at], slopes[0][at] / 2, slopes[1][at] / 2], axis=1).astype(np.float64)
        pixels = 2.0 * np.stack(at[::-1], axis=1)
        return cls(camera, pictures.stacks[0].copy(), pictures.levels, pixels, planes, confidence[at] > MIN_CONFIDENCE)

    @property
    def grey(self) -> Array:
        return self.stack[: self.camera.height]


def stretch(new: Camera, old: Camera) -> float:
    """By how much depth and forward travel grow when the same pictures are read with the new focal length."""
    return new.fx / new.width / (old.fx / old.width)


def zoomed(camera: Camera, log_stretch: float, focal_sigma: float) -> Camera:
    factor = math.exp(log_stretch)
    return replace(camera, fx=camera.fx * factor, fy=camera.fy * factor, focal_sigma=focal_sigma)


def smooth_nearness(keyframe: Keyframe, camera: Camera) -> tuple[Array, Array]:
    """At half size: inverse depth, 0 in the open sky, where clouds move; and confidence, at its least in the holes."""
    size = -(-camera.width // 2), -(-camera.height // 2)
    depth, confidence = (
        cv2.resize(plane, size, interpolation=cv2.INTER_NEAREST_EXACT)
        for plane in (keyframe.depth_m * np.float32(stretch(camera, keyframe.placement.camera)), keyframe.confidence)
    )
    known = ((confidence >= MIN_CONFIDENCE) & (depth > 0) & np.isfinite(depth)).astype(np.float32)
    nearness, smooth = known / np.maximum(depth, 1e-3), np.zeros_like(known)
    for side, least_share in ((FILL_PX, 0.1), (PLANE_PX, 0.5)):
        share = cv2.blur(known, (side, side))
        np.divide(cv2.blur(nearness, (side, side)), share, out=smooth, where=share > least_share)
    sky, margin = np.isinf(depth).astype(np.uint8), np.ones((SKYLINE_PX, SKYLINE_PX), np.uint8)
    smooth[(sky > 0) | ((smooth <= 0) & (cv2.dilate(sky, margin, iterations=3) > 0))] = 1 / SKYLINE_M
    smooth[cv2.erode(sky, margin) > 0] = 0
    return smooth, np.maximum(confidence * known, MIN_CONFIDENCE)


def _heights(nearness: Array, camera: Camera, track_from_camera: Array) -> Array:
    """Of each half-size pixel's point above the rails, in camera heights."""
    rows, columns = 2.0 * np.indices(nearness.shape, np.float32)
    upward = camera.rays(np.stack([columns, rows], axis=-1)) @ track_from_camera[2, :3]
    return np.asarray(1 + upward / (nearness + 1e-9) / track_from_camera[2, 3])


def _peaks(score: Array, count: int) -> tuple[Array, Array]:
    """Non-maximum suppression over a square that leaves about `count` peaks: their rows and columns."""
    side = 2 * max(round(math.sqrt(score.size / count) / 2 - 1), 1) + 1
    peak = (score > 0) & (score == cv2.dilate(score, np.ones((side, side), np.uint8)))
    rows, columns = np.nonzero(peak[RADIUS:-RADIUS, RADIUS:-RADIUS])
    return rows + RADIUS, columns + RADIUS
