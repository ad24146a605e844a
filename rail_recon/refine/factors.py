"""What one keyframe, the host, says of where some others stand: the form of ray fits, loops and live steps alike."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from rail_recon.arrays import Array
from rail_recon.geometry.poses import inverse
from rail_recon.refine.graph import SCALE, UNKNOWNS, State, Term


@dataclass(frozen=True)
class Fit:
    """One host's finding. Keyframes are counted from 0, in the ride's order."""

    host: int
    targets: list[int]
    poses: Array
    """(T, 4, 4) host from target, in the unit of the host's depth."""
    system: Array
    """As `Sightings.system`."""


@dataclass(frozen=True)
class PoseFactors:
    nodes: Array
    """(F, 1 + T): the host, then its targets."""
    poses: Array
    """(F, T, 4, 4)."""
    roots: Array
    """(F, 6 T, 6 T): what whitens the errors of those poses."""

    @classmethod
    def of(cls, fits: Sequence[Fit], targets: int, doubt: float) -> "PoseFactors":
        """`doubt` widens all sigmas but forward travel's. A fit with fewer targets is filled up, at no weight."""
        nodes, poses = np.empty((len(fits), 1 + targets), np.int32), np.tile(np.eye(4), (len(fits), targets, 1, 1))
        roots = np.zeros((len(fits), 6 * targets, 6 * targets))
        for row, fit in enumerate(fits):
            count = len(fit.targets)
            nodes[row], poses[row, :count] = [fit.host, *fit.targets, *[fit.host] * (targets - count)], fit.poses
            # With the forward travels last, the root's last rows speak of them alone.
            order = np.argsort(np.arange(6 * count) % 6 == 5, kind="stable")
            root = np.linalg.cholesky(fit.system[np.ix_(order, order)] + 1e-3 * np.eye(6 * count)).T
            root[: 5 * count] /= doubt
            roots[row][: 6 * count, order] = root
        return cls(nodes, poses, roots)

    @classmethod
    def along(cls, links: Array) -> "PoseFactors":
        """From each keyframe to the next, with a sigma of a radian and a metre."""
        first = np.arange(len(links), dtype=np.int32)
        return cls(np.c_[first, first + 1], links[:, None], np.tile(np.eye(6), (len(links), 1, 1)))

    def term(self, state: State, slopes: Array) -> Term:
        """`slopes` (F, T, 6, shared) is how each shared unknown would have moved the poses measured."""
        count, targets = self.poses.shape[:2]
        errors, rotation, travel, shrunk = self._errors(state)
        reach = _applied(shrunk, travel)
        by_host, by_target = np.zeros((2, count, targets, 6, UNKNOWNS))
        by_host[..., :3, :3] = -np.swapaxes(rotation, -1, -2)
        by_host[..., 3:, :3] = np.cross(shrunk, travel[..., None, :])
        by_host[..., 3:, 3:SCALE], by_host[..., 3:, SCALE] = -shrunk, -reach
        by_target[..., :3, :3], by_target[..., 3:, 3:SCALE] = np.eye(3), shrunk @ rotation
        rows = 6 * targets
        own = np.empty((count, 1 + targets, rows, UNKNOWNS))
        own[:, 0] = self.roots @ by_host.reshape(count, rows, UNKNOWNS)
        own[:, 1:] = np.swapaxes(self.roots.reshape(count, rows, targets, 6), 1, 2) @ by_target
        residuals = _applied(self.roots, (errors - slopes @ state.shared).reshape(count, rows))
        return Term(self.nodes, residuals, own, -self.roots @ slopes.reshape(count, rows, len(state.shared)))

    def slopes_toward(self, state: State, other: State) -> Array:
        """(F, T, 6) how the poses measured would differ, had the ride been `other` rather than `state`."""
        return self._errors(other)[0] - self._errors(state)[0]

    def creep_slopes(self) -> Array:
        """(F, T, 6): a measurement whose unit grows steadily, by the metre, is off by the square of the distance."""
        travel = _applied(np.swapaxes(self.poses[..., :3, :3], -1, -2), self.poses[..., :3, 3])
        return np.concatenate([0 * travel, travel * np.linalg.norm(travel, axis=-1, keepdims=True) / 2], axis=-1)

    def _errors(self, state: State) -> tuple[Array, Array, Array, Array]:
        """The errors (F, T, 6); the state's relative rotations and travels; and what takes a travel into an error."""
        relative = inverse(state.poses[self.nodes[:, :1]]) @ state.poses[self.nodes[:, 1:]]
        rotation, travel = relative[..., :3, :3], relative[..., :3, 3]
        back = np.swapaxes(self.poses[..., :3, :3], -1, -2)
        shrunk = back * np.exp(-state.log_scales[self.nodes[:, 0]])[:, None, None, None]
        shifts = _applied(shrunk, travel) - _applied(back, self.poses[..., :3, 3])
        return np.concatenate([_turns(back @ rotation), shifts], axis=-1), rotation, travel, shrunk


def _applied(matrices: Array, vectors: Array) -> Array:
    return np.asarray((matrices @ vectors[..., None])[..., 0])


def _turns(rotations: Array) -> Array:
    flat = rotations.reshape(-1, 3, 3)
    return (Rotation.from_matrix(flat).as_rotvec() if len(flat) else flat[:, 0]).reshape(rotations.shape[:-1])
