"""Rides of any length as the graph sees them, without pictures: noisy live steps, ray fits and loops."""

import numpy as np
from made_runs import CAMERA, TRACK_FROM_CAMERA, make_placement
from scipy.spatial.transform import Rotation

from rail_recon.geometry.poses import inverse, pose
from rail_recon.refine.adjustment import OFFSETS
from rail_recon.refine.factors import Fit
from rail_recon.refine.graph import chain
from rail_recon.refine.ride import Ride
from rail_recon.refine.sightings import LENS

STEP_M = 3.0
SIGMAS = np.array([1e-4, 1e-4, 1e-4, 2e-3, 2e-3, 3e-3])


def noisy(poses, sigmas, random):
    errors = random.normal(0, sigmas, (len(poses), 6))
    return poses @ pose(Rotation.from_rotvec(errors[:, :3]).as_matrix(), errors[:, 3:])


def made_fit(truth, host, targets, random):
    system = np.diag(np.r_[np.tile(SIGMAS**-2, len(targets)), np.zeros(LENS + 1)])
    return Fit(host, targets, noisy(inverse(truth[host]) @ truth[targets], SIGMAS, random), system)


def made_ride(keyframes, *, live_noise=1.0, lap=0.9, seed=0):
    """Round a circle that closes after the share `lap` of the ride: truth, ride, ray fits and loops."""
    random, round_trip = np.random.default_rng(seed), round(lap * keyframes)
    radius_m = round_trip * STEP_M / 2 / np.pi
    truth = np.array([make_placement(i, step_m=STEP_M, radius_m=radius_m).world_from_camera for i in range(keyframes)])
    truth = inverse(TRACK_FROM_CAMERA) @ truth
    live = chain(np.eye(4), noisy(inverse(truth[:-1]) @ truth[1:], live_noise * SIGMAS, random))
    placements = (make_placement(i, world_from_camera=at) for i, at in enumerate(live))
    fits = [made_fit(truth, i, [i - k for k in OFFSETS if k <= i], random) for i in range(1, keyframes)]
    loops = [made_fit(truth, i, [i - 1, i - round_trip], random) for i in range(round_trip, keyframes, 16)]
    return truth, Ride.of(placements, range(keyframes), CAMERA), fits, loops
