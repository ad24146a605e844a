import array

import cv2
import numpy as np
import pytest
from recordings import ROS1, compressed_message, image_message, info_message, picture

from rail_recon.errors import RailReconError
from rail_recon.geometry.camera import Camera
from rail_recon.sources.messages import camera_from_info, decode_image

BGR = picture(21)
GREY = BGR[..., 1]
RED = (30, 60, 200)


def mosaic(pattern):
    cells = np.empty_like(GREY)
    for at, colour in enumerate(pattern):
        cells[at // 2 :: 2, at % 2 :: 2] = BGR[at // 2 :: 2, at % 2 :: 2, "bgr".index(colour)]
    return cells


@pytest.mark.parametrize("padding", [0, 5])
@pytest.mark.parametrize(
    ("encoding", "stored", "expected"),
    [
        ("bgr8", BGR, BGR),
        ("8UC3", BGR, BGR),
        ("rgb8", BGR[..., ::-1], BGR),
        ("bgra8", BGR[..., [0, 1, 2, 0]], BGR),
        ("rgba8", BGR[..., [2, 1, 0, 0]], BGR),
        ("rgb16", BGR[..., ::-1].astype(np.uint16) * 257, BGR),
        ("mono8", GREY, BGR[..., [1, 1, 1]]),
        ("mono16", GREY.astype(np.uint16) * 257, BGR[..., [1, 1, 1]]),
        ("mono16", np.rint(GREY / 255 * 4095).astype(">u2"), BGR[..., [1, 1, 1]]),
    ],
)
def test_plain_encodings_are_exact(encoding, stored, expected, padding):
    image = decode_image(image_message(stored, encoding=encoding, padding=padding))
    assert image.dtype == np.uint8
    assert np.array_equal(image, expected)


@pytest.mark.parametrize("pattern", ["rggb", "bggr", "gbrg", "grbg"])
def test_bayer_patterns(pattern):
    cells = mosaic(pattern)
    for message in (
        image_message(cells, encoding=f"bayer_{pattern}8", padding=3),
        image_message(cells.astype(np.uint16) * 257, encoding=f"bayer_{pattern}16"),
        compressed_message(cells, form=f"bayer_{pattern}8; png compressed ", suffix=".png"),
    ):
        assert tuple(decode_image(message)[20, 30]) == RED


@pytest.mark.parametrize("padding", [0, 8])
@pytest.mark.parametrize(
    ("encoding", "order"),
    [("yuv422", "uyvy"), ("uyvy", "uyvy"), ("yuv422_yuy2", "yuyv"), ("yuyv", "yuyv"), ("nv12", "uv"), ("nv21", "vu")],
)
def test_yuv(encoding, order, padding):
    planes = cv2.cvtColor(np.full((2, 2, 3), RED, np.uint8), cv2.COLOR_BGR2YUV_I420).ravel()
    cell = np.array([planes[{"y": 0, "u": 4, "v": 5}[letter]] for letter in order], np.uint8)
    stored = np.tile(cell, (32, 32))
    if len(order) == 2:
        stored = np.vstack([np.full((32, 64), planes[0]), stored[:16]])
    image = decode_image(image_message(stored, encoding=encoding, size=(64, 32), padding=padding))
    assert image.shape == (32, 64, 3)
    assert np.abs(image.astype(int) - RED).max() <= 2


def test_compressed_colour_and_grey():
    for form in ("jpeg", "rgb8; jpeg compressed bgr8"):
        assert decode_image(compressed_message(BGR, form=form))[20, 30] == pytest.approx(RED, abs=3)
    assert decode_image(compressed_message(GREY))[20, 30] == pytest.approx((60, 60, 60), abs=2)


def test_data_as_rclpy_holds_it():
    for message in (image_message(BGR), compressed_message(BGR, form="png", suffix=".png")):
        message.data = array.array("B", message.data.tobytes())
        assert np.array_equal(decode_image(message), BGR)


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (image_message(GREY.astype(np.float32), encoding="32FC1"), "encoding '32FC1'"),
        (image_message(GREY, encoding="bgr8"), "not 160 x 96 pixels of bgr8"),
        (image_message(GREY, encoding="mono8", size=(50000, 50000)), "8192"),
        (image_message(BGR[:, :33, :2], encoding="yuyv"), "cannot be yuyv"),
        (compressed_message(GREY, form="16UC1; compressedDepth png"), "depth"),
    ],
)
def test_unusable_messages_name_the_cause(message, cause):
    with pytest.raises(RailReconError, match=cause):
        decode_image(message)


def test_camera_info():
    lens = (-0.2, 0.05, 0, 0, 0)
    raw = Camera(160, 96, 150, 150, 79.5, 47.5, distortion=lens)
    assert camera_from_info(info_message(150, lens)) == camera_from_info(info_message(150, lens, store=ROS1)) == raw
    assert camera_from_info(info_message(150, lens), "/direct/image_raw") == raw
    assert camera_from_info(info_message(150, lens), "/cab/image_rect_color") == Camera(160, 96, 135, 135, 79.5, 47.5)
    assert camera_from_info(info_message(0)) is None


def test_camera_info_with_a_region_and_binning():
    info = info_message(150, binning=2, roi=(20, 10, 60, 100))
    assert camera_from_info(info) == Camera(50, 30, 75, 75, 29.5, 18.5)
