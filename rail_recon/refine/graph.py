"""The factor graph over the keyframes, solved by Gauss-Newton with robust weights.

A keyframe has seven unknowns: a turn and a shift in its own frame, and the logarithm of the factor on its live metres.
A few more unknowns are shared by the whole ride.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np
from scipy.sparse import bsr_array, diags_array
from scipy.sparse.linalg import splu
from scipy.spatial.transform import Rotation

from rail_recon.arrays import Array
from rail_recon.geometry.poses import inverse, pose

UNKNOWNS, SCALE = 7, 6
ANCHOR_INFORMATION = 1e12
CAUCHY_SIGMAS = 2.0


@dataclass(frozen=True)
class State:
    poses: Array
    """(K, 4, 4) world from camera."""
    log_scales: Array
    shared: Array

    def stepped(self, own: Array, shared: Array) -> "State":
        """The change is made to each link of the chain, so that a long ride bends round an arc and not off it."""
        links = inverse(self.poses[:-1]) @ self.poses[1:]
        turns, shifts, scales = own[:, :3], own[:, 3:SCALE], own[:, SCALE]
        rotation, travel = links[:, :3, :3], links[:, :3, 3]
        turn = turns[1:] - np.einsum("kji,kj->ki", rotation, turns[:-1])
        shift = np.einsum("kij,kj->ki", rotation, shifts[1:]) - shifts[:-1] + np.cross(travel, turns[:-1])
        turned = Rotation.from_matrix(rotation) * Rotation.from_rotvec(turn)
        poses = chain(self.poses[0], pose(turned.as_matrix(), travel + shift))
        return State(poses, self.log_scales + scales, self.shared + shared)

    def scale_term(self, sigmas: Array) -> "Term":
        """That each keyframe's live metres are right."""
        count = len(sigmas)
        own, shared = np.zeros((count, 1, 1, UNKNOWNS)), np.zeros((count, 1, len(self.shared)))
        own[..., SCALE] = 1
        nodes = np.arange(count, dtype=np.int32)[:, None]
        return Term(nodes, self.log_scales[:, None].copy(), own, shared).weighted(1 / sigmas[:, None])


def chain(first: Array, links: Array) -> Array:
    """The poses (N + 1, 4, 4) that N links lead through."""
    return np.array(list(accumulate(links, np.matmul, initial=first)))


@dataclass(frozen=True)
class Term:
    """F factors of one kind, linearised and whitened: each has M rows, and ties T keyframes."""

    nodes: Array
    """(F, T)."""
    residuals: Array
    """(F, M)."""
    own: Array
    """(F, T, M, UNKNOWNS)."""
    shared: Array
    """(F, M, shared unknowns)."""

    def weighted(self, weights: Array) -> "Term":
        """Each row times its weight, in place. `weights` is (F, M) or (F, 1)."""
        self.residuals[:] *= weights
        self.own[:] *= weights[:, None, :, None]
        self.shared[:] *= weights[..., None]
        return self

    def robust(self) -> "Term":
        """Weighted by Cauchy's function, so that a factor that is far off lets go."""
        return self.weighted((1 + np.mean(self.residuals**2, axis=1, keepdims=True) / CAUCHY_SIGMAS**2) ** -0.5)

    def jacobian(self, keyframes: int) -> bsr_array:
        count, ties, rows, _ = self.own.shape
        layout = self.own.reshape(-1, rows, UNKNOWNS), self.nodes.ravel(), ties * np.arange(count + 1)
        return bsr_array(layout, shape=(count * rows, keyframes * UNKNOWNS), blocksize=(rows, UNKNOWNS))


class Equations:
    """The normal equations, factorised. The shared unknowns border the sparse part, which keeps it sparse."""

    def __init__(self, terms: Sequence[Term], keyframes: int, shared_information: Array) -> None:
        self._terms = terms
        self._jacobians = [term.jacobian(keyframes) for term in terms]
        self._shared = [term.shared.reshape(term.residuals.size, len(shared_information)) for term in terms]
        hessian = sum((own.T @ own for own in self._jacobians[1:]), self._jacobians[0].T @ self._jacobians[0]).tocsc()
        hessian += diags_array(ANCHOR_INFORMATION * (np.arange(keyframes * UNKNOWNS) < SCALE)).tocsc()
        self._factor = splu(hessian, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
        self._border = self._gathered(self._shared)
        self._followers = self._factor.solve(self._border)
        information = shared_information + sum(shared.T @ shared for shared in self._shared)
        self.shared_covariance: Array = np.linalg.inv(information - self._border.T @ self._followers)

    def step(self, shared_gradient: Array) -> tuple[Array, Array]:
        """The change (K, UNKNOWNS) to the keyframes and the change to the shared unknowns."""
        own, shared = self._solve([term.residuals.reshape(-1, 1) for term in self._terms], shared_gradient[:, None])
        return own.reshape(-1, UNKNOWNS), shared[:, 0]

    def leftovers(self, draws: int) -> list[tuple[Array, Array]]:
        """For each term, the residuals (F, M) that a step leaves, and those (F, M, draws) it would leave of pure noise.

        Where the first are larger than the second, that term was trusted too much.
        """
        random = np.random.default_rng(0)
        errors = [np.c_[t.residuals.ravel(), random.standard_normal((t.residuals.size, draws))] for t in self._terms]
        own, shared = self._solve(errors, np.zeros((len(self.shared_covariance), 1)))
        left = [
            (error + by_own @ own + by_shared @ shared).reshape(*term.residuals.shape, draws + 1)
            for term, error, by_own, by_shared in zip(self._terms, errors, self._jacobians, self._shared, strict=True)
        ]
        return [(rest[..., 0], rest[..., 1:]) for rest in left]

    def _gathered(self, columns: Sequence[Array]) -> Array:
        return np.sum([own.T @ values for own, values in zip(self._jacobians, columns, strict=True)], axis=0)  # type: ignore[no-any-return]

    def _solve(self, errors: Sequence[Array], shared_gradient: Array) -> tuple[Array, Array]:
        own = self._factor.solve(self._gathered(errors))
        gradient = shared_gradient + sum(by.T @ error for by, error in zip(self._shared, errors, strict=True))
        shared = -self.shared_covariance @ (gradient - self._border.T @ own)
        return -own - self._followers @ shared, shared
