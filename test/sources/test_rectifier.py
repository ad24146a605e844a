from dataclasses import replace

import cv2
import numpy as np
import pytest

from rail_recon.config import SourceSettings
from rail_recon.errors import RailReconError
from rail_recon.geometry.camera import Camera
from rail_recon.records import Frame
from rail_recon.sources.rectifier import Rectifier

SMALL = SourceSettings(max_width_px=320)
CAMERAS = {
    "halved": Camera(640, 360, 500, 500, 322, 175),
    "odd": Camera(1001, 707, 800, 800, 490, 360),
    "wide pixels": Camera(480, 360, 375, 500, 240, 180),
    "barrel": Camera(640, 360, 420, 424, 330, 170, "pinhole", (-0.3, 0.09, 0.002, -0.001, 0)),
    "pincushion": Camera(640, 360, 500, 500, 310, 190, "pinhole", (0.2, 0, 0, 0)),
    "folding": Camera(640, 360, 300, 300, 320, 180, "pinhole", (-0.35, 0, 0, 0, 0)),
    "rational": Camera(720, 464, 375, 376, 356, 235, "pinhole", (0.33, -0.07, 0, 0, -0.003, 0.73, -0.036, -0.02)),
    "fisheye": Camera(800, 600, 250, 250, 402, 297, "fisheye", (-0.02, 0.004, 0, 0)),
}


def grey_frame(camera, level=200):
    return Frame(3, 5, np.full((camera.height, camera.width, 3), level, np.uint8), camera)


def through_lens(camera, rays):
    project = cv2.fisheye.projectPoints if camera.lens == "fisheye" else cv2.projectPoints
    lens = np.array(camera.distortion or (0.0,) * 4)
    return project(rays[:, None], np.zeros(3), np.zeros(3), camera.matrix * 1.0, lens)[0].reshape(-1, 2)


@pytest.mark.parametrize("name", CAMERAS)
def test_points_land_where_the_new_camera_says_and_it_sees_only_the_picture(name):
    camera, rectifier = CAMERAS[name], Rectifier(SMALL)
    new = rectifier.rectify(grey_frame(camera)).camera
    assert (new.lens, new.distortion) == ("pinhole", ())
    assert new.fx == pytest.approx(new.fy, rel=0.002)
    assert new.width * new.height == pytest.approx(320 * 180, rel=0.02)
    rim = np.array([(x, y) for x in np.linspace(0, new.width - 1, 9) for y in np.linspace(0, new.height - 1, 9)])
    seen = through_lens(camera, new.rays(rim))
    assert (seen > -0.5).all()
    assert (seen < (camera.width - 0.5, camera.height - 0.5)).all()
    assert np.ptp(seen[:, 0]) > 0.5 * camera.width

    rows, columns = np.indices((camera.height, camera.width))
    pixels = np.random.default_rng(1).uniform(0.2, 0.8, (4, 2)) * (new.width, new.height)
    for pixel, (x, y) in zip(pixels, through_lens(camera, new.rays(pixels)), strict=True):
        spot = np.rint(250 * np.exp(-((columns - x) ** 2 + (rows - y) ** 2) / 14)).astype(np.uint8)
        moments = cv2.moments(rectifier.rectify(Frame(0, 0, cv2.merge([spot] * 3), camera)).image[..., 0])
        assert (moments["m10"] / moments["m00"], moments["m01"] / moments["m00"]) == pytest.approx(pixel, abs=0.12)


def test_a_picture_that_needs_nothing_is_passed_on():
    frame = grey_frame(Camera.guess(1226, 370))
    rectified = Rectifier(SourceSettings()).rectify(frame)
    assert rectified.image is frame.image
    assert (rectified.index, rectified.stamp_ns, rectified.camera, rectified.mask) == (3, 5, frame.camera, None)


@pytest.mark.parametrize("name", CAMERAS)
def test_rectifying_twice_changes_nothing(name):
    once = Rectifier(SMALL).rectify(grey_frame(CAMERAS[name]))
    twice = Rectifier(SMALL).rectify(once)
    assert twice.image is once.image
    assert twice.camera == once.camera


@pytest.mark.parametrize("width", [560, 640, 960, 1280])
def test_fine_stripes_do_not_alias(width):
    frame = grey_frame(Camera.guess(width, width * 9 // 16))
    frame.image[:, ::2] = 0
    assert np.abs(Rectifier(SMALL).rectify(frame).image[5:-5, 5:-5] - 100.0).max() < 12


def test_the_size_stays_when_the_camera_changes():
    rectifier = Rectifier(SMALL)
    for camera in (Camera.guess(640, 360), *CAMERAS.values(), Camera.guess(100, 100)):
        frame = rectifier.rectify(grey_frame(camera))
        assert frame.image.shape == (frame.camera.height, frame.camera.width, 3) == (180, 320, 3)
        assert frame.camera.focal_sigma == camera.focal_sigma


def test_masks_follow_the_picture(tmp_path):
    mask = np.full((180, 320), 255, np.uint8)
    mask[140:] = 0
    cv2.imwrite(str(tmp_path / "mask.png"), mask)
    frame, own = grey_frame(CAMERAS["barrel"]), np.ones((360, 640), np.uint8)
    frame.image[280:] = frame.image[:, :100] = own[:, :100] = 0
    rectifier = Rectifier(SourceSettings(max_width_px=320, mask=tmp_path / "mask.png"))
    rectified = rectifier.rectify(replace(frame, mask=own))
    clean = rectified.image[..., 0] == 200
    assert clean[rectified.mask > 0].all()
    assert (rectified.mask > 0).sum() > 0.98 * clean.sum()


@pytest.mark.parametrize(("shape", "level", "cause"), [((100, 100), 255, "not the shape"), ((90, 160), 0, "all black")])
def test_unusable_masks(tmp_path, shape, level, cause):
    cv2.imwrite(str(tmp_path / "mask.png"), np.full(shape, level, np.uint8))
    with pytest.raises(RailReconError, match=cause):
        Rectifier(SourceSettings(mask=tmp_path / "mask.png")).rectify(grey_frame(CAMERAS["halved"]))
