"""Dense depth on ray-cast pictures with exact poses."""

from dataclasses import replace
from functools import cache

import cv2
import numpy as np
import pytest
from box_world import TRACK_FROM_CAMERA, Box, World, bush

from rail_recon.backbones.geometric.depth import DepthFromMotion
from rail_recon.geometry.camera import Camera
from rail_recon.geometry.poses import inverse, pose, rotation_matrix, transform
from rail_recon.records import Frame, Solution, Tracking

CAMERA = Camera(400, 224, 320.0, 320.0, 199.5, 111.5)
BOXES = [bush((12, 14), (-4, -1.5)), Box((45, 46), (-90, 90), (-0.2, 5), (90, 110, 90), contrast=0.3, grain_m=0.15)]
WORLD = World(BOXES, camera=CAMERA)
BED = transform(inverse(TRACK_FROM_CAMERA), np.array([(x, y, -0.2) for x in (6, 9, 12) for y in (-1, 0, 1)]))
BLANK = np.zeros((CAMERA.height, CAMERA.width, 3), np.uint8)


def solution(index, chainage_m, world=WORLD, unit_m=1.0, image=BLANK, **changes):
    """The body shakes by a few pixels from frame to frame."""
    shake = pose(rotation_matrix(np.random.default_rng(index).normal(0, 0.004, 3)), np.zeros(3))
    world_from_camera = world.placement(index, chainage_m).world_from_camera @ shake
    world_from_camera[:3, 3] /= unit_m
    return replace(
        Solution(Frame(index, index, image, CAMERA), world_from_camera, BED / unit_m, Tracking.TRACKING), **changes
    )


def depth_of(ride=(2, 3.1, 4.2), world=WORLD, unit_m=1.0, paint=lambda index, image: image, mask=None):
    """The depth of the ride's last frame in metres, and the truth."""
    planner = DepthFromMotion()
    for index, chainage_m in enumerate(ride):
        image, truth = world.render(solution(index, chainage_m, world).world_from_camera)
        solved = solution(index, chainage_m, world, unit_m, paint(index, image))
        job = planner.offer(replace(solved, frame=replace(solved.frame, mask=mask)))
    result = job()
    assert result.frame.index == len(ride) - 1
    assert np.array_equal(result.depth > 0, result.confidence > 0)
    assert result.depth.dtype == result.confidence.dtype == np.float32
    assert result.confidence.max() <= 1
    return result.depth * unit_m, truth


@cache
def plain():
    return depth_of()


def jobs(ride, **changes):
    """The frames that get depth. `changes` maps a field to its values, by frame."""
    planner = DepthFromMotion()
    solutions = (
        solution(i, at, **{name: of[i] for name, of in changes.items() if i in of}) for i, at in enumerate(ride)
    )
    return [solved.frame.index for solved in solutions if planner.offer(solved)]


@pytest.mark.parametrize(
    ("options", "known"),
    [
        ({}, 0.85),
        ({"unit_m": 370.0}, 0.85),
        ({"ride": (0, 2.3, 4.6)}, 0.6),
        ({"ride": (6.4, 5.3, 4.2)}, 0.45),
        ({"world": replace(WORLD, radius_m=32)}, 0.75),
        ({"paint": lambda index, image: cv2.convertScaleAbs(image, alpha=0.5 + 0.25 * index)}, 0.85),
    ],
    ids=["plain", "any unit", "fast", "reversing", "tight curve", "exposure"],
)
def test_near_surfaces_are_measured(options, known):
    depth, truth = depth_of(**options)
    near = truth < 14
    errors = np.abs(depth[near & (depth > 0)] / truth[near & (depth > 0)] - 1)
    assert len(errors) > known * near.sum()
    assert np.median(errors) < 0.02
    assert np.mean(errors > 0.15) < 0.03


def test_it_is_the_same_each_time():
    assert np.array_equal(depth_of()[0], plain()[0])


def test_the_sky_is_infinitely_far_and_nothing_near_is():
    depth, truth = plain()
    assert np.isinf(depth[np.isinf(truth)]).mean() > 0.85
    assert not np.isinf(depth[truth < 20]).any()


@pytest.mark.parametrize("rows", [slice(15, 50), slice(150, 185)], ids=["on the sky", "on the ground"])
@pytest.mark.parametrize(("ink", "paper"), [(255, 20), (0, 250)], ids=["dark", "pale"])
def test_what_is_fixed_to_the_camera_is_unknown(rows, ink, paper):
    def captioned(index, image):
        image[rows, 40:160] = paper
        return cv2.putText(image, "CAB 1", (45, rows.stop - 8), 0, 0.8, (ink,) * 3, 2)

    assert not depth_of(paint=captioned)[0][rows, 40:160][3:-3, 3:-3].any()


def test_the_mask_is_honoured():
    mask = np.full(BLANK.shape[:2], 255, np.uint8)
    mask[:, :100] = 0
    depth, _ = depth_of(mask=mask)
    assert not depth[:, :100].any()
    assert np.mean(depth[:, 110:] > 0) > 0.7


def test_darkness_is_unknown():
    def night(index, image):
        return np.random.default_rng(index).integers(3, 9, image.shape, np.uint8)

    assert np.mean(depth_of(paint=night)[0] > 0) < 0.01


@pytest.mark.parametrize("bgr", [(250, 250, 250), (60, 60, 60)], ids=["white", "dark"])
def test_a_near_wall_without_texture_is_not_taken_for_far(bgr):
    world = replace(WORLD, boxes=[*BOXES, Box((10, 11), (1, 5), (-0.2, 4), bgr, contrast=0)])
    depth, truth = depth_of(world=world)
    wall = cv2.erode(((truth < 7) & (plain()[1] > 8)).astype(np.uint8), np.ones((13, 13), np.uint8)) > 0
    assert wall.sum() > 5000
    assert np.mean(depth[wall] > 8) < 0.002


@pytest.mark.parametrize("step_m", [0.02, 0.3, 1.1, -0.5])
def test_frames_are_chosen_by_distance(step_m):
    ride = np.arange(0, 30, abs(step_m)) * np.sign(step_m)
    gaps_m = np.abs(np.diff(ride[jobs(ride)]))
    assert len(gaps_m) >= 7
    assert np.all((gaps_m > 2.7) & (gaps_m < 3.5))


def test_there_is_no_depth_without_motion():
    assert not jobs([5.0] * 20)
    assert not jobs(range(20), tracking=dict.fromkeys(range(20), Tracking.STANDING))


@pytest.mark.parametrize(
    ("change", "first_after"), [({"tracking": {7: Tracking.COASTING}}, 10), ({"new_scale": {7: True}}, 9)]
)
def test_frames_are_not_paired_across_a_break(change, first_after):
    assert jobs(range(12)) == [2, 5, 8, 11]
    assert jobs(range(12), **change)[:3] == [2, 5, first_after]


def test_frames_without_points_still_get_depth():
    assert len(jobs(range(20), points=dict.fromkeys(range(20), np.empty((0, 3))))) >= 5


@pytest.mark.parametrize("grey", [200, 215, 240])
def test_a_pale_board_against_the_sky_is_not_sky(grey):
    horizon = Box((70, 71), (-90, 90), (-0.2, 5), (90, 110, 90), contrast=0.3, grain_m=0.15)
    board = Box((14, 14.1), (0.4, 2.6), (2.8, 4.6), (grey, grey, grey), contrast=0)
    depth, truth = depth_of(world=World([horizon, board], camera=CAMERA))
    on_board = (np.abs(truth - 9.8) < 0.6) & (np.arange(CAMERA.height) < 100)[:, None]
    assert depth.shape == truth.shape
    assert np.isinf(depth[on_board]).mean() < 0.1
    assert np.isinf(depth[np.isinf(truth)]).mean() > 0.5
