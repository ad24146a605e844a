"""Weighs the live steps, the gauge, the ray field and the loops against each other, and solves the graph."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.spatial.transform import Rotation

from rail_recon.arrays import Array
from rail_recon.geometry.poses import inverse, pose
from rail_recon.records import ScaleSource
from rail_recon.refine.factors import Fit, PoseFactors
from rail_recon.refine.focal import BEST_SIGMA
from rail_recon.refine.graph import SCALE, UNKNOWNS, Equations, State, Term, chain
from rail_recon.refine.ride import Ride, stretched

OFFSETS = (1, 2, 4)
"""The keyframes that a keyframe's rays are sought in, counted back from it."""
FOCAL, RAY_CREEP, LIVE_CREEP = range(3)
"""The shared unknowns: the focal length's logarithm, and the steady drift a metre of the rays' and the live unit."""
CREEP_SIGMA = 5e-4
RAY_DOUBT = 4.0
"""Neighbouring fits see the same things and share errors, which add up in the heading: their sigmas count this often.
Forward travel is exempt, since its shared error is the creep."""
LEAST_LIVE_SIGMAS = np.array([0.5, 0.5, 0.5, 0.5, 0.5, 2.0, 2.0])
"""In a ray fit's sigmas. The backbone saw every frame, which helps its heading; but it fixed each pose from one side
only, which leaves its forward travel about twice as noisy. A backbone that is worse than this shows it."""
UNCHECKED_SIGMAS = np.array([1e-3, 1e-3, 1e-3, 0.02, 0.02, 0.02, 0.005])
"""Of a live step where no rays were matched at all."""
BLIND_TURN_SIGMA, BLIND_SHARE, BLIND_UNIT_SIGMA = 0.03, 0.2, 0.2
CARRIED_DOUBT = 10.0
"""A scale that the gauge only carried over is no new measurement: its sigma counts this many times."""
UNSCALED_SIGMA = 0.02
"""In a ride with no metres at all, the ground still holds the unit steady."""
NOISE_SPAN = 31
"""Keyframes over which the size of the live errors is taken to be the same."""
DRAWS = 4
TRUSTING_STEPS, LEARNING_STEPS, MAX_STEPS = 2, 7, 14
"""A loop is far off until the ride has been bent to it, so robust weights and learning only begin after that."""
NUDGE = 1e-3
SETTLED = 1e-4


@dataclass(frozen=True)
class Adjusted:
    state: State
    focal_sigma: float
    unit_sigmas: Array
    """(K - 1,) how well the scale carries from each keyframe to the next, by chance."""
    creep_sigma: float
    """And how far it may drift steadily, a metre."""


def adjust(ride: Ride, neighbours: Sequence[Fit], loops: Sequence[Fit]) -> Adjusted:
    count = len(ride.nodes)
    rays, closures = (PoseFactors.of(fits, len(OFFSETS), RAY_DOUBT) for fits in (neighbours, loops))
    live, gauge_sigmas, ray_creep = _LiveSteps(ride, neighbours), _gauge_sigmas(ride), rays.creep_slopes()
    # The rays have had their word on the focal length. A loop adds one, since its turns must come to a full circle.
    focal_is_free = bool(loops and ride.camera.focal_sigma)
    prior = np.diag(np.array([ride.camera.focal_sigma if focal_is_free else 1.0, CREEP_SIGMA, CREEP_SIGMA]) ** -2)
    state = State(ride.keyframe_poses, np.zeros(count), np.zeros(len(prior)))
    for step in range(MAX_STEPS):
        longer = _refocused(state) if focal_is_free else None
        ray_slopes = _slopes(rays, state, longer)
        ray_slopes[..., RAY_CREEP] = ray_creep
        steps, others = (
            live.term(state, longer),
            [
                state.scale_term(gauge_sigmas),
                rays.term(state, ray_slopes),
                closures.term(state, _slopes(closures, state)),
            ],
        )
        if step >= TRUSTING_STEPS:
            steps, others = steps.weighted(_huber(steps)), [term.robust() for term in others]
        equations = Equations([steps, *others], count, prior)
        own, shared = equations.step(prior @ state.shared)
        state, covariance = state.stepped(own, shared), equations.shared_covariance
        if step < LEARNING_STEPS:
            live.learn(*equations.leftovers(DRAWS)[0])
        elif np.sqrt(np.mean(own[:, SCALE] ** 2)) < SETTLED:
            break
        del equations, steps, others  # On a long ride, two sets at once would double the memory.
    creep_sigma = math.hypot(state.shared[LIVE_CREEP], covariance[LIVE_CREEP, LIVE_CREEP] ** 0.5)
    focal_sigma = min(math.hypot(covariance[FOCAL, FOCAL] ** 0.5, BEST_SIGMA), ride.camera.focal_sigma)
    return Adjusted(state, focal_sigma, live.sigmas[:, SCALE], creep_sigma)


class _LiveSteps:
    """Seven rows from each keyframe to the next: the backbone's step, and that its unit stays the same."""

    def __init__(self, ride: Ride, neighbours: Sequence[Fit]) -> None:
        self._steps = PoseFactors.along(ride.links)
        self._unit_changes = np.diff(ride.log_units[ride.nodes])
        self._lengths_m = np.diff(ride.keyframe_paths_m)
        self._least = self._learnt = _ray_sigmas(neighbours, len(ride.links)) * LEAST_LIVE_SIGMAS

        blind = ride.between_keyframes(ride.blind) > 0
        zoomed = ride.between_keyframes(np.abs(np.diff(ride.log_zooms, prepend=0)))
        self._known = np.zeros((len(ride.links), UNKNOWNS))
        self._known[:, :3] = BLIND_TURN_SIGMA * blind[:, None]
        self._known[:, 3:SCALE] = (BLIND_SHARE * blind * self._lengths_m)[:, None]
        self._known[:, SCALE] = BLIND_UNIT_SIGMA * blind + zoomed

    @property
    def sigmas(self) -> Array:
        return np.asarray(np.hypot(self._learnt, self._known))

    def term(self, state: State, longer: State | None) -> Term:
        steps = self._steps.term(state, _slopes(self._steps, state, longer))
        drift = np.diff(state.log_scales) + self._unit_changes - state.shared[LIVE_CREEP] * self._lengths_m
        own, shared = (
            np.pad(steps.own, ((0, 0), (0, 0), (0, 1), (0, 0))),
            np.pad(steps.shared, ((0, 0), (0, 1), (0, 0))),
        )
        own[:, :, SCALE, SCALE], shared[:, SCALE, LIVE_CREEP] = (-1, 1), -self._lengths_m
        return Term(steps.nodes, np.c_[steps.residuals, drift], own, shared).weighted(1 / self.sigmas)

    def learn(self, left: Array, left_of_noise: Array) -> None:
        """Variance component estimation along the ride: scale each sigma until it leaves what noise would leave."""
        seen, due = (
            uniform_filter1d(sizes, NOISE_SPAN, axis=0) for sizes in (np.abs(left), np.abs(left_of_noise).mean(axis=2))
        )
        self._learnt = np.maximum(self._learnt * (seen + 1e-3) / (due + 1e-3), self._least)


def _ray_sigmas(neighbours: Sequence[Fit], steps: int) -> Array:
    """(steps, 7) how well the rays around there fix one step, and its length against the step before."""
    rows = {}
    for fit in neighbours:
        if fit.targets[:2] == [fit.host - 1, fit.host - 2]:
            size = 6 * len(fit.targets)
            covariance = np.linalg.inv(fit.system[:size, :size] + 1e-3 * np.eye(size))
            travel = np.einsum("tji,tj->ti", fit.poses[:2, :3, :3], fit.poses[:2, :3, 3])
            near, far = travel / (np.sum(travel**2, axis=1, keepdims=True) + 1e-6)
            ratio = np.r_[0, 0, 0, near, 0, 0, 0, -far]
            unit_sigma = np.sqrt(ratio @ covariance[:12, :12] @ ratio)
            rows[fit.host - 1] = [*np.sqrt(np.diag(covariance)[:5]), unit_sigma * np.linalg.norm(travel[0]), unit_sigma]
    if not rows:
        return np.tile(UNCHECKED_SIGMAS, (steps, 1))
    sigmas = [np.interp(np.arange(steps), list(rows), column) for column in np.log(list(rows.values())).T]
    return np.asarray(np.exp(uniform_filter1d(np.transpose(sigmas), NOISE_SPAN, axis=0)))


def _gauge_sigmas(ride: Ride) -> Array:
    if not ride.metric.any():
        return np.full(len(ride.nodes), UNSCALED_SIGMA)
    measured = ride.has_source(ScaleSource.RAILS, ScaleSource.CAMERA_HEIGHT)
    sigmas = np.where(ride.metric, ride.scale_sigmas, 1.0) * np.where(measured, 1, CARRIED_DOUBT)
    return np.asarray(np.maximum(sigmas[ride.nodes], 1e-3))


def _refocused(state: State) -> State:
    """The same ride as read with a focal length longer by `NUDGE`."""
    links = inverse(state.poses[:-1]) @ state.poses[1:]
    travel, turns = stretched(links[:, :3, 3], Rotation.from_matrix(links[:, :3, :3]).as_rotvec(), np.exp([NUDGE]))
    return replace(state, poses=chain(state.poses[0], pose(Rotation.from_rotvec(turns).as_matrix(), travel)))


def _slopes(factors: PoseFactors, state: State, longer: State | None = None) -> Array:
    slopes = np.zeros((*factors.poses.shape[:2], 6, len(state.shared)))
    if longer:
        slopes[..., FOCAL] = factors.slopes_toward(state, longer) / NUDGE
    return slopes


def _huber(term: Term) -> Array:
    """The chain must hold even where it is wrong, so a live step yields but never lets go."""
    return np.asarray(np.maximum(np.abs(term.residuals) / 3, 1) ** -0.5)
