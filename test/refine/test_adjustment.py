from dataclasses import replace

import numpy as np
import pytest
from made_fits import made_fit, made_ride, noisy
from made_scenes import largest_miss_m

from rail_recon.geometry.poses import inverse
from rail_recon.refine.adjustment import adjust
from rail_recon.refine.factors import PoseFactors
from rail_recon.refine.graph import UNKNOWNS, State, chain
from rail_recon.refine.rays import zoomed
from rail_recon.refine.shared import FOCAL


@pytest.mark.parametrize("seed", range(3))
def test_the_derivatives_predict_a_small_step(seed):
    random = np.random.default_rng(seed)
    poses = noisy(np.tile(np.eye(4), (6, 1, 1)), [0.4] * 3 + [5] * 3, random)
    fits = [made_fit(poses, 4, [3, 0, 5], random), made_fit(poses, 2, [1], random)]
    factors, state = PoseFactors.of(fits, 3, doubt=4), State(poses, random.normal(0, 0.1, 6), np.zeros(2))
    slopes, own, shared = (
        random.normal(0, size, shape) for size, shape in ((1, (2, 3, 6, 2)), (1e-6, (6, UNKNOWNS)), (1e-6, 2))
    )
    own[0, :6] = 0

    term = factors.term(state, slopes)
    change = factors.term(state.stepped(own, shared), slopes).residuals - term.residuals
    predicted = term.jacobian(6) @ own.ravel() + (term.shared @ shared).ravel()
    assert change.ravel() == pytest.approx(predicted, abs=2e-3 * np.abs(predicted).max())


@pytest.mark.parametrize("seed", range(3))
def test_the_weights_follow_how_good_the_live_steps_are(seed):
    truth, poor, fits, _ = made_ride(200, live_noise=40, seed=seed)
    assert largest_miss_m(adjust(poor, fits, []).state.poses, truth) < largest_miss_m(poor.keyframe_poses, truth) / 8

    truth, exact, fits, _ = made_ride(200, live_noise=0, seed=seed)
    assert np.abs(adjust(exact, fits, []).state.poses[:, :3, :3] - truth[:, :3, :3]).max() < 3e-4


def test_a_wrong_fit_lets_go():
    truth, ride, fits, loops = made_ride(200)
    fits[80].poses[:, 0, 3] += 2.0
    assert largest_miss_m(adjust(ride, fits, loops).state.poses, truth) < 0.3


def test_a_full_circle_tells_the_focal_length():
    _, ride, _, loops = made_ride(300, live_noise=0.3)
    misread = ride.under(zoomed(ride.camera, 0.02, 0.05))
    random = np.random.default_rng(0)
    fits = [made_fit(misread.keyframe_poses, i, [i - 1, i - 2], random) for i in range(2, 300)]

    assert adjust(misread, fits, []).state.shared[FOCAL] == 0
    adjusted = adjust(misread, fits, loops)
    assert adjusted.state.shared[FOCAL] == pytest.approx(-0.02, abs=0.002)
    assert adjusted.focal_sigma < 0.01


def test_the_gauge_holds_the_scale_where_the_pictures_drift():
    truth, ride, _, _ = made_ride(400, lap=4)
    steps = inverse(truth[:-1]) @ truth[1:]
    units = 0.05 * np.sin(np.arange(400) / 25)
    steps[:, :3, 3] *= np.exp(units[1:, None])
    pictured, random = chain(np.eye(4), steps), np.random.default_rng(0)
    fits = [made_fit(pictured, i, [i - 1, i - 2], random) for i in range(2, 400)]
    for fit in fits:
        fit.poses[:, :3, 3] *= np.exp(-units[fit.host])

    adjusted = adjust(replace(ride, log_units=-units, scale_sigmas=np.full(400, 0.03)), fits, [])
    assert np.abs(adjusted.state.log_scales).mean() < 0.002
