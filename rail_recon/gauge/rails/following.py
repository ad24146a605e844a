"""From a rough course to the rails that the picture really shows there."""

from dataclasses import dataclass

import cv2
import numpy as np

from rail_recon.arrays import Array
from rail_recon.gauge.rails.course import BANDS, STATIONS, Course, basis, fit_course
from rail_recon.gauge.rails.sighting import BREADTH, COLUMN, EVIDENCE, SIGMA, sight_bands
from rail_recon.records import Rails

BRIGHT, DARK = 1, -1
"""Heads mirror the sky and are bright; in snow they are dark."""

WEAR_M = 0.0115
"""Wheels polish the inner part of each head, so the shiny strips lie this much closer than the heads' centres."""
HEAD_M = 0.072
POINTS = 48
MIN_BANDS = 3
BRIDGED_BANDS = 3
"""Rails first seen within this many bands of the bottom edge are carried down to it."""
CONTINUITY = 0.3
"""The evidence of merely finding both rails where the bands before them said."""


@dataclass(frozen=True)
class Picture:
    grey: Array
    """The blue channel, in which steel under the sky differs most from rust and ballast."""
    mask: Array
    """Empty if all may be used."""

    @classmethod
    def of(cls, image: Array, mask: Array | None = None) -> "Picture":
        usable = np.zeros((0, 0), np.uint8) if mask is None else np.require(mask, np.uint8, ["C", "W"])
        return cls(cv2.extractChannel(image, 0), usable)


@dataclass(frozen=True)
class Trace:
    """A course, and the bands that bear it out."""

    course: Course
    polarity: int
    first: int
    last: int
    """The rails are seen from band `first` up to, and not including, band `last`."""
    score: float
    """The evidence of all bands together: up to 50."""
    breadth: float
    """The strips' share of the pair's width."""

    @property
    def firm_band(self) -> int:
        """A near band that lies well within the run: the place to start again from."""
        return min(self.first + 4, (self.first + self.last) // 2)

    @property
    def rows(self) -> Array:
        """Where the rails are seen, from the bottom upward."""
        start = 1.0 if self.first <= BRIDGED_BANDS else STATIONS[2 * self.first]
        return self.course.rows(np.linspace(start**0.5, STATIONS[2 * self.last - 1] ** 0.5, POINTS) ** 2)

    def rails(self, gauge_m: float) -> Rails:
        rows = self.rows
        left, right = self.course.columns(rows).T
        wear = (right - left) * WEAR_M / 2 / (gauge_m + HEAD_M - WEAR_M) if self.polarity == BRIGHT else 0.0
        return Rails(np.column_stack([left - wear, rows]), np.column_stack([right + wear, rows]))


def follow(picture: Picture, course: Course, polarity: int, start: int = 0, stop: int = BANDS) -> Trace | None:
    """Look for the rails within `course`'s uncertainty: from band `start` down, and then up to band `stop`."""
    rows, bands = course.rows(STATIONS), np.arange(min(stop, BANDS))
    bands[: start + 1] = bands[start::-1]
    terms, covariance = course.terms.copy(), course.covariance.copy()
    sightings = sight_bands(picture.grey, picture.mask, rows, basis(STATIONS), terms, covariance, polarity, bands)
    # The weaker rail counts most: one line alone is no track.
    evidence = np.sort(sightings[EVIDENCE]) @ (0.75, 0.25)
    seen = np.isfinite(sightings[SIGMA]).all(axis=1)
    first, last, score = _best_run(evidence + CONTINUITY * seen)
    # A lone sighting beyond a gap, with nothing after it to bear it out, is often something else.
    while last - first > MIN_BANDS and not seen[last - 3 : last].all():
        last -= 1
    run = slice(first, last)
    breadths = sightings[BREADTH, run][sightings[BREADTH, run] > 0]
    if len(breadths) < 2 * MIN_BANDS:
        return None
    fitted = fit_course(rows[1::2][run], sightings[COLUMN, run], sightings[SIGMA, run], course)
    if fitted is None:
        return None
    nearest = np.sort(breadths[:16])
    return Trace(fitted, polarity, first, last, score, float(nearest[len(nearest) // 2]))


def _best_run(values: Array) -> tuple[int, int, float]:
    """The start, the end and the sum of the run with the largest sum."""
    totals = np.concatenate([[0.0], np.cumsum(values)])
    last = int(np.argmax(totals - np.minimum.accumulate(totals)))
    first = last - int(np.argmin(totals[last::-1]))
    return first, last, float(totals[last] - totals[first])
