"""Velocity in plan, as complex numbers on an even clock: the form in which a ride and a log can be compared."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import binary_dilation, gaussian_filter1d, median_filter

from rail_recon.arrays import Array

STEP_S = 0.5
SMOOTHING_S = 1.5
LONGEST_INTERVAL_S = 12.0
"""Fixes farther apart than this say too little about the motion between them."""
STRAY_M = 1.0
JOLT_MPS = 2.0
"""No train's position or velocity departs this far from that of the seconds around it."""


@dataclass(frozen=True)
class Motion:
    times_s: Array
    velocity: Array
    """East plus i north, smoothed; 0 where not `known`."""
    known: Array

    @classmethod
    def of_ride(cls, times_s: Array, plan: Array) -> "Motion":
        middles_s, velocity = _resampled(times_s, plan)
        return cls._smoothed(middles_s, velocity, np.ones(len(velocity), bool))

    @classmethod
    def of_log(cls, times_s: Array, plan: Array) -> "Motion":
        """Without single fixes that stray, the jumps between runs of them, and gaps."""
        usual_s = min(float(np.median(np.diff(times_s))), LONGEST_INTERVAL_S)
        steps_s = np.diff(times_s)
        size = 2 * round(max(3.0, 1.5 / usual_s)) + 1
        reckoned = np.r_[0, np.cumsum(_median(np.diff(plan) / steps_s, size) * steps_s)]
        kept = ~_stands_out(plan - reckoned, size, STRAY_M)
        times_s, plan = times_s[kept], plan[kept]
        middles_s, velocity = _resampled(times_s, plan)
        known = np.diff(times_s)[np.searchsorted(times_s[:-1], middles_s) - 1] <= max(3.5 * usual_s, 2.5)
        known &= ~binary_dilation(_stands_out(velocity, 2 * round(max(2, 2.5 * usual_s) / STEP_S) + 1, JOLT_MPS))
        return cls._smoothed(middles_s, velocity, known)

    @classmethod
    def _smoothed(cls, times_s: Array, velocity: Array, known: Array) -> "Motion":
        return cls(times_s, known * smoothed(velocity, known, SMOOTHING_S / STEP_S), known)

    def signature(self, seconds: float) -> Array:
        """(3, N) what a change of heading leaves alone: the speed, and its change along and across in `seconds`."""
        # At the ends of what is known, smoothing flattens the velocity: its change is taken from farther in.
        inner = ~binary_dilation(~self.known, iterations=round(2 * SMOOTHING_S / STEP_S), border_value=1)
        change = np.gradient(self.velocity, STEP_S) * np.exp(-1j * np.angle(self.velocity))
        change = seconds * smoothed(change, inner, SMOOTHING_S / STEP_S)
        return np.asarray(np.array([np.abs(self.velocity), change.real, change.imag]) * self.known)


def smoothed(values: Array, known: Array, sigma: float) -> Array:
    """A Gaussian mean of the known values around each."""
    weights = gaussian_filter1d(known.astype(float), sigma, mode="constant")
    return np.asarray(gaussian_filter1d(values * known, sigma, mode="constant") / np.maximum(weights, 1e-9))


def _resampled(times_s: Array, plan: Array) -> tuple[Array, Array]:
    edges_s = times_s[0] + STEP_S * np.arange(max(np.ptp(times_s) // STEP_S, 2) + 1)
    return edges_s[:-1] + STEP_S / 2, np.diff(np.interp(edges_s, times_s, plan)) / STEP_S


def _median(values: Array, size: int) -> Array:
    east, north = (median_filter(part, min(size, len(part)), mode="mirror") for part in (values.real, values.imag))
    return np.asarray(east + 1j * north)


def _stands_out(values: Array, size: int, least: float) -> Array:
    departures = np.abs(values - _median(values, size))
    return np.asarray(departures > max(least, 6 * float(np.median(departures))))
