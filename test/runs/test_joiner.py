import numpy as np
from made_runs import make_depth_map, make_keyframe, make_placement

from rail_recon.records import Tracking
from rail_recon.runs import joiner as module
from rail_recon.runs.joiner import Joiner


def depth_of(index):
    return make_depth_map(make_keyframe(make_placement(index)))


def indices(keyframes):
    return [keyframe.placement.index for keyframe in keyframes if keyframe]


def test_depth_is_scaled_to_metres():
    joiner, expected = Joiner(), make_keyframe(make_placement(3))
    joiner.add_placement(expected.placement)
    assert np.array_equal(joiner.add_depth(make_depth_map(expected)).depth_m, expected.depth_m)


def test_any_interleaving_with_losses_joins_exactly_what_arrived_on_both_sides():
    depths = {index: depth_of(index) for index in range(0, 40, 3)}
    for seed in range(50):
        rng, joiner = np.random.default_rng(seed), Joiner()
        placed, deep = ([i for i in sent if rng.random() > 0.2] for sent in (range(40), depths))
        placements, maps = map(make_placement, placed), map(depths.get, deep)
        joined = [
            joiner.add_depth(next(maps)) if is_depth else joiner.add_placement(next(placements))
            for is_depth in rng.permutation([False] * len(placed) + [True] * len(deep))
        ]
        assert indices(joined) == sorted(set(placed) & set(deep))


def test_a_long_stop_does_not_lose_the_frame_before_it(monkeypatch):
    monkeypatch.setattr(module, "MAX_WAITING_PLACEMENTS", 8)
    joiner = Joiner()
    for index in range(100):
        joiner.add_placement(make_placement(index, tracking=Tracking.STANDING if index > 19 else Tracking.TRACKING))
    assert indices(joiner.add_depth(depth_of(index)) for index in (2, 19, 30, 99)) == [19, 99]


def test_depth_without_poses_is_bounded_and_warned_of_once(monkeypatch, caplog):
    monkeypatch.setattr(module, "MAX_WAITING_DEPTH_BYTES", 2_000_000)
    joiner = Joiner()
    for index in range(10):
        joiner.add_depth(depth_of(index))
    assert indices(joiner.add_placement(make_placement(index)) for index in range(10)) == [7, 8, 9]
    assert len(caplog.records) == 1
