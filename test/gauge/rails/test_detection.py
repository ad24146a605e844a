from dataclasses import replace

import cv2
import numpy as np
import pytest
from track_pictures import View, random_view

from rail_recon.gauge.rails import find_rails


def assert_on_the_heads(view, rails, tolerance_m=0.02):
    assert rails is not None
    near = view.distances_m(rails) < 3 * view.distances_m(rails)[0]
    assert np.abs(view.errors_m(rails)[near]).max() < tolerance_m


@pytest.mark.parametrize("seed", range(12))
def test_any_cab_gives_the_spacing_of_the_heads_centres(seed):
    view = replace(random_view(np.random.default_rng(seed)), check_rail=seed % 2 == 1)
    rails = find_rails(view.picture(seed), view.gauge_m)
    assert_on_the_heads(view, rails)
    assert abs(np.diff(view.errors_m(rails)[:24]).mean()) < 0.002 * view.gauge_m


def test_both_rails_share_rows_from_the_bottom_edge_far_ahead():
    view = View(aside_m=0.4, curvature=1 / 400)
    rails = find_rails(view.picture())
    assert np.array_equal(rails.left[:, 1], rails.right[:, 1])
    assert rails.left[0, 1] == pytest.approx(359)
    assert (np.diff(rails.left[:, 1]) < 0).all()
    assert view.distances_m(rails)[-1] > 40


def test_a_trams_curve():
    view = View(gauge_m=1.0, height_m=2.1, curvature=-1 / 32, yaw_deg=5, field_of_view_deg=80)
    assert_on_the_heads(view, find_rails(view.picture(), 1.0))


@pytest.mark.parametrize("seed", range(3))
def test_dark_rails_in_snow(seed):
    view = replace(random_view(np.random.default_rng(seed)), ground="snow")
    assert_on_the_heads(view, find_rails(view.picture(), view.gauge_m))


def test_the_space_beside_a_camera_above_one_rail_is_not_the_track():
    view = View(height_m=3.6, aside_m=0.75, neighbours_m=(-4.0,))
    assert_on_the_heads(view, find_rails(view.picture()))


def test_between_two_routes_that_have_already_parted_there_is_no_answer():
    assert find_rails(View(turnout_m=-3.0).picture()) is None


def test_rails_begin_above_a_cab_frame_and_pass_a_wiper_and_a_caption():
    view = View()
    image = view.picture()
    image[310:] = 30
    cv2.line(image, (150, 310), (420, 190), (15, 15, 15), 8)
    cv2.putText(image, "12:45 87 km/h", (240, 290), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (255, 255, 255))
    rails = find_rails(image)
    assert_on_the_heads(view, rails)
    assert 270 < rails.left[0, 1] < 318


@pytest.mark.parametrize("size", [(320, 180), (2560, 1440)])
def test_grey_pictures_of_any_size_are_answered_in_their_own_pixels(size):
    view = View(aside_m=-0.3)
    grey = cv2.resize(cv2.cvtColor(view.picture(), cv2.COLOR_BGR2GRAY), size, interpolation=cv2.INTER_CUBIC)
    assert_on_the_heads(replace(view, size=size), find_rails(grey))


@pytest.mark.parametrize("height_m", [1.65, 3.5])
def test_lane_markings_are_no_rails(height_m):
    assert find_rails(View(ground="road", height_m=height_m).picture()) is None


def test_a_neighbouring_track_alone_is_not_the_ego_track():
    assert find_rails(View(aside_m=3.0, field_of_view_deg=90).picture()) is None


@pytest.mark.parametrize("shape", [(1, 1, 3), (360, 640, 3), (70, 9000, 3), (9000, 70), (2, 16000, 3)])
def test_noise_and_blank_pictures_of_any_shape_have_no_rails(shape):
    assert find_rails(np.random.default_rng(0).integers(0, 256, shape, np.uint8)) is None
    assert find_rails(np.zeros(shape, np.uint8)) is None
