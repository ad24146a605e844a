"""A first warp, good to some metres however far the run has drifted: dead reckoning, steered by the fixes' velocity."""

import numpy as np
from scipy.ndimage import median_filter
from scipy.spatial.transform import Rotation

from rail_recon.arrays import Array
from rail_recon.survey.georeference.motion import STEP_S, Motion, smoothed
from rail_recon.survey.georeference.ride import Ride
from rail_recon.survey.georeference.warp import Warp

KNOT_SPACING_M = 10.0
STANDING_PROGRESS_MPS = 0.5
"""Time counts as distance too, so that a long stop has knots of its own."""
STEERING_S = 5.0
MOVING_MPS = 0.2
PULLING_FIXES = 21


def first_warp(ride: Ride, motion: Motion, log: Motion, times_s: Array, fixes: Array, offset_s: float) -> Warp | None:
    """`fixes` (M, 3) at `times_s` lie within the ride. None if the two are never seen to move together."""
    log_times_s = motion.times_s + offset_s
    theirs = np.interp(log_times_s, log.times_s, log.velocity)
    both = motion.known & (np.interp(log_times_s, log.times_s, log.known, left=0, right=0) == 1)
    both &= (np.abs(theirs) > MOVING_MPS) & (np.abs(motion.velocity) > 0.05 * np.abs(motion.velocity).mean())
    if both.sum() < 2:
        return None
    products, powers = theirs * motion.velocity.conj(), np.abs(motion.velocity) ** 2
    ratios = smoothed(products, both, STEERING_S / STEP_S)[both] / smoothed(powers, both, STEERING_S / STEP_S)[both]
    log_scales = np.interp(ride.times_s, motion.times_s[both], np.log(np.abs(ratios)))
    turns = np.interp(ride.times_s, motion.times_s[both], np.unwrap(np.angle(ratios)))

    plan = np.r_[0, np.cumsum(np.diff(ride.plan) * np.exp(log_scales + 1j * turns)[1:])]
    positions = np.c_[plan.real, plan.imag, np.zeros(len(plan))]
    for axis in range(3):
        if (known := np.isfinite(fixes[:, axis])).any():
            seen_s = times_s[known] - offset_s
            pulls = fixes[known, axis] - np.interp(seen_s, ride.times_s, positions[:, axis])
            positions[:, axis] += np.interp(ride.times_s, seen_s, median_filter(pulls, PULLING_FIXES, mode="mirror"))

    progress_m = np.r_[0, np.cumsum(np.abs(np.diff(plan)) + STANDING_PROGRESS_MPS * np.diff(ride.times_s))]
    marks = np.linspace(0, progress_m[-1], max(3, round(progress_m[-1] / KNOT_SPACING_M)))
    frames = np.unique(np.searchsorted(progress_m, marks))
    level = Rotation.from_rotvec(np.outer((ride.heading + turns)[frames], (0, 0, 1))).as_matrix()
    log_scales += np.log(ride.refocus)
    zeros = np.zeros(len(frames))
    return Warp(ride, progress_m, frames, positions[frames], level, log_scales[frames], zeros, zeros + offset_s)
