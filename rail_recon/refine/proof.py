"""Whether two keyframes show the same place: first by features, then by the rays."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from rail_recon.arrays import Array
from rail_recon.geometry.camera import Camera
from rail_recon.geometry.poses import inverse, pose, rotation_matrix
from rail_recon.records import Keyframe
from rail_recon.refine.factors import Fit
from rail_recon.refine.rays import RayField, smooth_nearness
from rail_recon.refine.sightings import Sightings

FEATURES = 1200
DISTINCT = 0.8
"""A feature's best partner must be this much nearer than its second best. Sleepers and lattices fail that."""
MIN_FEATURE_INLIERS = 20
FEATURE_TOLERANCE_PX = 4.0
MIN_SHARE = 0.3
"""Of the rays that a keyframe's own neighbour shows, the earlier visit must show this share, on and off the bed."""
MIN_RAYS_OFF_THE_BED = 15
BED_HALF_WIDTH, BED_HEIGHT = 1.5, 0.2
"""In camera heights. All track looks alike there."""
SEARCH = 12
"""How many keyframes from the one proposed the nearest may be."""


@dataclass(frozen=True)
class Sight:
    """A keyframe, with what a proof needs of it made when first asked for."""

    keyframe: Keyframe
    camera: Camera

    @cached_property
    def field(self) -> RayField:
        return RayField.of(self.keyframe, self.camera)

    @cached_property
    def features(self) -> tuple[Array, Array | None]:
        corners, codes = cv2.ORB.create(FEATURES, nlevels=5, fastThreshold=10).detectAndCompute(self.field.grey, None)
        return np.reshape([corner.pt for corner in corners], (-1, 2)), codes

    @cached_property
    def off_the_bed(self) -> Array:
        """For each ray."""
        track_from_camera = self.keyframe.placement.track_from_camera
        points = self.camera.rays(self.field.pixels) / self.field.planes[:, :1]
        _, left, up = (points @ track_from_camera[:3, :3].T + track_from_camera[:3, 3]).T / track_from_camera[2, 3]
        return np.asarray((np.abs(left) > BED_HALF_WIDTH) | (up > BED_HEIGHT))


def prove(host: int, proposed: int, sight: Callable[[int], Sight], poses: Array) -> Fit | None:
    """The fit's targets are the host's own neighbour, the earlier visit's nearest keyframe, and its neighbour."""
    host_from_proposed = _feature_pose(sight(host), sight(proposed))
    if host_from_proposed is None:
        return None
    around = np.arange(max(proposed - SEARCH, 0), min(proposed + SEARCH + 1, host - 1))
    seen = host_from_proposed @ inverse(poses[proposed]) @ poses[around]
    place = int(np.argmin(np.linalg.norm(seen[:, :3, 3], axis=1)))
    nearest, sightings = int(around[place]), Sightings(sight(host).field)
    if not (
        sightings.add(sight(host - 1).field, inverse(poses[host]) @ poses[host - 1])
        and sightings.add(sight(nearest).field, seen[place])
    ):
        return None
    findable, found = sightings.inliers
    off = findable & sight(host).off_the_bed
    if min(found[findable].mean(), found[off].sum() / max(off.sum(), MIN_RAYS_OFF_THE_BED / MIN_SHARE)) < MIN_SHARE:
        return None
    targets, beside = [host - 1, nearest], nearest - 1 if nearest else 1
    if sightings.add(sight(beside).field, sightings.poses[-1] @ inverse(poses[nearest]) @ poses[beside]):
        targets.append(beside)
    return Fit(host, targets, sightings.poses, sightings.system())


def _feature_pose(host: Sight, target: Sight) -> Array | None:
    (pixels, codes), (target_pixels, target_codes) = host.features, target.features
    if codes is None or target_codes is None or len(target_codes) < 2:
        return None
    pairs = cv2.BFMatcher(cv2.NORM_HAMMING).knnMatch(codes, target_codes, 2)
    kept = [(best.queryIdx, best.trainIdx) for best, second in pairs if best.distance < DISTINCT * second.distance]
    ours, theirs = np.array(kept, int).reshape(-1, 2).T
    camera = host.camera
    nearness, _ = smooth_nearness(host.keyframe, camera)
    nearness = nearness[tuple((pixels[ours, ::-1] / 2).astype(int).T)]
    ours, theirs, nearness = ours[nearness > 0], theirs[nearness > 0], nearness[nearness > 0]
    if len(ours) < MIN_FEATURE_INLIERS:
        return None
    found, turn, shift, inliers = cv2.solvePnPRansac(
        camera.rays(pixels[ours]) / nearness[:, None], target_pixels[theirs], camera.matrix, np.zeros(4),
        iterationsCount=300, reprojectionError=FEATURE_TOLERANCE_PX, flags=cv2.SOLVEPNP_SQPNP,
    )  # fmt: skip
    if not found or len(inliers) < MIN_FEATURE_INLIERS:
        return None
    return inverse(pose(rotation_matrix(turn), shift[:, 0]))
