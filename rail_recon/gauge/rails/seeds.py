"""Where to start following: pairs of short, straight strips that converge as a track under the camera would."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from rail_recon.arrays import Array, compiled
from rail_recon.gauge.rails.following import BRIGHT, DARK, Picture

SEARCH_PIXELS = 640 * 360
STRIP_ROWS = 30
SEARCHED_SHARE = 0.55
"""Of the picture's height, from the bottom: a cab frame may hide the lowest strips."""
SLOPES = np.arange(-24, 25) / 15
"""Columns per row."""
HEAD_WIDTHS_PX = (2, 4, 8)
SEGMENTS_PER_STRIP = 16
MIN_SPREAD, MAX_SPREAD = 0.15, 1.3
"""Rail spacing over camera height: from 0.6 m gauge seen from 4 m to 1.7 m gauge seen from 1.5 m, with some room."""
LOGARITHM = np.log(np.arange(256, dtype=np.float32) + 12)


@dataclass(frozen=True)
class Seed:
    row: float
    half_rows: float
    columns: Array
    slopes: Array
    polarity: int


def find_seeds(picture: Picture, count: int) -> list[Seed]:
    """The most promising first."""
    height, width = picture.grey.shape
    scale = math.sqrt(SEARCH_PIXELS / (width * height))
    size = (max(round(width * scale), 1), max(round(height * scale), 1))
    small = cv2.resize(picture.grey, size, interpolation=cv2.INTER_LINEAR)
    usable = cv2.resize(picture.mask, size, interpolation=cv2.INTER_NEAREST) if picture.mask.size else None
    ranked = []
    for top in range(
        size[1] - STRIP_ROWS, max(round((1 - SEARCHED_SHARE) * size[1]) - STRIP_ROWS // 2, 0), -STRIP_ROWS
    ):
        middle = top + (STRIP_ROWS - 1) / 2
        contrasts = _contrasts(_slanted_means(cv2.LUT(small[top : top + STRIP_ROWS], LOGARITHM), SLOPES))
        if usable is not None:
            contrasts *= usable[int(middle)] > 0
        for polarity, contrast in zip((BRIGHT, DARK), contrasts, strict=True):
            for promise, columns, slopes in _pairs(contrast, size[1], middle, count):
                seed = Seed(
                    (middle + 0.5) / scale - 0.5,
                    STRIP_ROWS / 2 / scale,
                    (columns + 0.5) * width / size[0] - 0.5,
                    slopes,
                    polarity,
                )
                ranked.append((promise * (1.0 if polarity == BRIGHT else 0.6), seed))
    ranked.sort(key=lambda entry: -entry[0])
    return [seed for _, seed in ranked[:count]]


@compiled
def _slanted_means(strip: Array, slopes: Array) -> Array:
    """(slopes, columns): the mean along each line through the strip's middle row; 0 where it leaves the picture."""
    rows, width = strip.shape
    means = np.zeros((len(slopes), width), np.float32)
    for k in range(len(slopes)):
        for row in range(rows):
            shift = round(slopes[k] * (row - (rows - 1) / 2))
            first, last = max(-shift, 0), min(width - shift, width)
            source, target = strip[row, first + shift : last + shift], means[k, first:last]
            for x in range(last - first):
                target[x] += source[x] * np.float32(1 / rows)
    return means


def _contrasts(means: Array) -> Array:
    """(2, slopes, columns): how far bright strips, and dark ones, stand out from both sides, over the local mean."""
    contrasts = np.zeros((2, *means.shape), np.float32)
    for head in HEAD_WIDTHS_PX:
        smooth = cv2.blur(means, (head // 2 * 2 - 1, 1))
        left, right = smooth[:, head:-head] - smooth[:, : -2 * head], smooth[:, head:-head] - smooth[:, 2 * head :]
        inner = contrasts[:, :, head:-head]
        np.maximum(inner[0], np.minimum(left, right), out=inner[0])
        np.maximum(inner[1], -np.maximum(left, right), out=inner[1])
    border = STRIP_ROWS
    contrasts[:, :, :border] = contrasts[:, :, -border:] = 0
    contrasts /= cv2.blur(contrasts.mean(axis=(0, 1))[None], (101, 1)) + 0.004
    return contrasts


def _pairs(contrast: Array, height: int, row: float, count: int) -> list[tuple[float, Array, Array]]:
    peaks = np.flatnonzero((contrast >= cv2.dilate(contrast, np.ones((7, 5), np.uint8))) & (contrast > 2))
    peaks = peaks[np.argsort(-contrast.flat[peaks], kind="stable")[:SEGMENTS_PER_STRIP]]
    strengths, slopes, columns = contrast.flat[peaks], SLOPES[peaks // contrast.shape[1]], peaks % contrast.shape[1]
    spreads, widths = slopes - slopes[:, None], columns - columns[:, None]
    left, right = np.nonzero((spreads > MIN_SPREAD) & (spreads < MAX_SPREAD) & (widths > 12))
    to_horizon = widths[left, right] / spreads[left, right]
    offsets = np.abs(slopes[left] + slopes[right]) / 2 / spreads[left, right]
    promise = np.minimum(strengths[left], strengths[right]) / (1 + offsets**2)
    promise[(to_horizon < 1.2 * STRIP_ROWS) | (to_horizon > row + 0.5 * height) | (offsets > 2)] = 0
    best = [i for i in np.argsort(-promise, kind="stable")[:count] if promise[i] > 0]
    return [(promise[i], columns[[left[i], right[i]]], slopes[[left[i], right[i]]]) for i in best]
