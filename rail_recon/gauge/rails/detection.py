"""The ego rails in one picture, with nothing known of the camera."""

import math

import cv2
import numpy as np

from rail_recon.arrays import Array
from rail_recon.gauge.rails.choice import MIN_MERIT, choose
from rail_recon.gauge.rails.course import STATIONS, straight_course
from rail_recon.gauge.rails.following import BRIGHT, DARK, Picture, Trace, follow
from rail_recon.gauge.rails.seeds import Seed, find_seeds
from rail_recon.records import Rails

STANDARD_GAUGE_M = 1.435
MAX_PIXELS = 1280 * 720
MIN_SIDE_PX = 64
SEEDS = 150


def find_rails(image: Array, gauge_m: float = STANDARD_GAUGE_M) -> Rails | None:
    """The ego rails in an 8-bit picture of any size, blue-green-red or grey. None unless they are plain to see."""
    height, width = image.shape[:2]
    scale = min(math.sqrt(MAX_PIXELS / (width * height)), 1.0)
    size = (max(round(width * scale), 1), max(round(height * scale), 1))
    picture = Picture.of(cv2.resize(image, size, interpolation=cv2.INTER_AREA))
    trace = choose(find_pairs(picture, SEEDS), picture)
    if trace is None:
        return None
    rails, stretch = trace.rails(gauge_m), np.array([width, height]) / size
    return Rails((rails.left + 0.5) * stretch - 0.5, (rails.right + 0.5) * stretch - 0.5)


def find_pairs(picture: Picture, seeds: int) -> list[Trace]:
    """The pairs of lines that run like a track, grown from at most this many seeds."""
    if min(picture.grey.shape) < MIN_SIDE_PX:
        return []
    traces: list[Trace] = []
    for seed in find_seeds(picture, seeds):
        if any(_explains(trace, seed) for trace in traces) or not (trace := _grow(picture, seed)):
            continue
        traces.append(trace)
        if trace.polarity == DARK and trace.score > MIN_MERIT:
            # Dull heads are easier to find from their dark sides.
            heads = _settle(picture, follow(picture, trace.course.loosened(1.0, width=1.5), BRIGHT))
            traces += [heads] if heads else []
    return traces


def _grow(picture: Picture, seed: Seed) -> Trace | None:
    course = straight_course(seed.row, seed.columns, seed.slopes, seed.half_rows, picture.grey.shape[0] - 1.0)
    if course is None:
        return None
    start = int(np.argmin(np.abs(course.rows(STATIONS[1::2]) - seed.row)))
    return _settle(picture, follow(picture, course.loosened(0.02), seed.polarity, start, start + 9))


def _settle(picture: Picture, trace: Trace | None) -> Trace | None:
    """Each round reaches farther, from the better horizon that the last one gave."""
    for needed in (2.0, 3.0, 4.0):
        if trace is None or trace.score < needed:
            return None
        trace = follow(picture, trace.course.loosened(0.1), trace.polarity, trace.firm_band)
    return trace


def _explains(trace: Trace, seed: Seed) -> bool:
    if trace.polarity != seed.polarity or trace.score < MIN_MERIT:
        return False
    steps = np.array([-seed.half_rows, seed.half_rows])
    ends = seed.columns + steps[:, None] * seed.slopes
    return bool(np.abs(trace.course.columns(seed.row + steps) - ends).max() < 0.15 * seed.half_rows)
