from dataclasses import replace

import numpy as np
import pytest
from evo.core import metrics
from evo.core.trajectory import PoseTrajectory3D
from made_rides import TRACK_FROM_CAMERA, UTC_S, drifted, logged, true_ride
from scipy.spatial.transform import Rotation

from rail_recon.config import ContextSettings
from rail_recon.errors import RailReconError
from rail_recon.evaluation import ContextUse, Reference, evaluate_trajectory
from rail_recon.geometry.poses import Trajectory, inverse
from rail_recon.geometry.similarity import Similarity
from rail_recon.records import Decision

TRUTH = true_ride(60)


def estimate_of(truth, **flaws):
    return Trajectory(truth.times_s, np.array([placement.world_from_camera for placement in drifted(truth, **flaws)]))


def in_evo(trajectory):
    return PoseTrajectory3D(poses_se3=list(trajectory.world_from_camera), timestamps=trajectory.times_s)


def evo_rmse(metric, reference, estimate):
    metric.process_data((reference, estimate))
    return metric.get_statistic(metrics.StatisticsType.rmse)


@pytest.mark.parametrize("seed", range(4))
def test_both_ates_and_the_scale_are_evo_s(seed):
    truth = true_ride(60, seed=seed)
    estimate = estimate_of(truth, seed=seed, along=1 + 0.02 * seed)
    ours = evaluate_trajectory(estimate, Reference.from_trajectory(truth.trajectory))
    for with_scale, ate_m in ((False, ours.ate_rigid_m), (True, ours.ate_sim3_m)):
        theirs, reference = in_evo(estimate), in_evo(truth.trajectory)
        scale = theirs.align(reference, correct_scale=with_scale)[2]
        assert ate_m == pytest.approx(evo_rmse(metrics.APE(metrics.PoseRelation.translation_part), reference, theirs))
    assert ours.scale_error_pct == pytest.approx(100 * (1 / scale - 1))


def test_drift_is_evo_s_relative_pose_error():
    truth = true_ride(40, speed=lambda t: 20.02)  # 100 m are 50 frames.
    estimate = estimate_of(truth)
    drift = evaluate_trajectory(estimate, Reference.from_trajectory(truth.trajectory)).drift[1]
    position_m, turn_deg = (
        evo_rmse(
            metrics.RPE(relation, 50, metrics.Unit.frames, all_pairs=True), *map(in_evo, (truth.trajectory, estimate))
        )
        for relation in (metrics.PoseRelation.translation_part, metrics.PoseRelation.rotation_angle_deg)
    )
    assert (drift.stretch_m, drift.position_pct, drift.turn_deg) == pytest.approx((100, position_m, turn_deg), rel=0.01)


def test_a_dead_straight_line_is_aligned_and_its_map_stands_upright():
    truth = true_ride(30, speed=lambda t: 20, curvature=lambda s: 0)
    moved = Similarity(1.02, Rotation.from_rotvec((1, 2, 0.5)).as_matrix(), np.array([5, 6, 7]))
    result = evaluate_trajectory(
        Trajectory(truth.times_s, moved.poses(truth.cameras)), Reference.from_trajectory(truth.trajectory)
    )
    assert (result.ate_sim3_m, result.scale_error_pct) == pytest.approx((0, 2), abs=1e-6)
    assert result.drift[1].distance_pct == pytest.approx(2, abs=1e-3)
    assert result.alignment.reference_from_estimate.rotation == pytest.approx(moved.rotation.T, abs=1e-6)


def test_sparse_fixes_are_interpolated_around_a_gap_with_clock_and_lever_arm():
    fixes = logged(TRUTH, noise_m=0, every=10, gap_s=(20, 30), offset_s=UTC_S, lever_arm_m=(-5, 1, 2))
    reference = Reference.from_fixes(fixes)
    result = evaluate_trajectory(TRUTH.trajectory, reference, clock_offset_s=UTC_S, lever_arm_m=(-5, 1, 2))
    assert result.matched == 201 + 291
    assert result.ate_rigid_m < 0.05
    assert result.drift[0].turn_deg is None
    assert evaluate_trajectory(TRUTH.trajectory, reference, clock_offset_s=UTC_S).ate_rigid_m > 0.3


def test_fixes_without_altitude_are_met_in_plan():
    fixes = logged(TRUTH, noise_m=0)
    result = evaluate_trajectory(
        TRUTH.trajectory, Reference.from_fixes(replace(fixes, altitude_m=fixes.altitude_m * 0))
    )
    assert result.ate_rigid_m < 0.2
    assert "horizontal ATE" in result.table()


def test_a_reference_in_a_vehicle_s_axes_shows_no_false_drift():
    bodies = TRUTH.cameras @ inverse(TRACK_FROM_CAMERA)
    result = evaluate_trajectory(
        TRUTH.trajectory, Reference(TRUTH.times_s, TRUTH.trajectory.positions, bodies[:, :3, :3])
    )
    assert result.drift[1].position_pct < 0.01
    assert result.drift[1].turn_deg < 0.01


def test_an_unscaled_run_gets_no_figure_in_its_own_metres():
    result = evaluate_trajectory(
        estimate_of(TRUTH, unit=0.1), Reference.from_trajectory(TRUTH.trajectory), metric=False
    )
    assert result.ate_rigid_m is result.scale_error_pct is None
    assert result.drift[1].distance_pct < 2


@pytest.mark.parametrize("offset_s", [55, 1000])
def test_too_little_overlap_shows_both_ranges(offset_s):
    reference = Reference.from_fixes(logged(TRUTH, offset_s=offset_s))
    with pytest.raises(RailReconError, match=rf"from 0\.00 to 59\.90 s.*from {offset_s}\.00 to {offset_s + 59}\.90 s"):
        evaluate_trajectory(TRUTH.trajectory, reference)


def test_windows_are_small_to_26_and_large_from_55():
    decisions = [Decision(window == 16, window) for window in (16, 26, 27, 54, 54, 55, 64, 64)]
    assert ContextUse.of(decisions, ContextSettings()) == ContextUse(1 / 8, 2 / 8, 3 / 8, 3 / 8)
