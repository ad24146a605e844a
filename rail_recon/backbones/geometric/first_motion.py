"""The motion between two pictures when there are no landmarks yet: at the start, and after blindness."""

import numpy as np

from rail_recon.arrays import Array
from rail_recon.geometry.poses import pose, rotation_matrix, unit

MIN_MATCHES = 20
MIN_PARALLAX = 0.004
"""In focal lengths: about three pixels."""
STILL = 0.0005
"""What moves less may be a caption or the cab, and is left out."""


def shows_rest(before: Array, after: Array, sought: int, forward: Array) -> bool:
    """Whether many of the `sought` rays have stayed put, near ones and some in the way ahead among them.

    The distance hardly moves at any speed, and the lit parts of a cab in the dark never do.
    """
    offsets = (before - forward / forward[2])[np.linalg.norm(after - before, axis=1) < 2 * MIN_PARALLAX]
    ahead, below = np.count_nonzero(np.abs(offsets).max(1, initial=0) < 0.25), np.count_nonzero(offsets[:, 1] > 0.15)
    return bool(len(offsets) >= max(MIN_MATCHES, 0.35 * sought) and min(ahead, below) >= MIN_MATCHES // 2)


def first_motion(before: Array, after: Array, forward: Array) -> Array | None:
    """The new camera's pose in the old one, a step of length 1 away; None if the matched rays show no travel.

    Travel is taken to be near `forward` or against it, which settles what two forward-looking views leave open.
    """
    moving = np.linalg.norm(after - before, axis=1) > STILL
    if moving.sum() < MIN_MATCHES:
        return None
    rotation, direction, inliers = _fit_epipoles(before[moving], after[moving], forward)
    turned = after[moving] @ rotation.T
    outward = before[moving, :2] - direction[:2] / direction[2]
    parallax = np.sum((turned[:, :2] / turned[:, 2:] - before[moving, :2]) * outward, axis=1)
    parallax /= np.linalg.norm(outward, axis=1) + 1e-9
    sign = 1.0 if np.median(parallax[inliers] if inliers.any() else 0) >= 0 else -1.0
    travelling = inliers & (sign * parallax > MIN_PARALLAX)
    # Another train going by moves one side of the picture only.
    on_left, on_right = (np.count_nonzero(travelling & (side * outward[:, 0] > 0)) for side in (-1, 1))
    if on_left + on_right < max(MIN_MATCHES, 0.1 * moving.sum()) or min(on_left, on_right) < 5:
        return None
    return pose(rotation, sign * direction)


def _fit_epipoles(before: Array, after: Array, forward: Array) -> tuple[Array, Array, Array]:
    rotation, direction = np.eye(3), forward
    prior = np.diag([1e-3, 1e-3, 1e-3, 10.0, 10.0])
    for tolerance in np.geomspace(0.01, 0.0005, 15):
        turned = after @ rotation.T
        lines = np.cross(direction, before)
        lengths = np.hypot(lines[:, 0], lines[:, 1])[:, None] + 0.02
        errors = np.sum(lines * turned, axis=1) / lengths[:, 0] / tolerance
        jacobian = np.c_[np.cross(turned, lines), np.cross(before, turned)[:, :2]] / lengths / tolerance
        weighted = jacobian.T / (1 + errors**2)
        pull = prior @ np.r_[0, 0, 0, (direction - forward)[:2]]
        step = -np.linalg.solve(weighted @ jacobian + prior, weighted @ errors + pull)
        rotation, direction = rotation_matrix(step[:3]) @ rotation, unit(direction + np.r_[step[3:], 0])
    return rotation, direction, np.abs(errors) < 3
