"""The backbone's own logic, with the oracle in the network's place."""

from dataclasses import replace

import numpy as np
import oracle
import pytest

from rail_recon.backbones.transformer.stream.backbone import MAX_HELD_FRAMES, NetworkBackbone
from rail_recon.backbones.transformer.stream.depth import depth_map, sample_points
from rail_recon.backbones.transformer.stream.motion import Motion, MotionWatch
from rail_recon.config import ContextSettings
from rail_recon.errors import RailReconError
from rail_recon.geometry.poses import inverse, transform
from rail_recon.reconstruction import Reconstruction
from rail_recon.records import Tracking


def follow(frames, network):
    """The solutions, and for each how many frames late it came."""
    stage, solutions, delays = Reconstruction(NetworkBackbone(network, 64), ContextSettings()), [], []
    for frame in frames:
        for estimate in stage.process(frame)[0]:
            solutions.append(estimate.solution)
            delays.append(frame.index - estimate.solution.frame.index)
    return solutions + [estimate.solution for estimate in stage.finish()[0]], delays


def metres_per_unit(solution):
    """From the height of the bed, which is a lateral measure."""
    x, y, z = (solution.points @ oracle.TRACK_FROM_CAMERA[:3, :3].T).T
    return (oracle.CAMERA_HEIGHT_M + oracle.RAIL_HEIGHT_M) / -np.median(z[(np.abs(y) < 0.1 * x) & (z < -0.2 * x)])


def errors_m(solutions, ride):
    """Of each position, in the one unit that the first solution with points has."""
    scale = metres_per_unit(next(solution for solution in solutions if len(solution.points)))
    truth = inverse(ride.world_from_camera(0)) @ [ride.world_from_camera(each.frame.index) for each in solutions]
    return scale * np.array([each.world_from_camera[:3, 3] for each in solutions]) - truth[:, :3, 3]


def black(frame):
    return replace(frame, image=np.zeros_like(frame.image))


@pytest.mark.parametrize("seed", range(3))
def test_refreshes_leave_no_jump_and_no_late_frame_and_the_focal_length_is_corrected(seed):
    ride = oracle.Ride(np.full(150, 20.0), radius_m=400)
    network = oracle.Oracle(ride, capacity=20, seed=seed)
    network.DRIFT_PER_M = network.DEPTH_NOISE = network.FOCAL_NOISE = 0  # These are the gauge stage's to remove.
    solutions, delays = follow(ride.frames(), network)
    assert len(network.starts) >= 5
    assert network.most_kept == 20
    assert delays == [*range(7, 0, -1), *[0] * 143]
    assert not any(solution.new_scale for solution in solutions)
    errors = errors_m(solutions, ride)
    assert np.linalg.norm(np.diff(errors, axis=0), axis=1).max() < 0.1
    assert np.linalg.norm(errors[-1]) < 0.004 * ride.chainage_m[-1]


def test_without_a_calibration_the_camera_takes_the_networks_focal_length():
    ride = oracle.Ride(np.full(40, 20.0))
    camera = follow(ride.frames(calibrated=False), oracle.Oracle(ride))[0][-1].frame.camera
    assert 1.015 < camera.fx / ride.camera.fx < 1.055
    assert not camera.focal_known


def test_a_start_from_rest_spends_no_anchor_there_and_waits_for_none():
    ride = oracle.Ride(np.r_[np.zeros(60), np.linspace(0, 4, 60)])
    network = oracle.Oracle(ride)
    solutions, delays = follow(ride.frames(), network)
    assert [solution.frame.index for solution in solutions] == list(range(120))
    assert {solution.tracking for solution in solutions[:60]} == {Tracking.STANDING}
    assert not any(delays[6:60])
    (anchors,) = network.starts
    assert len(anchors) == 8
    assert np.diff(ride.chainage_m[anchors]).min() > 0.02
    assert np.abs(errors_m(solutions, ride)).max() < 0.15


@pytest.mark.parametrize("kind", [{}, {"anchors": 1, "capacity": None, "metric": True}])
def test_a_stop_holds_the_pose_and_feeds_nothing(kind):
    ride = oracle.Ride(np.r_[np.full(20, 5.0), np.zeros(100), np.full(20, -5.0)])
    network = oracle.Oracle(ride, **kind)
    solutions, _ = follow(ride.frames(), network)
    assert {solution.tracking for solution in solutions[26:120]} == {Tracking.STANDING}
    assert np.ptp([solution.world_from_camera for solution in solutions[26:120]], axis=0).max() == 0
    assert network.steps < 46
    assert np.abs(errors_m(solutions, ride)).max() < 0.1


@pytest.mark.parametrize("start", [np.r_[5, 5, 5, np.zeros(20)], np.full(60, 0.15)])
def test_a_context_begun_with_too_few_anchors_is_replaced(start):
    ride = oracle.Ride(np.r_[start, np.full(40, 15.0)])
    network = oracle.Oracle(ride)
    solutions, delays = follow(ride.frames(), network)
    assert [solution.frame.index for solution in solutions] == list(range(len(ride.chainage_m)))
    assert max(delays) < MAX_HELD_FRAMES
    assert len(network.starts[-1]) == 8
    assert np.abs(errors_m(solutions, ride)).max() < 0.6


@pytest.mark.parametrize(("dark", "contexts"), [(5, 1), (40, 2)])
def test_black_frames_coast_and_a_long_darkness_starts_afresh(dark, contexts):
    ride = oracle.Ride(np.full(100, 20.0))
    network = oracle.Oracle(ride)
    solutions, _ = follow(
        (black(frame) if 30 <= frame.index < 30 + dark else frame for frame in ride.frames()), network
    )
    coasting = [solution.frame.index for solution in solutions if solution.tracking is Tracking.COASTING]
    assert coasting == list(range(30, 30 + dark + contexts - 1))
    assert len(network.starts) == contexts == 1 + sum(solution.new_scale for solution in solutions)
    assert np.abs(errors_m(solutions, ride)).max() < 1.5


@pytest.mark.parametrize(("indices", "contexts"), [([*range(30), *range(70, 100)], 2), (range(0, 600, 30), 1)])
def test_a_gap_in_time_starts_afresh_but_a_low_frame_rate_does_not(indices, contexts):
    ride = oracle.Ride(np.full(600, 5.0))
    network = oracle.Oracle(ride)
    solutions, _ = follow(map(ride.frame, indices), network)
    assert len(network.starts) == contexts
    assert np.abs(errors_m(solutions, ride)).max() < 0.02 * ride.chainage_m[indices[-1]]


@pytest.mark.parametrize("seed", range(8))
def test_any_ride_gets_one_finite_solution_a_frame_in_order(seed):
    random = np.random.default_rng(seed)
    lengths = random.choice([1, 2, 5, 9, 25], 10)
    ride = oracle.Ride(np.repeat(random.choice([0, 0, 0.2, 10, -10], 10), lengths), size=(240, 136))
    fates = np.repeat(random.choice(["seen", "black", "lost"], 10, p=[0.7, 0.15, 0.15]), random.permutation(lengths))
    frames = [
        black(f) if fate == "black" else f for f, fate in zip(ride.frames(), fates, strict=True) if fate != "lost"
    ]
    network = oracle.Oracle(ride, anchors=int(random.choice([2, 8])), capacity=10)
    solutions, _ = follow(frames, network)
    assert [solution.frame.index for solution in solutions] == [frame.index for frame in frames]
    assert np.isfinite([solution.world_from_camera for solution in solutions]).all()
    assert network.most_kept <= 10


def test_a_change_of_picture_size_is_refused():
    ride = oracle.Ride(np.full(2, 20.0))
    with pytest.raises(RailReconError, match="size"):
        follow([ride.frame(0), oracle.Ride(np.full(2, 20.0), size=(320, 180)).frame(1)], oracle.Oracle(ride))


def watch(ride, spoil):
    motion_watch = MotionWatch()
    return [motion_watch.look(replace(frame, image=spoil(frame.image, frame.index))) for frame in ride.frames()]


def test_rest_is_seen_through_noise_changing_light_and_a_passing_train():
    random = np.random.default_rng(0)
    train = np.kron(random.integers(0, 256, (30, 60, 1)), np.ones((8, 8, 3)))

    def spoil(image, index):
        image = image * (1 - index / 200) + random.normal(0, 4, image.shape)
        image[:240, :190] = np.roll(train, 37 * index, 1)[:, :190]
        return image.clip(0, 255).astype(np.uint8)

    motions = watch(oracle.Ride(np.r_[np.full(10, 10.0), np.zeros(30), np.full(10, 10.0)]), spoil)
    assert set(motions[:10] + motions[40:]) == {Motion.MOVED}
    assert set(motions[16:40]) == {Motion.STANDING}


def test_a_cab_in_the_picture_is_not_rest_when_the_view_goes_blank():
    cab = np.kron(np.random.default_rng(0).integers(0, 256, (10, 80, 1)), np.ones((6, 6, 3)))

    def spoil(image, index):
        image = image if index < 200 else np.full_like(image, 30)
        image[-60:] = cab
        return image

    assert Motion.STANDING not in watch(oracle.Ride(np.full(220, 20.0)), spoil)


@pytest.fixture
def view():
    ride = oracle.Ride(np.full(1, 20.0))
    return ride.frame(0), oracle.Oracle(ride, metric=True).start([0])[0], ride.depth_m(240, 135)


def test_sky_is_infinite_and_doubt_unknown(view):
    frame, prediction, truth = view
    prediction.confidence[100:110] = 1.2
    result = depth_map(frame, prediction, 2.0)
    assert np.isinf(result.depth[np.isinf(truth)]).mean() > 0.85
    assert not np.isinf(result.depth[truth < 80]).any()
    assert not result.depth[100:110].any()
    np.testing.assert_allclose(result.depth[115:], 2 * prediction.depth[115:])
    assert 0.3 < result.confidence[result.depth > 0].min() <= result.confidence.max() <= 1


def test_sky_that_the_network_puts_near_is_neither_surface_nor_free(view):
    frame, prediction, truth = view
    prediction.depth[np.isinf(truth)], prediction.confidence[np.isinf(truth)] = 4.0, 9.0
    assert (depth_map(frame, prediction, 1.0).depth[np.isinf(truth)] == 0).mean() > 0.85


def test_the_mask_hides_depth_and_points(view):
    frame, prediction, _ = view
    mask = np.full(frame.image.shape[:2], 255, np.uint8)
    mask[:, :240] = 0
    frame = replace(frame, mask=mask)
    assert not depth_map(frame, prediction, 1.0).depth[:, :120].any()
    assert frame.camera.project(sample_points(frame, prediction, 1.0))[:, 0].min() > 238


def test_points_are_some_hundreds_with_many_on_the_bed():
    ride = oracle.Ride(np.full(1, 20.0))
    (solution,), _ = follow(ride.frames(), oracle.Oracle(ride, metric=True))
    points = transform(oracle.TRACK_FROM_CAMERA, solution.points / 0.9)
    assert 300 < len(points) < 600
    assert np.sum((np.abs(points[:, 1]) < 1.3) & (np.abs(points[:, 2] + oracle.RAIL_HEIGHT_M) < 0.1)) > 80
