import numpy as np
import pytest

from rail_recon.gauge.rails.course import fit_course, straight_course


@pytest.mark.parametrize("seed", range(10))
def test_a_circular_track_is_recovered_despite_a_stray_sighting(seed):
    rng = np.random.default_rng(seed)
    horizon, spread, offset = rng.uniform(100, 250), rng.uniform(0.3, 0.9), rng.uniform(-0.5, 0.5)
    rows = np.linspace(535, horizon + 40, 24)
    below = rows - horizon
    centre = 480 + offset * spread * below + rng.uniform(-2000, 2000) / below
    truth = centre[:, None] + np.outer(spread * below, (-0.5, 0.5))
    seen = truth + rng.normal(0, 0.1, truth.shape)
    seen[5, 1] += 6
    course = straight_course(rows[1], truth[1], (truth[0] - truth[2]) / (rows[0] - rows[2]) + (0, 0.03), 15.0, 539.0)
    for _ in range(3):
        course = fit_course(rows, seen, np.full(truth.shape, 0.7), course)
    assert course.horizon_row == pytest.approx(horizon, abs=1)
    assert course.spread == pytest.approx(spread, rel=0.005)
    assert course.offset == pytest.approx(offset, abs=0.03)
    assert np.abs(course.columns(rows) - truth).max() < 0.4
