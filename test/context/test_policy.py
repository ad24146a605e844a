import numpy as np
import pytest

from rail_recon.config import ContextSettings
from rail_recon.context.motion import MAX_DISPLACEMENT
from rail_recon.context.policy import ContextPolicy, mean_flow
from rail_recon.geometry.camera import Camera
from rail_recon.geometry.poses import pose, rotation_matrix
from rail_recon.records import Frame, Solution, Tracking

SEEDS = range(4)


def decisions(*, seed=0, fps=20, speed=lambda t: 20.0, radius_m=np.inf, unit=1.0, shake=0.0, seconds=20, **settings):
    random = np.random.default_rng(seed)
    depths = np.exp(random.uniform(np.log(6), np.log(80), (300, 1)))
    points = np.c_[random.uniform(-0.6, 0.6, 300), random.uniform(-0.35, 0.35, 300), np.ones(300)] * depths
    policy, track, result = ContextPolicy(ContextSettings(**settings)), np.eye(4), []
    for index in range(seconds * fps):
        step = speed(index / fps) / fps
        track = track @ pose(rotation_matrix([0, step / radius_m, 0]), np.array([0, 0, step * unit]))
        sway = pose(rotation_matrix(shake * np.sin(index / fps * np.array([11, 13, 17]))), np.zeros(3))
        frame = Frame(index, index * 10**9 // fps, np.empty(0), Camera.guess(960, 540))
        state = Tracking.TRACKING if step else Tracking.STANDING
        result.append(policy.decide(Solution(frame, track @ sway, points * unit, state)))
    return result


def kept(result):
    return sum(decision.keyframe for decision in result)


def test_flow_is_the_mean_shift_of_the_points():
    sideways = pose(np.eye(3), np.array([1.0, 0, 0]))
    assert mean_flow(np.array([[0, 0, 10.0], [3, 1, 20.0]]), sideways) == pytest.approx(0.075)


@pytest.mark.parametrize("seed", SEEDS)
def test_straight_track_keeps_about_a_quarter_under_the_full_window(seed):
    result = decisions(seed=seed, shake=0.002)
    assert 0.2 < kept(result) / len(result) < 0.35
    assert min(decision.window for decision in result) >= 55


@pytest.mark.parametrize("seed", SEEDS)
def test_a_curve_keeps_more_under_a_smaller_window(seed):
    straight, curve = (decisions(seed=seed, speed=lambda t: 10.0, radius_m=radius) for radius in (np.inf, 100))
    assert kept(curve) > 1.3 * kept(straight)
    assert 16 <= curve[-1].window <= 26


@pytest.mark.parametrize("seed", SEEDS)
def test_the_frame_rate_hardly_matters(seed):
    slow, fast = (decisions(seed=seed, fps=fps, speed=lambda t: 10.0, radius_m=400, shake=0.002) for fps in (10, 30))
    assert kept(slow) == pytest.approx(kept(fast), rel=0.2)
    assert abs(slow[-1].window - fast[-1].window) <= 2


@pytest.mark.parametrize("seed", SEEDS)
def test_the_backbones_unit_does_not_matter(seed):
    ones, tiny = (decisions(seed=seed, radius_m=500, unit=unit, seconds=5) for unit in (1, 1e-3))
    assert [(d.keyframe, d.window) for d in ones] == [(d.keyframe, d.window) for d in tiny]


def test_a_standing_train_keeps_nothing_and_leaves_calmly():
    result = decisions(speed=lambda t: 0.0 if t < 10 else t - 10, shake=0.003)
    assert kept(result[:200]) == 1
    assert kept(result[200:]) >= 8
    assert max(decision.displacement for decision in result) == MAX_DISPLACEMENT


def test_each_part_switches_off_alone():
    fixed_interval = decisions(radius_m=200, keyframe_selection=False, keyframe_interval=5)
    assert [d.keyframe for d in fixed_interval] == [index % 5 == 0 for index in range(400)]
    assert fixed_interval[-1].window < 30
    fixed_window = decisions(radius_m=200, adaptive_window=False)
    assert {d.window for d in fixed_window} == {64}
    assert kept(fixed_window) == kept(decisions(radius_m=200))
