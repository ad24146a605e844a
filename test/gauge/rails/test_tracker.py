from dataclasses import replace
from functools import cache

import numpy as np
from track_pictures import View

from rail_recon.gauge.rails import RailTracker, tracker
from rail_recon.geometry.camera import Camera
from rail_recon.records import Frame

CAB = View(aside_m=0.3)
BLACK = np.zeros((360, 640, 3), np.uint8)
picture = cache(View.picture)


def ride(images, mask=None):
    rails = RailTracker()
    frames = (Frame(i, i, image, Camera.guess(*image.shape[1::-1]), mask) for i, image in enumerate(images))
    return [rails.track(frame) for frame in frames]


def on_the_heads(view, rails):
    return rails is not None and np.abs(view.errors_m(rails)[:30]).max() < 0.02


def test_every_frame_into_a_curve_past_a_check_rail_and_the_same_each_time():
    views = [replace(CAB, curvature=i / 3000, yaw_deg=-0.15 * i, check_rail=i > 5) for i in range(12)]
    images = [view.picture(seed) for seed, view in enumerate(views)]
    first, second = ride(images), ride(images)
    assert all(map(on_the_heads, views, first))
    assert all(np.array_equal(a.left, b.left) for a, b in zip(first, second, strict=True))


def test_nothing_while_blind_and_rails_again_at_once():
    later = replace(CAB, curvature=-1 / 400)
    found = ride([picture(CAB)] * 5 + [BLACK] * 45 + [picture(later)])
    assert found[5:50] == [None] * 45
    assert on_the_heads(later, found[50])


def test_a_route_that_no_longer_passes_beneath_the_camera_is_let_go():
    views = [replace(CAB, aside_m=0.3 + 0.06 * i, neighbours_m=(-0.06 * i,) * (i > 3)) for i in range(12)]
    assert on_the_heads(CAB, ride([picture(CAB)] * 50 + [view.picture() for view in views])[-1])


def test_a_pair_of_another_width_is_refused_once_the_mounting_is_learnt():
    found = ride([picture(CAB)] * 100 + [picture(replace(CAB, gauge_m=1.2))] * 60 + [picture(CAB)])
    assert found[100:160] == [None] * 60
    assert on_the_heads(CAB, found[-1])


def test_a_wrongly_learnt_pair_gives_way():
    found = ride([picture(replace(CAB, gauge_m=1.2))] * 10 + [picture(CAB)] * 40)
    assert on_the_heads(CAB, found[-1])


def test_into_snow_and_out_again():
    snow = replace(CAB, ground="snow")
    found = ride([picture(CAB)] * 30 + [picture(snow)] * 25 + [picture(CAB)] * 25)
    assert on_the_heads(snow, found[54])
    assert on_the_heads(CAB, found[-1])


def test_what_is_masked_is_not_looked_at():
    mask = np.full((360, 640), 255, np.uint8)
    mask[290:] = 0
    rails = ride([picture(CAB)] * 4, mask)[-1]
    assert on_the_heads(CAB, rails)
    assert rails.left[0, 1] < 300
    assert ride([picture(CAB)] * 4, np.zeros_like(mask)) == [None] * 4


def test_a_change_of_size_starts_afresh():
    larger = replace(CAB, size=(800, 450))
    assert on_the_heads(larger, ride([picture(CAB)] * 30 + [picture(larger)] * 2)[-1])


def test_a_road_gives_no_rails_and_is_seldom_searched(monkeypatch):
    searches, find_pairs = [], tracker.find_pairs
    monkeypatch.setattr(tracker, "find_pairs", lambda *arguments: searches.append(1) or find_pairs(*arguments))
    assert ride([picture(replace(CAB, ground="road"))] * 200) == [None] * 200
    assert len(searches) <= 15
