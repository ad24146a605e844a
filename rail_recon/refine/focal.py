"""The focal length of a camera that came without a calibration, from the stretch of the ride that turns most.

On straight track it trades exactly against distance, and in a gentle curve very nearly: only far things, followed over
a hundred metres, tell the two apart. A principal point a few pixels off would then bias it by tenths, so that and the
lens's distortion are solved for with it.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

import numpy as np
from scipy.spatial.transform import Rotation

from rail_recon.arrays import Array
from rail_recon.errors import RailReconError
from rail_recon.geometry.camera import Camera
from rail_recon.records import Keyframe
from rail_recon.refine.factors import Fit
from rail_recon.refine.field import fit_neighbours
from rail_recon.refine.rays import RayField, stretch, zoomed
from rail_recon.refine.ride import Ride
from rail_recon.refine.sightings import LENS

OFFSETS = (1, 2, 4, 8, 16, 32)
RAYS = 2000
MAX_KEYFRAMES = 180
ENOUGH_TURN_RAD, MIN_TURN_RAD = 1.5, 0.05
CENTRE_SIGMA, DISTORTION_SIGMA = 0.02, 0.1
BEST_SIGMA = 0.005
CONTRADICTION = 2.5
OVERLAP = 2.0
"""Neighbouring fits use the same pictures: their information is divided by this."""
MAX_ROUNDS, MAX_STEP, SECANT_REACH = 5, 0.3, 0.04
USUAL_RESPONSE, LEAST_RESPONSE = 0.5, 0.3
"""Fits lean toward the focal length that they were made with, so a round finds only this share of its error."""


def best_camera(ride: Ride, first: Camera, keyframe: Callable[[int], Keyframe]) -> Camera:
    """`first` is what was believed before any curve. The ride's own camera stays unless the rays know better."""
    live = ride.camera
    nodes = _turning_stretch(ride.keyframe_poses) if live.focal_sigma else range(0)
    if not nodes:
        return live
    believed, doubt = math.log(stretch(first, live)), first.focal_sigma or live.focal_sigma
    trial, response, before = 0.0, USUAL_RESPONSE, None
    for _ in range(MAX_ROUNDS):
        camera = zoomed(live, trial, doubt)
        fits = fit_neighbours(_fields(nodes, keyframe, camera), ride.under(camera).keyframe_poses, OFFSETS)
        change, sigma = _focal_change(fits, believed - trial, doubt)
        if before:
            response = min(max((before[1] - change) / (trial - before[0]), LEAST_RESPONSE), 1.0)
        step, reach = change / response, SECANT_REACH if before else sigma
        before, trial = (trial, change), trial + min(max(step, -MAX_STEP), MAX_STEP)
        if abs(step) < reach:
            return weighed_against(live, trial, math.hypot(sigma / response, BEST_SIGMA))
    return live


def weighed_against(live: Camera, change: float, sigma: float) -> Camera:
    """The live camera, or the fit's `change` to its focal length's logarithm where that is surer.

    A plain contradiction keeps the live one, in doubt. The fit's focal length goes with a distortion that is not
    applied, so on a strongly curved lens it is not the one that measures distance along the track.
    """
    if abs(change) > CONTRADICTION * math.hypot(sigma, live.focal_sigma):
        return zoomed(live, 0.0, abs(change) / 2)
    return zoomed(live, change, sigma) if sigma < live.focal_sigma else live


def _fields(nodes: range, keyframe: Callable[[int], Keyframe], camera: Camera) -> Iterator[tuple[int, RayField]]:
    """Ground is left out: seen at a grazing angle, it changes its look with distance, which passes for a lens."""
    for node in nodes:
        with suppress(RailReconError):
            yield node, RayField.of(keyframe(node), camera, RAYS, off_the_ground=True)


def _turning_stretch(poses: Array) -> range:
    """The shortest run of keyframes that turns enough, or the run of the greatest length allowed that turns most."""
    views = Rotation.from_matrix(poses[:, :3, :3])
    span = min(OFFSETS[3], len(poses) - 1)
    turned = np.r_[0, np.cumsum((views[:-span].inv() * views[span:]).magnitude()) / span]
    for length in (MAX_KEYFRAMES // 4, MAX_KEYFRAMES // 2, MAX_KEYFRAMES):
        length = min(length, len(turned) - 1)
        turns = turned[length:] - turned[:-length]
        if turns.max() > ENOUGH_TURN_RAD:
            break
    start = int(np.argmax(turns))
    return range(start, start + length + span) if turns.max() > MIN_TURN_RAD else range(0)


def _focal_change(fits: Iterable[Fit], believed: float, sigma: float) -> tuple[float, float]:
    """The change to the focal length's logarithm, and its sigma. Each fit's poses are left free."""
    system = np.zeros((LENS + 1, LENS + 1))
    for fit in fits:
        size = 6 * len(fit.targets)
        follows = np.linalg.solve(fit.system[:size, :size] + 1e-3 * np.eye(size), fit.system[:size, size:])
        system += (fit.system[size:, size:] - fit.system[size:, :size] @ follows) / OVERLAP
    prior = np.diag(np.array([sigma, CENTRE_SIGMA, CENTRE_SIGMA, DISTORTION_SIGMA]) ** -2.0)
    covariance = np.linalg.inv(system[:LENS, :LENS] + prior)
    change = covariance @ (prior[0] * believed - system[:LENS, LENS])
    return float(change[0]), float(covariance[0, 0] ** 0.5)
