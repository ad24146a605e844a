from dataclasses import replace

import numpy as np
import pytest
from made_rides import UTC_S, drifted, logged, metres_apart, true_ride
from pyproj import Transformer

from rail_recon.config import GeoreferenceSettings
from rail_recon.errors import RailReconError
from rail_recon.geometry.poses import pose, rotation_matrix
from rail_recon.records import Tracking
from rail_recon.survey.georeference.fit import fit_ride
from rail_recon.survey.georeference.ride import Ride

LINE = true_ride(120)
STRAIGHT = true_ride(60, speed=lambda t: 22, curvature=lambda s: 0)


def fitted(placements, fixes, **settings):
    return fit_ride(Ride.of(placements), fixes, GeoreferenceSettings(**settings))


def errors_m(fit, truth):
    east, north = fit.smoothed.warp.ground_from_camera()[:, :2, 3].T
    degrees = Transformer.from_crs(fit.ground, 4326, always_xy=True).transform(east, north)
    return metres_apart(*degrees, truth.cameras[:, :3, 3])


def tilt_deg(fit, truth):
    ups = fit.smoothed.warp.ground_from_camera()[:, 2, :3]
    return np.degrees(np.linalg.norm(ups - truth.cameras[:, 2, :3], axis=1)).max()


@pytest.mark.parametrize("seed", range(4))
def test_a_drifting_run_meets_a_shifted_log_with_bad_fixes(seed):
    truth = true_ride(240, seed=seed)
    fit = fitted(drifted(truth, seed=seed), logged(truth, seed=seed, offset_s=1.7, thrown=0.05))
    assert fit.clock == "estimated"
    assert fit.clock_offset_s == pytest.approx(1.7, abs=3 * fit.smoothed.clock_sigma_s)
    assert np.mean(~fit.smoothed.accepted) == pytest.approx(0.05, abs=0.015)
    assert errors_m(fit, truth).max() < 0.6
    assert tilt_deg(fit, truth) < 0.5


def test_a_tunnel_is_bridged_and_its_uncertainty_stated():
    fit = fitted(drifted(LINE), logged(LINE, gap_s=(50, 65), thrown=0.05), clock_offset_s=0)
    assert errors_m(fit, LINE).max() < 0.5
    assert fit.longest_bridge_m == pytest.approx(np.ptp(LINE.chainage_m[500:651]), rel=0.05)
    sigmas_m = fit.smoothed.warp.per_frame(fit.smoothed.position_sigmas_m)
    assert sigmas_m[575] > 5 * sigmas_m[200]


def test_a_run_of_fixes_that_agree_on_a_wrong_place_is_rejected():
    fixes = logged(LINE)
    reflected = (fixes.times_s > 50) & (fixes.times_s < 62)
    fit = fitted(drifted(LINE), replace(fixes, latitude_deg=fixes.latitude_deg + reflected * 2e-4), clock_offset_s=0)
    assert not fit.smoothed.accepted[reflected].any()
    assert errors_m(fit, LINE).max() < 0.5


def test_a_phone_log_is_averaged():
    fit = fitted(drifted(LINE), logged(LINE, every=10, noise_m=2, thrown=0.05, offset_s=-40))
    assert np.sqrt(np.mean(errors_m(fit, LINE) ** 2)) < 1.2


@pytest.mark.parametrize(("flaw", "scale"), [({"along": 1.3}, 1 / 1.3), ({"unit": 0.02}, 50)])
def test_the_fixes_settle_a_wrong_or_missing_scale(flaw, scale):
    fit = fitted(drifted(LINE, **flaw), logged(LINE, offset_s=1.7))
    assert np.exp(np.median(fit.smoothed.warp.log_scales)) == pytest.approx(scale, rel=0.03)
    assert errors_m(fit, LINE).max() < 1.5


def test_a_focal_length_that_is_learnt_on_the_way():
    placements, later = drifted(LINE, along=1.25), drifted(LINE)
    onto = placements[600].world_from_camera @ np.linalg.inv(later[600].world_from_camera)
    camera = replace(later[0].camera, fx=later[0].camera.fx / 1.25)
    ahead_m = placements[600].chainage_m - later[600].chainage_m
    placements[601:] = [
        replace(at, camera=camera, world_from_camera=onto @ at.world_from_camera, chainage_m=at.chainage_m + ahead_m)
        for at in later[601:]
    ]
    assert errors_m(fitted(placements, logged(LINE, offset_s=1.7)), LINE).max() < 2


def test_a_stretch_of_blind_coasting_is_pulled_back():
    placements = drifted(LINE)
    forward = placements[600].world_from_track[:3, 0]
    for index in range(600, len(placements)):
        at, lost_m = placements[index], 0.5 * min(index - 600, 40)
        moved = at.world_from_camera.copy()
        moved[:3, 3] -= forward * lost_m
        tracking = Tracking.COASTING if index <= 640 else at.tracking
        placements[index] = replace(at, world_from_camera=moved, chainage_m=at.chainage_m - lost_m, tracking=tracking)
    assert errors_m(fitted(placements, logged(LINE, offset_s=1.7)), LINE).max() < 1.5


def test_one_false_turn_is_undone():
    placements = drifted(LINE)
    at = placements[600].world_from_track
    jolt = at @ pose(rotation_matrix((0, 0, 0.05)), np.zeros(3)) @ np.linalg.inv(at)
    placements[600:] = [replace(each, world_from_camera=jolt @ each.world_from_camera) for each in placements[600:]]
    assert errors_m(fitted(placements, logged(LINE), clock_offset_s=0), LINE).max() < 1


def test_the_lever_arm_is_taken_off():
    fixes = logged(LINE, lever_arm_m=(-8, 0.5, 1.5))
    assert errors_m(fitted(drifted(LINE), fixes, clock_offset_s=0, lever_arm_m=(-8, 0.5, 1.5)), LINE).max() < 0.1


def test_a_stop_and_a_reversal():
    truth = true_ride(90, speed=lambda t: np.interp(t, (0, 20, 30, 40, 55, 70), (8, 0, 0, -3, 0, 7)))
    assert errors_m(fitted(drifted(truth), logged(truth, offset_s=1.7, thrown=0.05)), truth).max() < 0.2


@pytest.mark.parametrize("altitude", [True, False])
def test_straight_track_stands_upright(altitude):
    fixes = logged(STRAIGHT)
    fit = fitted(drifted(STRAIGHT), replace(fixes, altitude_m=fixes.altitude_m * altitude), clock_offset_s=0)
    assert fit.has_altitude == altitude
    assert tilt_deg(fit, STRAIGHT) < (0.2 if altitude else 0.5)


def test_a_video_from_zero_is_found_in_a_long_utc_log():
    day = true_ride(1800, seed=1)
    truth = day.part(1000, 1150)
    fit = fitted(drifted(truth), logged(day, offset_s=UTC_S, every=2, thrown=0.05))
    assert fit.clock_offset_s == pytest.approx(UTC_S + 1000, abs=0.05)


def test_clocks_that_drift_apart_are_followed():
    truth = true_ride(1200, seed=2, fps=5)
    fixes = logged(truth)
    fit = fitted(drifted(truth), replace(fixes, times_s=fixes.times_s * (1 + 2e-4)))
    assert np.sqrt(np.mean(errors_m(fit, truth) ** 2)) < 0.8  # One offset for all would leave 1.4 m.


@pytest.mark.parametrize("curvature", [0, 1 / 900])
def test_even_motion_is_refused_with_the_remedy(curvature):
    truth = true_ride(60, speed=lambda t: 22, curvature=lambda s: curvature)
    with pytest.raises(RailReconError, match=r"too even.*--clock-offset"):
        fitted(drifted(truth), logged(truth, offset_s=1.7))


@pytest.mark.parametrize("seed", range(3))
def test_even_motion_on_two_dated_clocks_takes_them_as_one_and_says_so(seed, caplog):
    fit = fitted(drifted(STRAIGHT, seed=seed, start_s=UTC_S), logged(STRAIGHT, seed=seed, offset_s=UTC_S))
    assert (fit.clock, fit.clock_offset_s) == ("shared", 0)
    assert "taking them as one" in caplog.text


def test_even_motion_on_clocks_that_span_the_same_time_states_a_wide_uncertainty():
    fit = fitted(drifted(STRAIGHT), logged(STRAIGHT))
    assert fit.clock == "shared"
    assert fit.smoothed.position_sigmas_m.min() > 50
    with pytest.raises(RailReconError, match="too even"):
        fitted(drifted(STRAIGHT.part(10, 30)), logged(STRAIGHT))


def test_another_day_s_log_of_the_same_line_is_refused():
    today, other = (
        true_ride(
            150, speed=lambda t, lag=lag: 20 + 8 * np.sin((t + lag) / 12), curvature=lambda s: np.sin(s / 200) / 500
        )
        for lag in (0, 9)
    )
    with pytest.raises(RailReconError, match="check that the log is of this ride"):
        fitted(drifted(today), logged(other, offset_s=UTC_S))


def test_a_log_with_the_same_ride_twice_names_both_offsets():
    once, again = logged(LINE, offset_s=100), logged(LINE, offset_s=500, seed=1)
    both = type(once)(
        *(np.r_[first, second] for first, second in zip(vars(once).values(), vars(again).values(), strict=True))
    )
    with pytest.raises(RailReconError, match=r"about equally at clock offsets of (99|100)\.\d and (499|500)\.\d s"):
        fitted(drifted(LINE), both)


@pytest.mark.parametrize("seed", range(5, 10))
@pytest.mark.parametrize("settings", [{}, {"clock_offset_s": 0}])
def test_another_ride_s_log_is_refused(seed, settings):
    with pytest.raises(RailReconError, match="check that the log is of this ride"):
        fitted(drifted(LINE), logged(true_ride(200, seed=seed)), **settings)


def test_an_offset_that_misses_the_log_shows_both_ranges():
    with pytest.raises(RailReconError, match=r"from 0\.00 to 119\.90 s .*2023-11-14 22:13:20"):
        fitted(drifted(LINE), logged(LINE, offset_s=UTC_S), clock_offset_s=0)


def test_a_vehicle_that_stands_is_refused():
    truth = true_ride(20, speed=lambda t: 0)
    with pytest.raises(RailReconError, match="never moves"):
        fitted(drifted(truth), logged(truth))
