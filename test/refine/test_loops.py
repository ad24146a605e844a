"""A train passes some track, comes round unseen, and passes again. Its live estimate is off by `OFF_M` by then."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from made_runs import CAMERA
from made_scenes import Hall, along_x, live_placements, seen

from rail_recon.config import Settings
from rail_recon.geometry.poses import inverse
from rail_recon.records import Tracking
from rail_recon.refine.descriptors import choose_describer, describe_edges, encoder_describer
from rail_recon.refine.loops import LoopFinder
from rail_recon.refine.ride import Ride

CUTTING = Hall((-20, 2000), (-5, 6))
FIRST, SECOND = np.arange(0, 60, 2.5), np.arange(13, 40, 2.5)
OFF_M = 12.0


def revisits(first_hall, second_hall, *, second=SECOND, coasted=True, off_m=OFF_M):
    """For each proof that counts, how far it puts the earlier keyframe from its true place."""
    truth, live = along_x(np.r_[FIRST, second]), along_x(np.r_[FIRST, second - off_m])
    blind = {"tracking": Tracking.COASTING} if coasted else {}
    placements = list(live_placements(live, changes=lambda index: blind if index == len(FIRST) else {}))

    @cache
    def keyframe(node):
        return seen(first_hall if node < len(FIRST) else second_hall, truth[node], placements[node])

    finder = LoopFinder(Ride.of(placements, range(len(truth)), CAMERA), keyframe, lambda: describe_edges)
    fits = [fit for proofs in finder.revisits() for fit in proofs]
    return [np.linalg.norm((inverse(truth[f.host]) @ truth[f.targets[1]] - f.poses[1])[:3, 3]) for f in fits]


def test_the_same_place_is_found_despite_the_drift():
    misses_m = revisits(CUTTING, CUTTING)
    assert len(misses_m) >= 3
    assert max(misses_m) < 0.05


def test_reversing_over_the_same_track_is_a_revisit():
    misses_m = revisits(CUTTING, CUTTING, second=np.arange(54, 10, -2.5), coasted=False, off_m=0.2)
    assert len(misses_m) >= 3
    assert max(misses_m) < 0.05


@pytest.mark.parametrize("period_m", [3.0, 6.0, OFF_M])
def test_tunnel_rings_and_rows_of_masts_give_no_loop(period_m):
    repeating = replace(CUTTING, period_m=period_m)
    assert revisits(repeating, repeating) == []


def test_a_parallel_track_with_the_very_same_bed_gives_no_loop():
    assert revisits(CUTTING, replace(CUTTING, wall_seed=2)) == []


def test_a_twin_further_off_than_drift_explains_gives_no_loop():
    assert revisits(CUTTING, CUTTING, coasted=False, off_m=5) == []


def test_two_proofs_are_too_few():
    assert revisits(CUTTING, CUTTING, second=SECOND[:5]) == []


def test_a_straight_ride_reads_no_picture():
    live = along_x(np.arange(0, 3000, 3.0))
    finder = LoopFinder(Ride.of(live_placements(live), range(len(live)), CAMERA), pytest.fail, pytest.fail)
    assert list(finder.revisits()) == []


def test_a_network_s_encoder_describes_a_place():
    import stand_ins

    from rail_recon.backbones.transformer.assembly import make_network

    settings = Settings.model_validate({"backbone": {"network_width_px": 112, "device": "cpu"}})
    describe = encoder_describer(make_network(stand_ins.model("lingbot-map"), settings).encode)
    placement, at = next(live_placements(along_x([0, 1]))), along_x([0, 0.02, 30])
    here, beside, elsewhere = (describe(seen(CUTTING, pose, placement)) for pose in at)

    assert np.linalg.norm(here - beside) < np.linalg.norm(here - elsewhere) / 2
    assert choose_describer("lingbot-map", settings) is describe_edges
