"""The live estimate as factors of the graph, with weights that are learnt from the ride."""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import uniform_filter1d

from rail_recon.arrays import Array
from rail_recon.records import ScaleSource
from rail_recon.refine.factors import Fit, PoseFactors
from rail_recon.refine.graph import SCALE, UNKNOWNS, State, Term
from rail_recon.refine.ride import Ride
from rail_recon.refine.shared import LIVE_CREEP, shared_slopes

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


class LiveSteps:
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
        steps = self._steps.term(state, shared_slopes(self._steps, state, longer))
        drift = np.diff(state.log_scales) + self._unit_changes - state.shared[LIVE_CREEP] * self._lengths_m
        own, shared = (
            np.pad(steps.own, ((0, 0), (0, 0), (0, 1), (0, 0))),
            np.pad(steps.shared, ((0, 0), (0, 1), (0, 0))),
        )
        own[:, :, SCALE, SCALE], shared[:, SCALE, LIVE_CREEP] = (-1, 1), -self._lengths_m
        return Term(steps.nodes, np.c_[steps.residuals, drift], own, shared).weighted(1 / self.sigmas)

    def learn(self, left: Array, left_of_noise: Array) -> None:
        """Variance component estimation along the ride: scale each sigma until it leaves what noise would leave."""
        seen, due = _smoothed(np.abs(left)), _smoothed(np.abs(left_of_noise).mean(axis=2))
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
    return np.asarray(np.exp(_smoothed(np.transpose(sigmas))))


class GaugeScales:
    """That each keyframe's live metres are right, as far as the gauge measured them there."""

    def __init__(self, ride: Ride) -> None:
        if ride.metric.any():
            self._measured = ride.has_source(ScaleSource.RAILS, ScaleSource.CAMERA_HEIGHT)[ride.nodes]
            sigmas = np.where(ride.metric, np.maximum(ride.scale_sigmas, 1e-3), 1.0)[ride.nodes]
            self._stated = sigmas * np.where(self._measured, 1, CARRIED_DOUBT)
        else:
            self._measured, self._stated = np.ones(len(ride.nodes), bool), np.full(len(ride.nodes), UNSCALED_SIGMA)
        self.sigmas = self._stated

    def learn(self, departures: Array) -> None:
        """The gauge scatters but does not drift. So where the scale stays further off it than it scatters, the pictures
        have drifted, as they do through a poorly calibrated lens, and the gauge must count for more.
        """
        measured = self._measured.astype(float)
        lasting = _smoothed(measured * departures) / (_smoothed(measured) + 1e-6)
        scatter, drift = (_smoothed(measured * np.abs(part), 4) + 1e-6 for part in (departures - lasting, lasting))
        self.sigmas = np.minimum(self.sigmas * np.where(measured, scatter / drift, 1).clip(0.5, 2), self._stated)


def _smoothed(values: Array, spans: int = 1) -> Array:
    return np.asarray(uniform_filter1d(values, spans * NOISE_SPAN, axis=0))
