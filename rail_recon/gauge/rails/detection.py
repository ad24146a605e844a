"""The ego rails in one picture, with nothing known of the camera."""

import math

import cv2
import numpy as np

from rail_recon.arrays import Array
from rail_recon.gauge.rails.course import BANDS, HEADING, OFFSET, PITCH, SPREAD, STATIONS, shape_sigmas, straight_course
from rail_recon.gauge.rails.following import BRIGHT, Picture, Trace, follow
from rail_recon.gauge.rails.seeds import MAX_SPREAD, MIN_SPREAD, Seed, find_seeds
from rail_recon.records import Rails

STANDARD_GAUGE_M = 1.435
MAX_PIXELS = 1280 * 720
MIN_SIDE_PX = 64
MIN_MERIT = 8.0
NO_MASK = np.zeros((0, 0), np.uint8)


def find_rails(image: Array, gauge_m: float = STANDARD_GAUGE_M) -> Rails | None:
    """The ego rails in a blue-green-red or grey picture of any size, or None unless they are plain to see."""
    height, width = image.shape[:2]
    scale = min(math.sqrt(MAX_PIXELS / (width * height)), 1.0)
    size = (max(round(width * scale), 1), max(round(height * scale), 1))
    trace = detect(picture_of(cv2.resize(image, size, interpolation=cv2.INTER_AREA), None), seeds=60)
    if trace is None:
        return None
    rails, stretch = trace.rails(gauge_m), np.array([width, height]) / size
    return Rails((rails.left + 0.5) * stretch - 0.5, (rails.right + 0.5) * stretch - 0.5)


def picture_of(image: Array, mask: Array | None) -> Picture:
    return Picture(cv2.extractChannel(image, 0), NO_MASK if mask is None else np.ascontiguousarray(mask))


def detect(picture: Picture, seeds: int) -> Trace | None:
    traces = candidates(picture, seeds)
    return traces[0] if traces and merit(traces[0]) >= MIN_MERIT else None


def candidates(picture: Picture, seeds: int) -> list[Trace]:
    if min(picture.grey.shape) < MIN_SIDE_PX:
        return []
    traces: list[Trace] = []
    for seed in find_seeds(picture, seeds):
        if not any(_explains(trace, seed) for trace in traces) and (trace := _grow(picture, seed)):
            traces.append(trace)
    return sorted(traces, key=merit, reverse=True)


def merit(trace: Trace) -> float:
    """The evidence, discounted by how unlike the track under a cab camera the pair lies."""
    course = trace.course
    if not MIN_SPREAD < course.spread < MAX_SPREAD:
        return 0.0
    aside = max(abs(course.offset) - 0.5, 0.0) / 0.4
    unusual = math.log(course.spread / 0.55) / 1.0
    return trace.score * math.exp(-(aside**2 + unusual**2) / 2) * (1.0 if trace.polarity == BRIGHT else 0.5)


def drift(bend: float, share: float) -> Array:
    sigmas = shape_sigmas(bend) * share
    sigmas[[HEADING, OFFSET, PITCH, SPREAD]] = np.array([0.2, 0.1, 0.06, 0.02]) * share
    return sigmas


def _grow(picture: Picture, seed: Seed) -> Trace | None:
    """Each round reaches farther, from the better horizon that the last one gave."""
    course = straight_course(seed.row, seed.columns, seed.slopes, seed.half_rows, picture.grey.shape[0] - 1.0)
    if course is None:
        return None
    start = min(int(np.argmin(np.abs(course.rows(STATIONS[1::2]) - seed.row))), BANDS - 1)
    trace = follow(picture, course, seed.polarity, drift(course.bend, 0.02), start, min(start + 9, BANDS))
    for _ in range(3):
        if trace is None or trace.score < 2:
            return None
        start = (trace.first + min(trace.last, trace.first + 8)) // 2
        trace = follow(picture, trace.course, seed.polarity, drift(trace.course.bend, 0.1), start)
    return trace


def _explains(trace: Trace, seed: Seed) -> bool:
    rows = np.array([seed.row - seed.half_rows, seed.row + seed.half_rows])
    ends = seed.columns + (rows - seed.row)[:, None] * seed.slopes
    near = np.abs(trace.course.columns(rows) - ends).max() < 0.15 * seed.half_rows
    return bool(near and trace.polarity == seed.polarity and trace.score > MIN_MERIT)
