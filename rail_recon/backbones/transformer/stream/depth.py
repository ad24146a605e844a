"""From a network's depth and confidence to the points of a solution and the depth map of a keyframe."""

import cv2
import numpy as np

from rail_recon.arrays import Array
from rail_recon.backbones.transformer.stream.network import Prediction
from rail_recon.records import DepthMap, Frame

MIN_CONFIDENCE = 1.5
"""On the network's scale from 1 up: the threshold of LingBot-Map's authors."""
EDGE_RATIO = 1.15
"""A pixel this much behind its nearest neighbour and before its farthest hangs between two surfaces."""
SKY_MIN_GREY, SKY_MAX_STEP, SKY_MAX_GREEN = 100, 10, 12
GLARE_GREY = 210
"""Brighter than foliage: green here is a tinted windscreen's."""
SKY_CONFIDENCE = 0.5
BACKGROUND, FAR = 2.0, 8.0
"""In typical depths of the picture."""


def _lattice(across: Array, down: Array) -> Array:
    return np.stack(np.meshgrid(across, down), -1).reshape(-1, 2)


SAMPLES = np.concatenate(
    [
        _lattice(np.linspace(0.02, 0.98, 24), np.linspace(0.04, 0.96, 14)),
        _lattice(np.linspace(0.3, 0.7, 19), np.linspace(0.62, 0.98, 12)),
    ]
)
"""As shares of the width and height: the whole picture, and the track bed more densely."""


def sample_points(frame: Frame, prediction: Prediction, factor: float) -> Array:
    """(N, 3) in the camera's frame. Where the network doubts everything, the better half."""
    height, width = prediction.depth.shape
    pixels = (SAMPLES * (width, height)).astype(int)
    depth, confidence = (plane[pixels[:, 1], pixels[:, 0]] for plane in (prediction.depth, prediction.confidence))
    good = (confidence >= min(MIN_CONFIDENCE, float(np.median(confidence)))) & (depth > 0) & np.isfinite(depth)
    if frame.mask is not None:
        columns, rows = (SAMPLES * frame.mask.shape[::-1]).astype(int).T
        good &= frame.mask[rows, columns] > 0
    points: Array = frame.camera.resized(width, height).rays(pixels[good]) * (factor * depth[good, None])
    return points


def depth_ratio(before: Prediction, after: Prediction) -> float:
    """What takes the second depth of one picture to the first, from the half that both are surest of."""
    confidence = np.minimum(before.confidence[::4, ::4], after.confidence[::4, ::4])
    sure = confidence >= max(float(np.median(confidence)), 1.0)
    return float(np.median(before.depth[::4, ::4][sure] / after.depth[::4, ::4][sure]))


def typical_depth(prediction: Prediction) -> float:
    depth, confidence = prediction.depth[::4, ::4], prediction.confidence[::4, ::4]
    return float(np.median(depth[confidence >= max(float(np.median(confidence)), 1.0)]))


def depth_map(frame: Frame, prediction: Prediction, factor: float) -> DepthMap:
    """Infinity clears what lies before it, so it takes both the look of sky and a network that puts nothing near."""
    depth, size = prediction.depth, prediction.depth.shape[::-1]
    sure = prediction.confidence >= MIN_CONFIDENCE
    neighbours = np.ones((3, 3), np.uint8)
    nearest, farthest = cv2.erode(depth, neighbours), cv2.dilate(depth, neighbours)
    hanging = (depth > EDGE_RATIO * nearest) & (farthest > EDGE_RATIO * depth)
    like_sky, typical = _looks_like_sky(frame.image, size), typical_depth(prediction)
    sky = like_sky & (depth > typical * np.where(sure, FAR, BACKGROUND))
    surface = sure & ~hanging & ~like_sky & np.isfinite(depth)
    if frame.mask is not None:
        usable = cv2.erode(cv2.resize(frame.mask, size, interpolation=cv2.INTER_NEAREST), neighbours) > 0
        sky, surface = sky & usable, surface & usable
    result = np.where(surface, depth * np.float32(factor), np.float32(0))
    confidence = surface * (1 - 1 / np.maximum(prediction.confidence, 1))
    result[sky], confidence[sky] = np.inf, SKY_CONFIDENCE
    return DepthMap(frame, result, confidence)


def _looks_like_sky(image: Array, size: tuple[int, ...]) -> Array:
    """Bright, smooth, not green, in the upper half, and joined to the top edge across any wires."""
    small = cv2.blur(cv2.resize(image, size), (2, 2))
    grey, green = cv2.cvtColor(small, cv2.COLOR_BGR2GRAY), cv2.subtract(small[..., 1], small[..., 0])
    steps = cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    plain = (grey >= SKY_MIN_GREY) & (steps <= SKY_MAX_STEP) & ((green <= SKY_MAX_GREEN) | (grey >= GLARE_GREY))
    plain[len(plain) // 2 :] = False
    broad = cv2.morphologyEx(plain.astype(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
    joined = cv2.morphologyEx(broad, cv2.MORPH_CLOSE, np.ones((7, 7), np.uint8))
    count, regions = cv2.connectedComponents(joined)
    at_top = np.bincount(regions[0], minlength=count) > 0
    like_sky: Array = (broad > 0) & np.take(at_top, np.asarray(regions, np.intp))
    return like_sky
