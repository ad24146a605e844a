"""The course of a pair of rails through the picture: a linear model with its uncertainty.

A row's *nearness* t is 0 at the horizon and 1 at the bottom edge; on a plane, 1 / t is the distance ahead in units of
the nearest ground in view. On even, circular track the centre's column is a + b t + c / t (heading, lateral offset,
curvature) and the pair's width is e + f t. Further terms, each beginning at a knot, let the curvature change ahead, and
let the width depart from its line where the gradient changes or a tight curve turns the track across the rows.
"""

from dataclasses import dataclass, replace

import numpy as np

from rail_recon.arrays import Array, compiled

BANDS = 28
STATIONS = np.linspace(1.0, 0.2, 2 * BANDS + 1) ** 2
"""The nearness of each band's lower edge, middle and upper edge, in turn."""

CURVE_KNOTS = np.array([1.0, 1.5, 2.2, 3.2, 4.7, 7.0, 10.0, 15.0])
WIDTH_KNOTS = np.array([1.0, 1.8, 3.2, 6.0, 11.0])
HEADING, OFFSET, CURVATURE = 0, 1, 2
PITCH = CURVATURE + len(CURVE_KNOTS)
SPREAD = PITCH + 1
TERMS = SPREAD + 1 + len(WIDTH_KNOTS)

REWEIGHINGS = 2
MIN_HORIZON_ROWS = 20.0
"""A horizon closer than this to the bottom edge leaves no track to see."""


@dataclass(frozen=True)
class Course:
    horizon_row: float
    bottom_row: float
    terms: Array
    """(TERMS,) in pixels."""
    covariance: Array
    bend: float
    """The mean curvature where the rails were seen: about 0.04 on a main line's tightest curves, 0.2 on a tram's."""
    misfit: float = 0.0
    """Chi-squared of the sightings' scatter and of the shape's strangeness, together."""

    def loosened(self, share: float, width: float | None = None) -> "Course":
        """Less certain: its terms may have moved by this share of their range, and its width's by that."""
        sigmas = share * shape_sigmas(self.bend)
        sigmas[HEADING], sigmas[OFFSET] = 0.2 * share, 0.1 * share
        sigmas[PITCH], sigmas[SPREAD] = 0.06 * (width or share), 0.02 * (width or share)
        return replace(self, covariance=2 * self.covariance + np.diag((sigmas * self.width_px) ** 2))

    def columns(self, rows: Array) -> Array:
        """(N, 2): the left and the right rail."""
        columns: Array = basis((rows - self.horizon_row) / (self.bottom_row - self.horizon_row)) @ self.terms
        return columns

    def rows(self, nearness: Array) -> Array:
        rows: Array = self.horizon_row + nearness * (self.bottom_row - self.horizon_row)
        return rows

    @property
    def width_px(self) -> float:
        """At the bottom edge."""
        return float(self.terms[PITCH] + self.terms[SPREAD])

    @property
    def spread(self) -> float:
        """The width gained with each row: the rails' spacing over the camera's height."""
        return float(self.terms[SPREAD] / (self.bottom_row - self.horizon_row))

    @property
    def offset(self) -> float:
        """How far the track's centre passes to the right of the camera, in rail spacings."""
        return float((self.terms[OFFSET] + self.terms[CURVATURE]) / self.terms[SPREAD])


@compiled
def basis(nearness: Array) -> Array:
    """(N, 2, TERMS): what each term adds to the left and to the right rail's column."""
    shares = np.zeros((len(nearness), 2, TERMS))
    for i in range(len(nearness)):
        t = max(nearness[i], 0.01)
        for side in range(2):
            share, outward = shares[i, side], side - 0.5
            share[HEADING], share[OFFSET] = 1.0, t
            for k in range(len(CURVE_KNOTS)):
                share[CURVATURE + k] = t * max(1 / t - CURVE_KNOTS[k], 0.0) ** 2
            share[PITCH], share[SPREAD] = outward, outward * t
            for k in range(len(WIDTH_KNOTS)):
                share[SPREAD + 1 + k] = outward * t * max(1 / t - WIDTH_KNOTS[k], 0.0)
    return shares


@compiled
def shape_sigmas(bend: float) -> Array:
    """How far each term strays from 0 on railways at large, in widths at the bottom edge."""
    sigmas = np.empty(TERMS)
    sigmas[HEADING], sigmas[OFFSET], sigmas[PITCH], sigmas[SPREAD] = 50.0, 5.0, 1.0, 5.0
    for k in range(len(CURVE_KNOTS)):
        sigmas[CURVATURE + k] = 0.05 / np.sqrt(CURVE_KNOTS[k]) + 0.5 * bend / CURVE_KNOTS[k]
    sigmas[CURVATURE] = 0.12
    for k in range(len(WIDTH_KNOTS)):
        sigmas[SPREAD + 1 + k] = 0.002 + bend * bend * WIDTH_KNOTS[k]
    return sigmas


@compiled
def dot(first: Array, second: Array) -> float:
    total = 0.0
    for i in range(len(first)):
        total += first[i] * second[i]
    return total


@compiled
def observe(terms: Array, covariance: Array, share: Array, column: float, sigma_px: float) -> float:
    """Kalman's update, in place, with one rail seen at one row. Returns its chi-squared."""
    gain = np.empty(TERMS)
    for i in range(TERMS):
        gain[i] = dot(covariance[i], share)
    variance = dot(gain, share) + sigma_px * sigma_px
    surprise = column - dot(terms, share)
    for i in range(TERMS):
        terms[i] += gain[i] * surprise / variance
        for j in range(TERMS):
            covariance[i, j] -= gain[i] * gain[j] / variance
    return surprise * surprise / variance


@compiled
def _solve(
    nearness: Array, columns: Array, sigmas_px: Array, width_px: float, bend: float
) -> tuple[Array, Array, float, float]:
    """Terms, covariance, bend and misfit from the sightings and the shapes that railways take."""
    shares, prior = basis(nearness), shape_sigmas(bend)
    terms, covariance = np.zeros(TERMS), np.zeros((TERMS, TERMS))
    for i in range(TERMS):
        covariance[i, i] = (prior[i] * width_px) ** 2
    farthest, misfit = 1.5, 0.0
    for i in range(len(nearness)):
        for side in range(2):
            if sigmas_px[i, side] < np.inf:
                misfit += observe(terms, covariance, shares[i, side], columns[i, side], sigmas_px[i, side])
                farthest = max(farthest, min(1 / nearness[i], 6.0))
    turn = 0.0
    for k in range(len(CURVE_KNOTS)):
        turn += terms[CURVATURE + k] * max(farthest - CURVE_KNOTS[k], 0.0)
    return terms, covariance, min(abs(turn) / (farthest - 1) / width_px, 0.4), misfit


def fit_course(rows: Array, columns: Array, sigmas_px: Array, guess: Course) -> Course | None:
    """The course through (N, 2) columns, whose sigma is infinite where a rail was not seen. None if it is no track."""
    horizon_row = guess.horizon_row
    if guess.terms[SPREAD] > 0:
        horizon_row -= guess.terms[PITCH] / guess.spread
    depth_rows = guess.bottom_row - horizon_row
    if depth_rows < MIN_HORIZON_ROWS or guess.width_px <= 0:
        return None
    nearness = (rows - horizon_row) / depth_rows
    terms, covariance, bend, misfit = _solve(nearness, columns, sigmas_px, guess.width_px, guess.bend)
    for _ in range(REWEIGHINGS):
        # Cauchy's weights: a caption or a crossing rail that spoils one sighting must not bend the course.
        residuals = np.abs(basis(nearness) @ terms - columns) / sigmas_px
        robust_px = sigmas_px * np.hypot(0.6, 2 * residuals)
        terms = _solve(nearness, columns, robust_px, guess.width_px, guess.bend)[0]
    course = Course(horizon_row, guess.bottom_row, terms, covariance, bend, misfit)
    return course if course.terms[SPREAD] > 0 and course.width_px > 0 else None


def straight_course(row: float, columns: Array, slopes: Array, half_rows: float, bottom_row: float) -> Course | None:
    """The course that two short segments suggest, each given by its column at `row` and its columns per row."""
    spread = slopes[1] - slopes[0]
    horizon_row = row - (columns[1] - columns[0]) / spread
    terms = np.zeros(TERMS)
    terms[SPREAD] = spread * (bottom_row - horizon_row)
    steps = np.array([half_rows, -half_rows])
    guess = Course(horizon_row, bottom_row, terms, np.zeros((TERMS, TERMS)), bend=0.1)
    return fit_course(row + steps, columns + steps[:, None] * slopes, np.full((2, 2), half_rows / 20), guess)
