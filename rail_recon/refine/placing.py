"""From the adjusted keyframes to a placement for every frame."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from rail_recon.arrays import Array
from rail_recon.gauge.odometry import MetricOdometry
from rail_recon.geometry.poses import inverse, pose, track_axes
from rail_recon.records import Keyframe, Mounting, Placement, ScaleSource
from rail_recon.refine.adjustment import Adjusted
from rail_recon.refine.graph import State
from rail_recon.refine.rays import stretch
from rail_recon.refine.ride import Ride

BLIND_WEIGHT = 1e3
"""A coasted metre takes this many times a tracked one's share of a correction."""
MAX_CARRIED_SIGMA = 0.03
"""An unscaled frame becomes metric if the graph brings it a scale this good."""


def frame_poses(ride: Ride, state: State) -> tuple[Array, Array]:
    """Each frame's pose in the first one's, and the logarithm of the factor on its live metres.

    The frames keep the backbone's steps. What those miss the next keyframe by is shared out by distance, so that a
    standing train stays still.
    """
    nodes = ride.nodes
    lengths_m = np.linalg.norm(ride.travel_m, axis=1)
    progress = np.cumsum(lengths_m * np.where(ride.blind, BLIND_WEIGHT, 1) + 1e-9)
    place = np.interp(progress, progress[nodes], np.arange(len(nodes)))
    before = np.minimum(place.astype(int), len(nodes) - 2)
    share = (place - before)[:, None]

    log_units = np.interp(place, np.arange(len(nodes)), state.log_scales + ride.log_units[nodes])
    log_scales = log_units - ride.log_units
    log_scales[: nodes[0]], log_scales[nodes[-1] :] = state.log_scales[0], state.log_scales[-1]
    chained = ride.poses(log_scales)
    corrections = state.poses @ inverse(chained[nodes])
    start, end = corrections[before] @ chained, corrections[before + 1] @ chained
    turn = Rotation.from_matrix(np.swapaxes(start[:, :3, :3], 1, 2) @ end[:, :3, :3]).as_rotvec()
    rotations = start[:, :3, :3] @ Rotation.from_rotvec(share * turn).as_matrix()
    poses = pose(rotations, (1 - share) * start[:, :3, 3] + share * end[:, :3, 3])
    return inverse(poses[0]) @ poses, log_scales


def carried_sigmas(ride: Ride, adjusted: Adjusted) -> Array:
    """For each frame, how well the scale is known that comes back to it from the next keyframe in metres."""
    nodes, sigmas = ride.nodes, np.full(len(ride.indices), np.inf)
    metric = np.flatnonzero(ride.metric[nodes])
    rows = np.arange(nodes[metric[-1]] if len(metric) else 0)
    after = np.searchsorted(nodes, rows)
    source, before = metric[np.searchsorted(metric, after)], (np.searchsorted(nodes, rows, "right") - 1).clip(0)
    chance, paths_m = np.r_[0, np.cumsum(adjusted.unit_sigmas**2)], ride.keyframe_paths_m
    creep = adjusted.creep_sigma * (paths_m[source] - paths_m[before])
    sigmas[rows] = np.sqrt(ride.scale_sigmas[nodes[source]] ** 2 + chance[source] - chance[before] + creep**2)
    # No step of the graph lies before the first keyframe, so nothing is carried over a gap there.
    sigmas[: max(np.flatnonzero(ride.blind[: nodes[0] + 1]), default=0)] = np.inf
    return sigmas


def refined_placements(
    live: Iterable[Placement], ride: Ride, adjusted: Adjusted, mounting: Mounting | None
) -> Iterator[Placement]:
    """`mounting` is the first one measured: earlier frames that now get a scale take their height from it."""
    poses, log_scales = frame_poses(ride, adjusted.state)
    odometry = None
    for placement, in_first, log_scale, sigma in zip(
        live, poses, log_scales, carried_sigmas(ride, adjusted), strict=True
    ):
        factor = stretch(ride.camera, placement.camera)
        track_from_camera = _refocused(placement.track_from_camera, factor)
        own = placement.mounting
        own = own and replace(own, track_from_camera=_refocused(own.track_from_camera, factor))
        if not placement.metric and mounting and sigma < MAX_CARRIED_SIGMA:
            own = replace(
                mounting, track_from_camera=pose(track_from_camera[:3, :3], mounting.track_from_camera[:3, 3])
            )
            track_from_camera = own.track_from_camera
            placement = replace(placement, scale_source=ScaleSource.COASTING, scale_sigma=float(sigma))
        odometry = odometry or MetricOdometry(track_from_camera, in_first)
        odometry.advance(in_first, 1.0, 1.0, track_from_camera[0, :3])
        yield replace(
            placement,
            camera=ride.camera.resized(placement.camera.width, placement.camera.height),
            world_from_camera=odometry.world_from_camera,
            track_from_camera=track_from_camera,
            mounting=own,
            chainage_m=odometry.chainage_m,
            speed_mps=odometry.speed_mps(placement.time_s),
            metres_per_unit=placement.metres_per_unit * factor * math.exp(log_scale),
        )


def refined_keyframe(live: Keyframe, placement: Placement) -> Keyframe:
    depth_m = live.depth_m * np.float32(placement.metres_per_unit / live.placement.metres_per_unit)
    return replace(live, placement=replace(placement, rails=live.placement.rails), depth_m=depth_m)


def _refocused(track_from_camera: Array, factor: float) -> Array:
    """The vanishing point and the horizon stay where they are in the picture."""
    forward, _, up = track_from_camera[:3, :3]
    return pose(track_axes(forward * (1, 1, factor), up / (1, 1, factor)), track_from_camera[:3, 3])
