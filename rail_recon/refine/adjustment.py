"""Weighs the live steps, the gauge, the ray field and the loops against each other, and solves the graph."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rail_recon.arrays import Array
from rail_recon.refine.factors import Fit, PoseFactors
from rail_recon.refine.focal import BEST_SIGMA
from rail_recon.refine.graph import SCALE, Equations, State, Term
from rail_recon.refine.live import GaugeScales, LiveSteps
from rail_recon.refine.ride import Ride
from rail_recon.refine.shared import FOCAL, LIVE_CREEP, RAY_CREEP, refocused, shared_slopes

OFFSETS = (1, 2, 4)
"""The keyframes that a keyframe's rays are sought in, counted back from it."""
CREEP_SIGMA = 5e-4
RAY_DOUBT = 4.0
"""Neighbouring fits see the same things and share errors, which add up in the heading: their sigmas count this often.
Forward travel is exempt, since its shared error is the creep."""
DRAWS = 4
TRUSTING_STEPS, LEARNING_STEPS, MAX_STEPS = 2, 7, 14
"""A loop is far off until the ride has been bent to it, so robust weights and learning only begin after that."""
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
    live, gauge, ray_creep = LiveSteps(ride, neighbours), GaugeScales(ride), rays.creep_slopes()
    # The rays have had their word on the focal length. A loop adds one, since its turns must come to a full circle.
    focal_is_free = bool(loops and ride.camera.focal_sigma)
    prior = np.diag(np.array([ride.camera.focal_sigma if focal_is_free else 1.0, CREEP_SIGMA, CREEP_SIGMA]) ** -2)
    state = State(ride.keyframe_poses, np.zeros(count), np.zeros(len(prior)))
    for step in range(MAX_STEPS):
        longer = refocused(state) if focal_is_free else None
        ray_slopes = shared_slopes(rays, state, longer)
        ray_slopes[..., RAY_CREEP] = ray_creep
        steps = live.term(state, longer)
        others = [state.scale_term(gauge.sigmas), rays.term(state, ray_slopes)]
        others.append(closures.term(state, shared_slopes(closures, state)))
        if step >= TRUSTING_STEPS:
            steps, others = steps.weighted(_huber(steps)), [term.robust() for term in others]
        equations = Equations([steps, *others], count, prior)
        own, shared = equations.step(prior @ state.shared)
        state, covariance = state.stepped(own, shared), equations.shared_covariance
        if step < LEARNING_STEPS:
            live.learn(*equations.leftovers(DRAWS)[0])
            gauge.learn(state.log_scales)
        elif np.sqrt(np.mean(own[:, SCALE] ** 2)) < SETTLED:
            break
        del equations, steps, others  # On a long ride, two sets at once would double the memory.
    creep_sigma = math.hypot(state.shared[LIVE_CREEP], covariance[LIVE_CREEP, LIVE_CREEP] ** 0.5)
    focal_sigma = min(math.hypot(covariance[FOCAL, FOCAL] ** 0.5, BEST_SIGMA), ride.camera.focal_sigma)
    return Adjusted(state, focal_sigma, live.sigmas[:, SCALE], creep_sigma)


def _huber(term: Term) -> Array:
    """The chain must hold even where it is wrong, so a live step yields but never lets go."""
    return np.asarray(np.maximum(np.abs(term.residuals) / 3, 1) ** -0.5)
