"""One pair of rails held from frame to frame, and what it has taught of the camera's mounting.

The camera is bolted on, so the pair's width at each row and its offset beneath the camera hardly change in a ride.
"""

import math
from dataclasses import replace

import numpy as np

from rail_recon.gauge.rails.course import CURVATURE, PITCH, SPREAD, Course
from rail_recon.gauge.rails.following import Picture, Trace, follow

MIN_SCORE = 5.0
RETURN_SCORE = 12.0
"""The evidence that keeps rails from one frame to the next, and that which regains them after a gap."""
FRAME_DRIFT = 0.2
"""The share of its range by which a course may move in one frame."""
MEMORY_FRAMES = 200
MAX_ODDITY = 3.0
"""In sigmas of the body's pitching and swinging."""
DOUBTFUL_ODDITY = 1.2
OTHER_STARTS = (0, 10, 6, 13)


class Lock:
    """`look` once for each frame, and `keep` what is then reported."""

    def __init__(self, trace: Trace) -> None:
        self.frames = 0
        self._last = trace
        self._missed = 0
        self._usual = trace.course

    def look(self, picture: Picture) -> Trace | None:
        """The rails where they last were or, if those are gone or lead astray, where they usually are."""
        self._missed += 1
        last = self._last
        course = last.course.loosened(min(FRAME_DRIFT * math.sqrt(self._missed), 0.5))
        trace = follow(picture, course, last.polarity, last.firm_band)
        if trace and trace.score > max(RETURN_SCORE, 0.7 * last.score) and self._oddity(trace) < DOUBTFUL_ODDITY:
            return trace
        # Starting elsewhere gets past a wiper or a caption that misled the first try.
        start = OTHER_STARTS[(self.frames + self._missed) % len(OTHER_STARTS)]
        other = follow(picture, self._home(), last.polarity, start)
        if other and other.score > MIN_SCORE:
            other = follow(picture, other.course.loosened(0.1), last.polarity, other.firm_band)
        return self.best_of([found for found in (trace, other) if found])

    def best_of(self, traces: list[Trace]) -> Trace | None:
        """The longer the rails have been gone, the more it takes to believe that they are back."""
        needed = min(MIN_SCORE + self._missed - 1, RETURN_SCORE)
        fitting = [t for t in traces if t.polarity == self._last.polarity and t.score > needed and self.fits(t)]
        return max(fitting, key=lambda trace: trace.score / (1 + self._oddity(trace) ** 2 / 4), default=None)

    def fits(self, trace: Trace) -> bool:
        return self._oddity(trace) < MAX_ODDITY

    def keep(self, trace: Trace) -> None:
        self.frames += 1
        self._last, self._missed = trace, 0
        usual, course, rate = self._usual, trace.course, 1 / min(self.frames, MEMORY_FRAMES)
        self._usual = replace(
            usual,
            horizon_row=usual.horizon_row + rate * (course.horizon_row - usual.horizon_row),
            terms=usual.terms + rate * (course.terms - usual.terms),
            bend=usual.bend + rate * (course.bend - usual.bend),
        )

    def _home(self) -> Course:
        """The usual course, free to curve any way but bound to pass beneath the camera."""
        terms = self._usual.terms.copy()
        terms[CURVATURE + 1 : PITCH] = terms[SPREAD + 1 :] = 0
        home = replace(self._usual, terms=terms, covariance=np.zeros_like(self._usual.covariance))
        return home.loosened(0.6, width=0.2)

    def _oddity(self, trace: Trace) -> float:
        """How far a pair departs from the usual one. Curves, and pairs seen only in part, are given more room."""
        course, usual = trace.course, self._usual
        bend = max(course.bend, usual.bend)
        doubt = 1 + 12 / (trace.last - trace.first) + trace.first / 4
        return math.hypot(
            (course.width_px / usual.width_px - 1) / (0.01 * doubt + 0.12 * bend),
            (course.spread / usual.spread - 1) / (0.012 * doubt + 0.12 * bend),
            (course.offset - usual.offset) / (0.06 * doubt + 0.3 * bend),
        )
