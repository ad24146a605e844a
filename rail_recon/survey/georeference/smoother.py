"""Bend a warp onto the fixes: Gauss-Newton with robust weights, in time linear in the ride's length."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_solve_banded, cholesky_banded
from scipy.linalg.lapack import dtbtrs
from scipy.ndimage import median_filter
from scipy.sparse import csr_array

from rail_recon.arrays import Array
from rail_recon.survey.georeference import terms
from rail_recon.survey.georeference.terms import Term
from rail_recon.survey.georeference.warp import CLOCK, EXCESS, HEADING, POSITION, UNKNOWNS, Warp

MAX_STEPS = 30
SETTLED_M = 0.003
NOISE_RANGE_M = (0.02, 10.0)
NOISE_SPAN_S = 60.0
"""Reception changes along a line: a fix's noise is that of the fixes within this span around it."""
REJECTED_SIGMAS = 5.0
STRAINED_SIGMAS = 2.0
"""Beyond this, a step of the odometry resists no harder: it may hold a glitch."""
LOOSEST = np.array([1e3, 1e3, 1e3, 1, 1, 1, 1, 1, 5])
"""A step's limit for each unknown where nothing else holds it, summed over the knots."""
ROUGHNESS_STEPS = range(4, 9)
"""The steps at which the sizes of the odometry's errors are learnt from the fixes."""
ROUGHNESS_RANGE = (0.2, 10.0)
USUAL_WORTH = 3.0
"""How many observations the sizes assumed so far count for."""
SWAY_CLOCK_S = 0.05
DRAWS = 100


@dataclass(frozen=True)
class Smoothed:
    warp: Warp
    accepted: Array
    """(M,) which fixes were believed."""
    misses_m: Array
    """(M,) from each fix to the antenna, in plan."""
    strain: float
    """How far the run had to be bent in plan, as a multiple of its usual error in heading."""
    position_sigmas_m: Array
    """(K,) in plan, the clock's part included."""
    clock_sigma_s: float


def smooth(
    warp: Warp, times_s: Array, fixes: Array, lever_arm_m: tuple[float, float, float], fit_clock: bool
) -> Smoothed:
    """`fixes` is (M, 3) east, north and up, the last NaN where unknown."""
    has_altitude = np.isfinite(fixes[:, 2])
    fixes = np.nan_to_num(fixes)
    antenna, usual_sigmas = terms.Antenna(warp, lever_arm_m), terms.odometry_sigmas(warp)
    prior_weights = 1 / terms.prior_sigmas(warp, bool(has_altitude.any()))
    span = int(np.clip(NOISE_SPAN_S / np.median(np.diff(times_s)), 15, 601))
    roughness = np.ones(UNKNOWNS)
    for count in range(MAX_STEPS):
        misses, bends = antenna.misses(warp, times_s, fixes), terms.odometry(warp)
        fix_weights = _fix_weights(misses.residuals, has_altitude, span, least_noise_m=2.0 / 3**count)
        sigmas = usual_sigmas * roughness
        yielding = np.maximum(np.abs(bends.residuals) / sigmas / STRAINED_SIGMAS, 1) if count else 1
        bend_weights = 1 / sigmas / np.sqrt(yielding)
        weighted = (misses, fix_weights), (bends, bend_weights), (terms.priors(warp), prior_weights)
        factor, gradient = _normal_equations(weighted, warp, fit_clock)
        step = -cho_solve_banded((factor, False), gradient).reshape(-1, UNKNOWNS)
        warp = warp.stepped(step)
        if count in ROUGHNESS_STEPS:
            roughness = (roughness * _misfit(terms.odometry(warp), bend_weights, factor)).clip(*ROUGHNESS_RANGE)
        elif count == ROUGHNESS_STEPS.stop:
            if np.sqrt(np.mean(_draws(factor, 20)[:, CLOCK] ** 2)) < SWAY_CLOCK_S:
                antenna.follow_sway(warp.ride)
        elif count > ROUGHNESS_STEPS.stop and np.sqrt(np.mean(step[:, POSITION] ** 2)) < SETTLED_M:
            break

    strain = float(np.percentile(np.abs(bends.residuals / usual_sigmas)[:, HEADING], 90)) / 1.64  # Blind to a glitch.
    sigmas = np.sqrt(np.mean(_draws(factor, DRAWS) ** 2, axis=2))
    misses_m = np.hypot(*misses.residuals[:, :2].T)
    clock_sigma_s = float(np.median(sigmas[:, CLOCK])) if fit_clock else 0.0
    return Smoothed(warp, fix_weights[:, 0] > 0, misses_m, strain, np.hypot(*sigmas[:, :2].T), clock_sigma_s)


def _draws(factor: Array, count: int) -> Array:
    """Errors (K, UNKNOWNS, count) as likely as the fit's own."""
    noise = np.random.default_rng(0).standard_normal((count, factor.shape[1])).T
    return np.asarray(dtbtrs(factor, noise, overwrite_b=True)[0].reshape(-1, UNKNOWNS, count))


def _misfit(bends: Term, weights: Array, factor: Array) -> Array:
    """For each kind of odometry error, its size in this run over the size assumed (variance component estimation)."""
    draws = _draws(factor, int(np.clip(40_000 // len(weights), 8, 400)))
    wander = bends.jacobian[:, :, 0] @ draws[:-1] + bends.jacobian[:, :, 1] @ draws[1:]
    checked_by_fixes = np.sum(1 - weights**2 * np.mean(wander**2, axis=2), axis=0).clip(0)
    misfit = (np.sum((bends.residuals * weights) ** 2, axis=0) + USUAL_WORTH) / (checked_by_fixes + USUAL_WORTH)
    return np.where(np.arange(UNKNOWNS) < EXCESS, np.sqrt(misfit), 1)


def _fix_weights(residuals: Array, has_altitude: Array, span: int, least_noise_m: float) -> Array:
    """(M, 3) Tukey's weights over each fix's noise. A fix that is wrong in plan is not believed in height either."""

    def weigh(sizes: Array, sigmas_per_median: float) -> Array:
        usual = np.maximum(median_filter(sizes, min(span, len(sizes)), mode="mirror"), np.median(sizes))
        noise_m = np.maximum(sigmas_per_median * usual, least_noise_m).clip(*NOISE_RANGE_M)
        return np.asarray((1 - (sizes / noise_m / REJECTED_SIGMAS) ** 2).clip(0) / noise_m)

    weights = np.zeros_like(residuals)
    weights[:, :2] = weigh(np.hypot(*residuals[:, :2].T), 0.85)[:, None]
    if (upright := has_altitude & (weights[:, 0] > 0)).any():
        weights[upright, 2] = weigh(np.abs(residuals[upright, 2]), 1.48)
    return weights


def _normal_equations(weighted: Sequence[tuple[Term, Array]], warp: Warp, fit_clock: bool) -> tuple[Array, Array]:
    """The Cholesky factor of the Hessian in LAPACK's upper banded form, and the gradient."""
    knots, width = len(warp.frames), 2 * UNKNOWNS
    bands, gradient = np.zeros((width, knots * UNKNOWNS)), np.zeros(knots * UNKNOWNS)
    free = np.arange(UNKNOWNS) < UNKNOWNS - (not fit_clock)
    for term, weights in weighted:
        values = (term.jacobian * weights[..., None, None] * free).ravel()
        columns = np.repeat(term.first, weights.shape[1])[:, None] * UNKNOWNS + np.arange(width)
        jacobian = csr_array(
            (values, columns.ravel(), np.arange(weights.size + 1) * width), (weights.size, len(gradient))
        )
        jacobian.eliminate_zeros()
        hessian = jacobian.T @ jacobian
        for band in range(width):
            bands[-1 - band, band:] += hessian.diagonal(band)
        gradient += jacobian.T @ (term.residuals * weights).ravel()
    bands[-1] += np.tile(1 / LOOSEST**2 / knots, knots) + 1e-14 * bands[-1]
    return cholesky_banded(bands), gradient
