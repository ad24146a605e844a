import numpy as np
import pytest

from rail_recon.config import GaugeSettings
from rail_recon.gauge.ground import Bed, RailPlan, fit_bed, plan_rails
from rail_recon.gauge.height import Height
from rail_recon.gauge.scale import ScaleFilter
from rail_recon.geometry.camera import Camera
from rail_recon.geometry.poses import track_axes
from rail_recon.records import Rails

STEP = 0.4


@pytest.fixture(params=range(5))
def random(request):
    return np.random.default_rng(request.param)


@pytest.fixture
def axes(random):
    return track_axes(np.array([0, 0, 1]) + random.normal(0, 0.08, 3), np.array([0, -1, 0]) + random.normal(0, 0.03, 3))


def followed(random, measured):
    scale, heights = ScaleFilter(), []
    for height in measured:
        scale.advance(STEP)
        scale.add(Bed(height * random.normal(1, 0.005), 0.003, 0, 1), STEP, trust=1)
        heights.append(scale.bed_height)
    return np.array(heights)


def test_a_drifting_unit_is_followed(random):
    truth = 3 * np.exp(np.arange(500) * 5e-4)
    assert np.abs(followed(random, truth) / truth - 1)[30:].max() < 0.01


def test_a_level_crossing_is_not_a_change_of_unit(random):
    measured = np.r_[np.full(150, 3.0), np.full(14, 2.8), np.full(100, 3.0)]
    assert np.abs(followed(random, measured) / 3 - 1)[30:].max() < 0.015


def test_a_jump_of_unit_is_caught_within_metres(random):
    heights = followed(random, np.r_[np.full(150, 3.0), np.full(50, 4.0)])
    assert np.abs(heights[165:] / 4 - 1).max() < 0.02


def test_rails_in_a_curve_give_spacing_and_offset(random, axes):
    camera, spacing, offset, radius = Camera.guess(960, 540), random.uniform(0.4, 0.7), random.uniform(-0.2, 0.2), 25
    angles = np.linspace(2, 9, 60) / radius

    def rail(left):
        ahead, inward = (radius - left) * np.sin(angles), radius - (radius - left) * np.cos(angles)
        return camera.project(np.c_[ahead, inward - offset, -np.ones(60)] @ axes)

    plan = plan_rails(Rails(rail(spacing / 2), rail(-spacing / 2)), camera, axes)
    assert plan.spacing == pytest.approx(spacing, rel=0.003)
    assert plan.offset == pytest.approx(offset, abs=0.003)
    assert plan_rails(Rails(rail(spacing / 2 + angles * 2), rail(-spacing / 2)), camera, axes) is None


def test_the_bed_is_found_among_mismatched_sleepers(random, axes):
    ahead, left = random.uniform(6, 14, 60), random.uniform(-1.4, 1.4, 60)
    points = np.c_[ahead, left, -2.8 + 0.02 * left + random.normal(0, 0.01, 60)] @ axes
    points[:20] *= random.choice([0.65, 1.4], (20, 1))
    bed = fit_bed(points, axes, None)
    assert bed.height == pytest.approx(2.8, rel=0.005)
    assert bed.tilt == pytest.approx(0.02, abs=0.007)


def height_from(*stretches):
    height = Height(GaugeSettings(), None)
    for height_m, steps in stretches:
        for _ in range(steps):
            height.add(RailPlan(np.empty(0), np.empty(0), 1.507 / height_m, 0.0), 0.0, STEP)
    return height


def test_a_glimpse_of_rails_gives_no_height():
    assert not height_from((4.1, 9)).known
    assert height_from((2.5, 40)).sigma_m < 0.02


def test_a_guard_rail_makes_the_height_uncertain_until_it_is_outvoted(caplog):
    assert height_from((2.9, 70), (2.5, 20)).sigma_m > 0.3
    outvoted = height_from((2.9, 70), (2.5, 200))
    assert (outvoted.over_rails_m, outvoted.sigma_m < 0.02) == (pytest.approx(2.5), True)
    assert "do not trust the distances so far" in caplog.text
