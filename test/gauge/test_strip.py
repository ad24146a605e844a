import numpy as np
import pytest
from oracle import CAMERA_HEIGHT_M, RAIL_CENTRE_M, RAIL_HEIGHT_M, TRACK_FROM_CAMERA, Ride

from rail_recon.gauge.ground import RailPlan
from rail_recon.gauge.strip import match_bed
from rail_recon.geometry.poses import inverse

OVER_BED_M = CAMERA_HEIGHT_M + RAIL_HEIGHT_M
PLAN = RailPlan(np.array([2.2, 5.0]), np.zeros(2), 2 * RAIL_CENTRE_M / CAMERA_HEIGHT_M, 0.0)


@pytest.mark.parametrize("speed_mps", [20.0, -20.0])
@pytest.mark.parametrize("error", [0.92, 1.08])
def test_two_views_of_the_bed_correct_the_expected_height(speed_mps, error):
    ride = Ride(np.full(40, speed_mps))
    step, axes = inverse(ride.world_from_camera(0)) @ ride.world_from_camera(1), TRACK_FROM_CAMERA[:3, :3]
    bed = match_bed(ride.frame(1), ride.frame(0), step, axes, PLAN, error * OVER_BED_M)
    assert bed.height == pytest.approx(OVER_BED_M, rel=0.015)
    assert match_bed(ride.frame(30), ride.frame(0), step, axes, PLAN, OVER_BED_M) is None
