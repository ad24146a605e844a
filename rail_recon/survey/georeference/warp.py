"""The smooth map from a run's world onto the ground: a similarity at every knot, blended between them."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.transform import Rotation

from rail_recon.arrays import Array
from rail_recon.geometry.poses import pose
from rail_recon.survey.georeference.ride import Ride

POSITION, TURN, SCALE, EXCESS, CLOCK = slice(0, 3), slice(3, 6), 6, 7, 8
UNKNOWNS = 9
"""At each knot, in the order above."""
HEADING = TURN.stop - 1


def rotated(rotations: Array, vectors: Array) -> Array:
    return np.asarray(np.einsum("...ij,...j->...i", rotations, vectors))


@dataclass(frozen=True)
class Warp:
    """The state at K knots: frames of the ride, some metres apart. The ground's axes are east, north and up."""

    ride: Ride
    progress_m: Array
    """(N,) for each frame, strictly rising: the measure along which knots are blended."""
    frames: Array
    positions: Array
    """(K, 3) of the camera."""
    ground_from_vehicle: Array
    """(K, 3, 3)."""
    log_scales: Array
    """(K,) from the run's unit along the track to metres."""
    excess_turns: Array
    """(K,) the share by which true turns exceed the run's, as they do under a wrong focal length."""
    offsets_s: Array
    """(K,) from the camera's clock to the log's, which drift apart on a long ride."""

    def stepped(self, step: Array) -> "Warp":
        """After a step (K, UNKNOWNS), whose turns are about the vehicle's axes."""
        return replace(
            self,
            positions=self.positions + step[:, POSITION],
            ground_from_vehicle=self.ground_from_vehicle @ Rotation.from_rotvec(step[:, TURN]).as_matrix(),
            log_scales=self.log_scales + step[:, SCALE],
            excess_turns=self.excess_turns + step[:, EXCESS],
            offsets_s=self.offsets_s + step[:, CLOCK],
        )

    def between(self, progress_m: Array) -> tuple[Array, Array]:
        """The two knots (M, 2) around each value, and their shares (M, 2)."""
        place = np.interp(progress_m, self.progress_m[self.frames], np.arange(len(self.frames)))
        first = place.astype(int).clip(max=len(self.frames) - 2)
        return np.c_[first, first + 1], np.c_[first + 1 - place, place - first]

    def reaches(self, knots: Array, points: Array) -> Array:
        """From knots (M, 2) to points of the route (M, 3): metres (M, 2, 3) in the knots' axes."""
        reaches = self.in_knot_axes(knots, points[:, None] - self.ride.positions[self.frames[knots]])
        return np.asarray(reaches * np.exp(self.log_scales[knots, None]))

    def in_knot_axes(self, knots: Array, vectors: Array) -> Array:
        return rotated(self.ride.world_from_vehicle[self.frames[knots]].swapaxes(-1, -2), vectors)

    def blend(self, knots: Array, shares: Array, reaches_m: Array) -> Array:
        ends = self.positions[knots] + rotated(self.ground_from_vehicle[knots], reaches_m)
        return np.asarray(np.sum(ends * shares[..., None], axis=1))

    def per_frame(self, at_knots: Array) -> Array:
        return np.asarray(np.interp(self.progress_m, self.progress_m[self.frames], at_knots))

    def chainage_m(self) -> Array:
        """For each frame, as the fit measures it."""
        scaled_m = np.diff(self.ride.chainage_m) * np.exp(self.per_frame(self.log_scales))[1:]
        chainage_m = np.r_[0, np.cumsum(scaled_m)]
        steps, their_steps = np.diff(self.positions, axis=0), np.diff(self.ride.positions[self.frames], axis=0)
        scales = np.exp((self.log_scales[1:] + self.log_scales[:-1]) / 2)
        ahead_m = np.sum(steps * self.ground_from_vehicle[:-1, :, 0], axis=1)
        slips_m = ahead_m - scales * np.sum(their_steps * self.ride.world_from_vehicle[self.frames[:-1], :, 0], axis=1)
        return np.asarray(chainage_m + self.per_frame(np.r_[0, np.cumsum(slips_m)]))

    def ground_from_camera(self) -> Array:
        """Poses (N, 4, 4) for all frames."""
        knots, shares = self.between(self.progress_m)
        positions = self.blend(knots, shares, self.reaches(knots, self.ride.positions))
        at_knots = self.ground_from_vehicle @ self.ride.world_from_vehicle[self.frames].swapaxes(1, 2)
        corrections = Rotation.from_matrix(np.sum(at_knots[knots] * shares[..., None, None], axis=1)).as_matrix()
        return pose(corrections @ self.ride.world_from_camera[:, :3, :3], positions)
