"""A bag's Imu as a reference for rotation. The angle turned over a stretch does not depend on how it is mounted."""

from itertools import accumulate
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from rail_recon.arrays import Array
from rail_recon.errors import RailReconError
from rail_recon.evaluation.reference import Reference
from rail_recon.evaluation.results import Turn
from rail_recon.evaluation.trajectory import FEWEST_POSES, associate
from rail_recon.geometry.poses import Trajectory
from rail_recon.sources.gnss.bag import position_messages

IMU = "sensor_msgs/msg/Imu"
STRETCHES_S = (1, 10, 60)
"""In time, as an IMU knows no distance."""
NOT_MEASURED = -1
"""At the start of a covariance."""


def read_imu(path: Path, topic: str | None) -> Reference:
    """Its orientation or, where it has none, its angular velocity summed up. The positions are all zero."""
    orientations: list[tuple[float, ...]] = []
    rates: list[tuple[float, ...]] = []
    for message, time_s in position_messages(path, [IMU], topic):
        turn, rate = message.orientation, message.angular_velocity
        if message.orientation_covariance[0] != NOT_MEASURED and any((turn.x, turn.y, turn.z, turn.w)):
            orientations.append((time_s, turn.x, turn.y, turn.z, turn.w))
        if message.angular_velocity_covariance[0] != NOT_MEASURED:
            rates.append((time_s, rate.x, rate.y, rate.z))
    # Many drivers leave what they do not measure at zero or the identity, and do not say so.
    if (rows := _in_order(orientations)) is not None and np.ptp(rows[:, 1:], axis=0).any():
        rotations = Rotation.from_quat(rows[:, 1:]).as_matrix()
    elif (rows := _in_order(rates)) is not None and rows[:, 1:].any():
        steps = Rotation.from_rotvec((rows[1:, 1:] + rows[:-1, 1:]) / 2 * np.diff(rows[:, :1], axis=0))
        rotations = np.array(list(accumulate(steps.as_matrix(), np.matmul, initial=np.eye(3))))
    else:
        raise RailReconError(f"the Imu of {path} has neither an orientation nor an angular velocity")
    return Reference(rows[:, 0], np.zeros((len(rows), 3)), rotations)


def evaluate_turns(estimate: Trajectory, imu: Reference, clock_offset_s: float = 0.0) -> list[Turn]:
    covered = associate(estimate.times_s, clock_offset_s, imu)
    times_s = estimate.times_s[covered] + clock_offset_s
    gaps_before = np.cumsum(~covered)[covered]
    measured = imu.at(times_s).rotations
    assert measured is not None
    attitudes = Rotation.from_matrix(estimate.world_from_camera[covered, :3, :3]), Rotation.from_matrix(measured)
    turns = []
    for stretch_s in STRETCHES_S:
        first = np.flatnonzero(times_s + stretch_s <= times_s[-1])
        last = np.searchsorted(times_s, times_s[first] + stretch_s)
        whole = (gaps_before[first] == gaps_before[last]) & (times_s[last] - times_s[first] < 1.5 * stretch_s)
        if whole.any():
            ours, true = (np.degrees((x[first[whole]].inv() * x[last[whole]]).magnitude()) for x in attitudes)
            turns.append(Turn(stretch_s, *(float(np.sqrt(np.mean(x**2))) for x in (ours - true, true))))
    if not turns:
        raise RailReconError(f"the estimate and the Imu share no unbroken stretch of {STRETCHES_S[0]} s")
    return turns


def _in_order(samples: list[tuple[float, ...]]) -> Array | None:
    """The finite rows, one for each time; None where they are too few."""
    rows = np.array(samples, ndmin=2)
    if len(rows := rows[np.isfinite(rows).all(1)]) < FEWEST_POSES:
        return None
    ordered: Array = rows[np.unique(rows[:, 0], return_index=True)[1]]
    return ordered
