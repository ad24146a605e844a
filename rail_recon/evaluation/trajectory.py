"""The errors of a trajectory against a reference."""

from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from rail_recon.arrays import Array
from rail_recon.errors import RailReconError
from rail_recon.evaluation.reference import Reference
from rail_recon.evaluation.results import Alignment, Drift, Evaluation
from rail_recon.geometry.poses import Trajectory, track_axes
from rail_recon.geometry.similarity import Similarity, fit_similarity
from rail_recon.sources.gnss.times import time_range

STRETCHES_M = (10, 100, 200, 400, 800, 2000, 10_000)
FEWEST_POSES = 3
LEAST_OVERLAP = 0.2
"""Of the shorter of the two time ranges."""
LENGTH_STEP_S = 0.5
"""Length is summed over steps this long, so that a reference's jitter adds little."""
ROLL_ARM_M = 10.0
"""Orientation settles the map's roll where the route strays from a straight line by less than this."""
CAMERA_UP = np.array([0.0, -1.0, 0.0])
UP = np.array([0.0, 0.0, 1.0])


def evaluate_trajectory(
    estimate: Trajectory,
    reference: Reference,
    *,
    clock_offset_s: float = 0.0,
    lever_arm_m: tuple[float, float, float] = (0.0, 0.0, 0.0),
    metric: bool = True,
) -> Evaluation:
    """`clock_offset_s` is added to the estimate's times. `lever_arm_m` leads from the camera to the reference's point:
    forward, left and up. `metric` says whether the estimate is in metres."""
    matched = associate(estimate.times_s, clock_offset_s, reference)
    truth = reference.at(estimate.times_s[matched] + clock_offset_s)
    rotations, positions = estimate.world_from_camera[matched, :3, :3], estimate.positions[matched]
    travelled_m = _travelled(truth)
    if travelled_m[-1] == 0 or not np.ptp(positions, axis=0).any():
        raise RailReconError("the estimate or the reference never moves while they overlap: there is nothing to align")

    vehicle_from_camera = track_axes(_direction_of_travel(rotations, positions, 2), CAMERA_UP)
    truth = _with_optical_axes(truth, vehicle_from_camera)
    arms_m, ups = rotations @ (lever_arm_m @ vehicle_from_camera), rotations @ vehicle_from_camera[2]
    if not truth.has_height:
        truth = replace(truth, positions=_flattened(truth.positions, UP))
        positions, arms_m = _flattened(positions, ups.mean(0)), _flattened(arms_m, ups.mean(0))

    similarity = fit_similarity(positions, truth.positions)
    for _ in range(3):  # The arm is in metres, and the estimate's unit is known only from the fit.
        antenna = positions + arms_m / similarity.scale
        similarity = fit_similarity(antenna, truth.positions)
    aligned = similarity.points(antenna)
    in_metres = positions * (1 if metric else similarity.scale) + arms_m
    rigid = fit_similarity(in_metres, truth.positions, with_scale=False)
    ate_sim3_m, ate_rigid_m = _rms(aligned - truth.positions), _rms(rigid.points(in_metres) - truth.positions)
    true_ups = np.tile(UP, (len(ups), 1)) if truth.rotations is None else truth.rotations @ vehicle_from_camera[2]
    upright = _upright(similarity, antenna, ups, truth.positions, true_ups)
    length_m = float(travelled_m[-1])
    return Evaluation(
        poses=len(matched),
        matched=int(matched.sum()),
        length_m=length_m,
        clock_offset_s=clock_offset_s,
        horizontal_only=not truth.has_height,
        ate_sim3_m=ate_sim3_m,
        ate_sim3_pct=100 * ate_sim3_m / length_m,
        ate_rigid_m=ate_rigid_m if metric else None,
        ate_rigid_pct=100 * ate_rigid_m / length_m if metric else None,
        scale_error_pct=100 * (1 / similarity.scale - 1) if metric else None,
        drift=[drift for size in STRETCHES_M if (drift := _drift(rotations, in_metres, truth, travelled_m, size))],
        alignment=Alignment(truth.positions, aligned, travelled_m, true_ups.mean(0), upright),
    )


def associate(times_s: Array, clock_offset_s: float, reference: Reference) -> Array:
    """Which of the estimate's poses the reference covers."""
    if min(len(times_s), len(reference.times_s)) < FEWEST_POSES:
        counts = f"the estimate has {len(times_s)} and the reference {len(reference.times_s)}"
        raise RailReconError(f"an evaluation needs {FEWEST_POSES} poses or more; {counts}")
    shifted = times_s + clock_offset_s
    matched = reference.covers(shifted)
    shorter_s = min(np.ptp(shifted), np.ptp(reference.times_s))
    if matched.sum() < FEWEST_POSES or np.ptp(shifted[matched]) < LEAST_OVERLAP * shorter_s:
        raise RailReconError(
            f"too little overlap in time: the estimate runs {time_range(shifted)} and the reference "
            f"{time_range(reference.times_s)}, which covers {matched.sum()} poses; set --clock-offset"
        )
    return matched


def _travelled(truth: Reference) -> Array:
    """The distance covered at each time."""
    first = np.unique((truth.times_s - truth.times_s[0]) // LENGTH_STEP_S, return_index=True)[1]
    sparse = np.union1d(first, [len(truth.times_s) - 1])
    steps_m = np.linalg.norm(np.diff(truth.positions[sparse], axis=0), axis=1)
    return np.asarray(np.interp(truth.times_s, truth.times_s[sparse], np.r_[0, np.cumsum(steps_m)]))


def _steps_in_own_axes(rotations: Array, positions: Array, first: Array | slice, last: Array | slice) -> Array:
    return np.asarray(np.einsum("nji,nj->ni", rotations[first], positions[last] - positions[first]))


def _direction_of_travel(rotations: Array, positions: Array, forward_axis: int) -> Array:
    """In the moving body's own axes, on the side of `forward_axis` whether it advances or reverses."""
    steps = _steps_in_own_axes(rotations, positions, slice(-1), slice(1, None))
    direction: Array = np.sign(steps[:, forward_axis]) @ steps
    return direction if direction.any() else np.eye(3)[forward_axis]


def _with_optical_axes(truth: Reference, vehicle_from_camera: Array) -> Reference:
    """A reference that travels along its z is a camera. One that travels along its x is a vehicle, with z up."""
    if truth.rotations is None:
        return truth
    along = np.abs(_steps_in_own_axes(truth.rotations, truth.positions, slice(-1), slice(1, None))).sum(0).argmax()
    if along == 2:
        return truth
    vehicle_from_body = track_axes(_direction_of_travel(truth.rotations, truth.positions, int(along)), UP)
    return replace(truth, rotations=truth.rotations @ vehicle_from_body.T @ vehicle_from_camera)


def _flattened(points: Array, up: Array) -> Array:
    flat: Array = points - np.outer(points @ up, up) / (up @ up)
    return flat


def _upright(similarity: Similarity, points: Array, ups: Array, true_points: Array, true_ups: Array) -> Similarity:
    """The same fit with its roll settled, which positions on a straight line leave open."""
    arms, true_arms = ups * ROLL_ARM_M / similarity.scale, true_ups * ROLL_ARM_M
    return fit_similarity(np.r_[points + arms, points - arms], np.r_[true_points + true_arms, true_points - true_arms])


def _drift(rotations: Array, positions: Array, truth: Reference, travelled_m: Array, stretch_m: float) -> Drift | None:
    first = np.flatnonzero(travelled_m + stretch_m <= travelled_m[-1])
    last = np.searchsorted(travelled_m, travelled_m[first] + stretch_m)
    lengths_m = travelled_m[last] - travelled_m[first]
    fitting = lengths_m < 1.5 * stretch_m  # Others end beyond a gap.
    if not fitting.any():
        return None
    first, last, to_pct = first[fitting], last[fitting], 100 / lengths_m[fitting, None]
    chord, true_chord = (
        np.linalg.norm(x[last] - x[first], axis=1, keepdims=True) for x in (positions, truth.positions)
    )
    distance_pct = _rms((chord - true_chord) * to_pct)
    if truth.rotations is None:
        return Drift(stretch_m, distance_pct, None, None)
    step = _steps_in_own_axes(rotations, positions, first, last)
    true_step = _steps_in_own_axes(truth.rotations, truth.positions, first, last)
    misfit = Rotation.from_matrix(rotations @ truth.rotations.swapaxes(1, 2))
    turn_deg = _rms((misfit[first].inv() * misfit[last]).as_rotvec(degrees=True))
    return Drift(stretch_m, distance_pct, _rms((step - true_step) * to_pct), turn_deg)


def _rms(vectors: Array) -> float:
    return float(np.sqrt(np.mean(np.sum(vectors**2, axis=1))))
