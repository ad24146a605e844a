from dataclasses import replace

import pytest

from rail_recon.geometry.camera import Camera
from rail_recon.refine.focal import weighed_against

LIVE = replace(Camera.guess(640, 360), focal_sigma=0.04)


def test_a_surer_fit_is_taken_and_a_vaguer_one_is_not():
    assert weighed_against(LIVE, 0.05, 0.01).fx == pytest.approx(1.05 * LIVE.fx, rel=0.002)
    assert weighed_against(LIVE, 0.05, 0.08) == LIVE


def test_a_contradiction_keeps_the_live_focal_length_in_doubt():
    camera = weighed_against(LIVE, 0.25, 0.02)
    assert camera.fx == pytest.approx(LIVE.fx)
    assert camera.focal_sigma > 0.1
