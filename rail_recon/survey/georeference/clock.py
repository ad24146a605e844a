"""Where a ride lies in a log: the time shift under which the two speed up, slow down and turn together."""

from dataclasses import dataclass

import numpy as np
from scipy.fft import irfft, next_fast_len, rfft

from rail_recon.arrays import Array
from rail_recon.survey.georeference.motion import STEP_S, Motion

CHANGE_WEIGHT_S = 8.0
"""A change of velocity counts as much as the difference in speed that it makes in this time."""
INDEPENDENT_S = 5.0
"""Mismatches this far apart in time are separate evidence."""
BEST_MISMATCH = 0.005
"""Agreement closer than this share of the speed is luck."""
FULL_OVERLAP = 0.75
"""Of the shorter of the ride and the log. Less counts only with evidence beyond chance."""
BEYOND_CHANCE = 40.0
"""Evidence that no stretch of another ride reaches."""
LEAST_GAIN = 6.0
"""Short of that, the ride must explain all but one part in so many of the variety in the log's motion."""
CLEAR_LEAD, CLEAR_SHARE = 2.0, 0.15
"""The evidence by which the best shift must beat any other, and the same as a share of its own."""
SAME_SHIFT_S = 5.0
EVEN_VARIETY = 0.05


@dataclass(frozen=True)
class Shifts:
    """(N,) for every shift on the motions' common step."""

    offsets_s: Array
    """Added to the camera's time to give the log's."""
    variety: Array
    """How far the more even of the two motions is from a straight run at one speed: RMS, as a share of the speed."""
    gain: Array
    """That variety over the mismatch between the two, squared."""
    evidence: Array
    """The gain as a log-likelihood; minus infinity where the two barely overlap or the scale is out of reach."""

    @property
    def best(self) -> int:
        return int(self.evidence.argmax())

    @property
    def convincing(self) -> bool:
        """Whether the best shift fits better than the luckiest would in another ride's log of this length."""
        trials = np.isfinite(self.evidence).sum() * STEP_S / SAME_SHIFT_S
        evidence, luck = self.evidence[self.best], 2 * np.log(1 + trials)
        return bool(evidence > BEYOND_CHANCE or (evidence > luck and self.gain[self.best] > LEAST_GAIN))

    @property
    def sharp(self) -> bool:
        """Whether the match worsens to both sides of the best shift. Round an even curve it does not."""
        steps = round(2 * SAME_SHIFT_S / STEP_S)
        beside = self.gain[np.clip([self.best - steps, self.best + steps], 0, len(self.gain) - 1)]
        with np.errstate(all="ignore"):  # Their evidence if they overlapped as much as the best.
            evidence = self.evidence[self.best] * np.log(beside) / np.log(self.gain[self.best])
        return not np.any(evidence > self.evidence[self.best] - CLEAR_LEAD / 2)

    @property
    def found(self) -> bool:
        return self.convincing and self.sharp and self.rival is None

    @property
    def doubt_of_zero_s(self) -> float | None:
        """How far off it may be to take the two clocks as one; None if the motion speaks against that."""
        close = np.isfinite(self.evidence) & (self.variety**2 < EVEN_VARIETY**2 * self.gain)
        allowed_s = self.offsets_s[self.plausible if self.found else self.plausible | close]
        return float(np.sqrt(np.mean(allowed_s**2))) if np.any(np.abs(allowed_s) <= SAME_SHIFT_S) else None

    @property
    def plausible(self) -> Array:
        """Which shifts are about as good as the best."""
        top = self.evidence[self.best]
        return np.asarray(np.isfinite(self.evidence) & (self.evidence >= top - max(CLEAR_LEAD, CLEAR_SHARE * top)))

    @property
    def rival(self) -> int | None:
        """The best plausible shift that does not lie on one peak with the best."""
        peaks = np.cumsum(~self.plausible)
        apart = np.abs(self.offsets_s - self.offsets_s[self.best]) > SAME_SHIFT_S
        rivals = np.flatnonzero(self.plausible & apart & (peaks != peaks[self.best]))
        return int(rivals[self.evidence[rivals].argmax()]) if len(rivals) else None


def compare_shifts(ride: Motion, log: Motion, scale_range: float) -> Shifts:
    """All shifts at once, by masked cross-correlation. At each, the ride's scale is fitted within a factor's range."""
    count = len(ride.known) + len(log.known) - 1
    size = next_fast_len(count, real=True)

    def overlap_sums(of_ride: Array, of_log: Array) -> Array:
        products = np.atleast_2d(rfft(of_ride[..., ::-1].astype(float), size) * rfft(of_log.astype(float), size))
        return np.asarray(irfft(products.sum(0), size)[:count])

    ours, theirs = ride.signature(CHANGE_WEIGHT_S), log.signature(CHANGE_WEIGHT_S)
    samples, shared = overlap_sums(ride.known, log.known).round(), overlap_sums(ours, theirs)
    our_power, their_power = overlap_sums(ours**2, log.known), overlap_sums(ride.known, theirs**2)
    overlap = overlap_sums(ride.known, np.ones(len(log.known))) / min(len(ride.known), len(log.known))
    with np.errstate(all="ignore"):
        mismatch = 1 - shared**2 / (our_power * their_power)
        our_evenness = overlap_sums(ours[0], log.known) ** 2 / (samples * our_power)
        variety = 1 - np.maximum(our_evenness, overlap_sums(ride.known, theirs[0]) ** 2 / (samples * their_power))
        gain = (variety + BEST_MISMATCH**2) / (mismatch + BEST_MISMATCH**2)
        evidence = samples * STEP_S / INDEPENDENT_S * np.log(gain) / 2
        usable = (samples > 0) & np.isfinite(evidence) & ((overlap >= FULL_OVERLAP) | (evidence > BEYOND_CHANCE))
        usable &= (our_power > 1e-6 * np.sum(ours**2)) & (their_power > 0.01 * samples)  # Both move.
        usable &= np.abs(np.log(shared / our_power)) < np.log(scale_range)
    offsets_s = log.times_s[0] - ride.times_s[-1] + STEP_S * np.arange(count)
    return Shifts(offsets_s, np.sqrt(variety.clip(0)), gain, np.where(usable, evidence, -np.inf))
