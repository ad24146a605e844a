"""The terms of the fit. Each ties two neighbouring knots, so the normal equations are banded."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.interpolate import make_interp_spline
from scipy.ndimage import gaussian_filter1d, maximum_filter1d
from scipy.signal import savgol_filter
from scipy.spatial.transform import Rotation

from rail_recon.arrays import Array
from rail_recon.survey.georeference.ride import Ride
from rail_recon.survey.georeference.warp import CLOCK, EXCESS, POSITION, SCALE, TURN, UNKNOWNS, Warp, rotated

# The odometry's errors are random walks: these are their sizes after one metre, or for the clock one second.
STEP_WALK_M = np.array([0.01, 0.002, 0.002])
"""Forward, left and up."""
TURN_WALK = 5e-5
SCALE_WALK = 5e-4
EXCESS_WALK = 1e-4
CLOCK_WALK_S = 5e-4
EXCESS_TURNS = 0.005
"""What is left of them with a calibrated camera."""
UNHELD_SCALE = 3.0
"""How much faster the scale drifts without rails or a camera height."""
COASTING = 100.0
"""How much faster everything drifts while the pose is carried on blind."""
STRAIGHT_ROLL = 0.01
"""How far from level straight track lies at one knot; in a curve, cant adds `CANT_ROLL_M` times the curvature."""
CANT_ROLL_M = 300.0
GRADIENT = 0.2
"""At one knot, and loose since a gradient lasts for a hundred of them. It counts only where altitude is missing."""
CRAWL_MPS = 1.0
SPEED_SPAN_S, COURSE_SPAN_S, SWAY_SPAN_S = 5.0, 2.0, 0.2
"""The times over which velocity is smoothed. Jitter left in it would pass for knowledge of the clock."""


@dataclass(frozen=True)
class Term:
    first: Array
    """(M,) the earlier of the two knots."""
    residuals: Array
    """(M, R)."""
    jacobian: Array
    """(M, R, 2, UNKNOWNS)."""


def odometry(warp: Warp) -> Term:
    """How the step from each knot to the next departs from the run's own, in the order of the unknowns."""
    first = np.arange(len(warp.frames) - 1)
    ours, theirs = warp.ground_from_vehicle, warp.ride.world_from_vehicle[warp.frames]
    back, their_back = ours[:-1].swapaxes(1, 2), theirs[:-1].swapaxes(1, 2)
    step = rotated(back, np.diff(warp.positions, axis=0))
    scale = np.exp((warp.log_scales[1:] + warp.log_scales[:-1]) / 2)
    their_step = scale[:, None] * rotated(their_back, np.diff(warp.ride.positions[warp.frames], axis=0))
    turn = back @ ours[1:]
    their_turn = Rotation.from_matrix(their_back @ theirs[1:]).as_rotvec()
    misjudged = their_turn * (0, 1, 1)
    expected = Rotation.from_rotvec(their_turn + misjudged * warp.excess_turns[:-1, None])
    turn_error = (expected.inv() * Rotation.from_matrix(turn)).as_rotvec()
    jacobian = np.zeros((len(first), UNKNOWNS, 2, UNKNOWNS))
    jacobian[:, :, 0], jacobian[:, :, 1] = -np.eye(UNKNOWNS), np.eye(UNKNOWNS)
    jacobian[:, POSITION, 0, POSITION], jacobian[:, POSITION, 1, POSITION] = -back, back
    jacobian[:, POSITION, 0, TURN] = _cross_matrices(step)
    jacobian[:, POSITION, :, SCALE] = -their_step[..., None] / 2
    jacobian[:, TURN, 0, TURN] = -turn.swapaxes(1, 2)
    jacobian[:, TURN, 0, EXCESS] = -misjudged
    changes = np.diff(np.c_[warp.log_scales, warp.excess_turns, warp.offsets_s], axis=0)
    return Term(first, np.c_[step - their_step, turn_error, changes], jacobian)


def odometry_sigmas(warp: Warp) -> Array:
    ride = warp.ride

    def walk(speed_up: Array) -> Array:
        """The root of each step's length, with every frame's part of it weighted."""
        variance = np.add.reduceat(np.diff(warp.progress_m) * speed_up[1:] ** 2, warp.frames[:-1])
        return np.asarray(np.sqrt(variance))

    blind = np.where(ride.coasting, COASTING, 1.0)
    sigmas = np.empty((len(warp.frames) - 1, UNKNOWNS))
    sigmas[:, POSITION] = np.outer(walk(blind), STEP_WALK_M)
    sigmas[:, TURN] = TURN_WALK * walk(blind)[:, None]
    sigmas[:, SCALE] = SCALE_WALK * walk(np.maximum(blind / 10, np.where(ride.scale_measured, 1, UNHELD_SCALE)))
    sigmas[:, CLOCK] = CLOCK_WALK_S * np.sqrt(np.diff(ride.times_s[warp.frames]))
    # Each better guess at the focal length rescales the distances and turns that follow it.
    refocus = np.abs(np.diff(np.log(ride.focal[warp.frames])))
    sigmas[:, SCALE] += refocus + np.diff(ride.metric[warp.frames])
    sigmas[:, EXCESS] = refocus + EXCESS_WALK * walk(1 + 10 * ride.focal_sigma)
    return sigmas


def priors(warp: Warp) -> Term:
    """What is usually near 0: the rise of the vehicle's forward and left axes, and the excess of its turns.

    Fixes along a straight line say nothing of the roll about it; this does.
    """
    up = warp.ground_from_vehicle[:-1, 2]
    jacobian = np.zeros((len(up), 3, 2, UNKNOWNS))
    jacobian[:, :2, 0, TURN], jacobian[:, 2, 0, EXCESS] = _cross_matrices(up)[:, :2], 1
    return Term(np.arange(len(up)), np.c_[up[:, :2], warp.excess_turns[:-1]], jacobian)


def prior_sigmas(warp: Warp, has_altitude: bool) -> Array:
    steps_m = np.linalg.norm(np.diff(warp.positions, axis=0), axis=1)
    turns = np.diff(warp.ride.heading[warp.frames])
    curvature = gaussian_filter1d(turns, 3) / np.maximum(gaussian_filter1d(steps_m, 3), 1e-3)
    roll = np.minimum(STRAIGHT_ROLL + CANT_ROLL_M * maximum_filter1d(np.abs(curvature), 7), 0.5)
    excess = (EXCESS_TURNS + warp.ride.focal_sigma[warp.frames[:-1]]) * np.sqrt(len(roll))  # One belief, shared out.
    return np.asarray(np.c_[np.full(len(roll), 10 if has_altitude else GRADIENT), roll, excess])


class Antenna:
    """Where the warp puts the antenna at the fixes' times."""

    def __init__(self, warp: Warp, lever_arm_m: tuple[float, float, float]) -> None:
        ride = warp.ride
        columns = np.c_[ride.positions, ride.world_from_vehicle @ lever_arm_m, ride.world_from_vehicle[..., 0]]
        self._at = make_interp_spline(ride.times_s, np.c_[columns, warp.progress_m], k=1)
        self._velocity = _rate(ride.times_s, ride.positions, COURSE_SPAN_S)

    def follow_sway(self, ride: Ride) -> None:
        """The body's sway sharpens the clock. It repeats, so the clock must be known to a fraction of a swing."""
        self._velocity = _rate(ride.times_s, ride.positions, SWAY_SPAN_S)

    def misses(self, warp: Warp, times_s: Array, fixes: Array) -> Term:
        seen_s = times_s - np.interp(times_s, warp.ride.times_s[warp.frames] + warp.offsets_s, warp.offsets_s)
        position, arm_m, forward, progress_m = np.split(self._at(seen_s), [3, 6, 9], axis=1)
        knots, shares = warp.between(progress_m[:, 0])
        reaches_m, axes = warp.reaches(knots, position), warp.ground_from_vehicle[knots]
        antennas_m = reaches_m + warp.in_knot_axes(knots, arm_m[:, None])
        # The course is the run's own, and the speed the fitted one.
        velocity = self._velocity(seen_s) * np.exp(warp.log_scales[knots[:, :1]])
        along_mps = np.sum(velocity * forward, axis=1, keepdims=True)
        course = np.divide(velocity, along_mps, out=forward.copy(), where=np.abs(along_mps) > CRAWL_MPS)
        velocity = course * _rate(warp.ride.times_s, warp.chainage_m(), SPEED_SPAN_S)(seen_s)[:, None]
        jacobian = np.zeros((len(fixes), 2, 3, UNKNOWNS))
        jacobian[..., POSITION] = np.eye(3)
        jacobian[..., TURN] = -axes @ _cross_matrices(antennas_m)
        jacobian[..., SCALE] = rotated(axes, reaches_m)
        jacobian[..., CLOCK] = -rotated(axes, warp.in_knot_axes(knots, velocity[:, None]))
        jacobian *= shares[..., None, None]
        return Term(knots[:, 0], warp.blend(knots, shares, antennas_m) - fixes, jacobian.swapaxes(1, 2))


def _rate(times_s: Array, values: Array, span_s: float) -> Callable[[Array], Array]:
    """The change in a second, smoothed, as a function of time."""
    even_s, step_s = np.linspace(times_s[0], times_s[-1], 2 * (len(times_s) // 2) + 21, retstep=True)
    window = int(np.clip(2 * round(span_s / step_s / 2) + 1, 3, len(even_s)))
    rates = savgol_filter(make_interp_spline(times_s, values, k=1)(even_s), window, 2, 1, step_s, axis=0)
    return make_interp_spline(even_s, rates, k=1)


def _cross_matrices(vectors: Array) -> Array:
    """The matrices (..., 3, 3) that take u to `vectors` x u."""
    return np.asarray(np.cross(np.eye(3), vectors[..., None, :]))
