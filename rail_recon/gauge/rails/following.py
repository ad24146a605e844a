"""Following a pair of rails band by band, each sighting narrowing the search in the next band."""

from dataclasses import dataclass

import numpy as np

from rail_recon.arrays import Array, compiled
from rail_recon.gauge.rails.course import BANDS, STATIONS, TERMS, Course, basis, dot, fit_course, observe
from rail_recon.gauge.rails.profile import (
    MARGIN,
    MIN_STEP_PX,
    REACH,
    STEPS_PER_WIDTH,
    clutter,
    cross_section,
    head_at,
)
from rail_recon.records import Rails

BRIGHT, DARK = 1, -1
"""Heads mirror the sky and are bright; in snow they are dark."""

MIN_WIDTH_PX = 7.0
CHANCE_CONTRAST = 2.5
"""Ballast makes strips of up to this many times the clutter."""
MAX_EVIDENCE = 1.5
MISS = -0.7
GATE_SIGMAS = 3.5
MAX_CHOICES = 5
WEAR_M = 0.011
"""Wheels polish the inner part of each head, so the shiny strips lie this much closer than the heads' centres."""
HEAD_M = 0.072
POINTS = 48


@dataclass(frozen=True)
class Picture:
    grey: Array
    """The blue channel, in which steel under the sky differs most from rust and ballast."""
    mask: Array
    """Empty if all may be used."""


@dataclass(frozen=True)
class Trace:
    """A course, and the bands that bear it out."""

    course: Course
    polarity: int
    evidence: Array
    """(BANDS, 2): the log of each head's contrast over chance; MISS where none was seen, 0 where none could be."""
    first: int
    last: int
    """The rails are seen from band `first` up to, and not including, band `last`."""
    score: float

    def rails(self, gauge_m: float) -> Rails:
        start = 1.0 if self.first <= 3 else np.sqrt(STATIONS[2 * self.first])
        rows = self.course.rows(np.linspace(start, np.sqrt(STATIONS[2 * self.last - 1]), POINTS) ** 2)
        left, right = self.course.columns(rows).T
        wear = (right - left) * WEAR_M / 2 / (gauge_m + HEAD_M - WEAR_M) if self.polarity == BRIGHT else 0.0
        return Rails(np.column_stack([left - wear, rows]), np.column_stack([right + wear, rows]))


def follow(
    picture: Picture, course: Course, polarity: int, drift: Array, start: int = 0, stop: int = BANDS
) -> Trace | None:
    """Look for the rails near `course`, whose terms may have moved by `drift` (sigmas, in widths at the bottom edge)."""
    rows = course.rows(STATIONS)
    covariance = 2 * course.covariance + np.diag((drift * course.width_px) ** 2)
    columns, sigmas_px, evidence = _sight_bands(
        picture.grey, picture.mask, rows, basis(STATIONS), course.terms.copy(), covariance, polarity, start, stop
    )
    first, last, score = _best_run(evidence)
    if last - first < 3:
        return None
    fitted = fit_course(rows[1::2][first:last].copy(), columns[first:last], sigmas_px[first:last], course)
    return None if fitted is None else Trace(fitted, polarity, evidence, first, last, score)


@compiled
def _best_run(evidence: Array) -> tuple[int, int, float]:
    """The run of bands with the most evidence. The weaker rail counts most: one line alone is no track."""
    first, last, best = 0, 0, 0.0
    begin, total = 0, 0.0
    for band in range(BANDS):
        if total <= 0:
            begin, total = band, 0.0
        total += 0.75 * min(evidence[band, 0], evidence[band, 1]) + 0.25 * max(evidence[band, 0], evidence[band, 1])
        if total > best:
            first, last, best = begin, band + 1, total
    return first, last, best


@compiled
def _sight_bands(
    grey: Array,
    mask: Array,
    rows: Array,
    shares: Array,
    terms: Array,
    covariance: Array,
    polarity: int,
    start: int,
    stop: int,
) -> tuple[Array, Array, Array]:
    """Columns, their sigmas and the evidence, (BANDS, 2) each: from band `start` down, and then up to `stop`."""
    columns, sigmas_px, evidence = np.zeros((BANDS, 2)), np.full((BANDS, 2), np.inf), np.zeros((BANDS, 2))
    expected, doubt = np.empty((3, 2)), np.empty((2, 2))
    for turn in range(stop):
        band = start - turn if turn <= start else turn
        for side in range(2):
            for station in range(3):
                expected[station, side] = dot(shares[2 * band + station, side], terms)
        width = expected[1, 1] - expected[1, 0]
        if not MIN_WIDTH_PX < width < 2 * grey.shape[1]:
            break
        share, sigma_px = shares[2 * band + 1], 0.25 + 0.004 * width
        doubt[0, 0], doubt[1, 1], doubt[0, 1] = sigma_px**2, sigma_px**2, 0.0
        for i in range(TERMS):
            with_left, with_right = dot(covariance[i], share[0]), dot(covariance[i], share[1])
            doubt[0, 0] += share[0, i] * with_left
            doubt[0, 1] += share[0, i] * with_right
            doubt[1, 1] += share[1, i] * with_right
        if turn > start and doubt[0, 0] > (0.25 * width) ** 2:
            break
        steps = min(STEPS_PER_WIDTH, int(width / MIN_STEP_PX))
        section = cross_section(grey, mask, rows[2 * band : 2 * band + 3], expected, steps)
        for i in range(len(section)):
            section[i] *= polarity
        shifts, strengths = _choose_pair(section, steps, width / steps, doubt)
        for side in range(2):
            evidence[band, side] = strengths[side]
            if not np.isnan(shifts[side]):
                columns[band, side], sigmas_px[band, side] = expected[1, side] + shifts[side], sigma_px
                observe(terms, covariance, share[side], columns[band, side], sigma_px)
    return columns, sigmas_px, evidence


@compiled
def _choose_pair(
    section: Array, steps: int, step_px: float, doubt: Array
) -> tuple[tuple[float, float], tuple[float, float]]:
    """The likeliest two heads: their shifts from the expected columns (NaN for a miss), and their evidence."""
    chance = CHANCE_CONTRAST * clutter(section)
    shifts, strengths = np.full((2, MAX_CHOICES), np.nan), np.full((2, MAX_CHOICES), MISS)
    for side in range(2):
        place, choice = MARGIN + side * steps, 1
        if np.isnan(section[place - REACH] + section[place + REACH]):
            strengths[side, 0] = 0.0
            continue
        gate = min(int(GATE_SIGMAS * np.sqrt(doubt[side, side]) / step_px) + 2, MARGIN - REACH, steps // 2)
        for peak in range(place - gate, place + gate + 1):
            contrast, middle = head_at(section, peak)
            if contrast > 0.7 * chance and choice < MAX_CHOICES:
                shifts[side, choice] = (middle - place) * step_px
                strengths[side, choice] = min(np.log(contrast / chance), MAX_EVIDENCE)
                choice += 1
    determinant = doubt[0, 0] * doubt[1, 1] - doubt[0, 1] ** 2
    best, left, right = -np.inf, 0, 0
    for i in range(MAX_CHOICES):
        for j in range(MAX_CHOICES):
            a, b = shifts[0, i], shifts[1, j]
            if np.isnan(a):
                distance = 0.0 if np.isnan(b) else b * b / doubt[1, 1]
            elif np.isnan(b):
                distance = a * a / doubt[0, 0]
            else:
                distance = (a * a * doubt[1, 1] - 2 * a * b * doubt[0, 1] + b * b * doubt[0, 0]) / determinant
            worth = 3 * (strengths[0, i] + strengths[1, j]) - distance / 2
            if worth > best:
                best, left, right = worth, i, j
    return (shifts[0, left], shifts[1, right]), (strengths[0, left], strengths[1, right])
