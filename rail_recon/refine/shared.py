"""The unknowns that the whole ride shares, and how the focal length moves what was measured."""

from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from rail_recon.arrays import Array
from rail_recon.geometry.poses import inverse, pose
from rail_recon.refine.factors import PoseFactors
from rail_recon.refine.graph import State, chain
from rail_recon.refine.ride import stretched

FOCAL, RAY_CREEP, LIVE_CREEP = range(3)
"""The shared unknowns: the focal length's logarithm, and the steady drift a metre of the rays' and the live unit."""
NUDGE = 1e-3


def refocused(state: State) -> State:
    """The same ride as read with a focal length longer by `NUDGE`."""
    links = inverse(state.poses[:-1]) @ state.poses[1:]
    travel, turns = stretched(links[:, :3, 3], Rotation.from_matrix(links[:, :3, :3]).as_rotvec(), np.exp([NUDGE]))
    return replace(state, poses=chain(state.poses[0], pose(Rotation.from_rotvec(turns).as_matrix(), travel)))


def shared_slopes(factors: PoseFactors, state: State, longer: State | None = None) -> Array:
    slopes = np.zeros((*factors.poses.shape[:2], 6, len(state.shared)))
    if longer:
        slopes[..., FOCAL] = factors.slopes_toward(state, longer) / NUDGE
    return slopes
