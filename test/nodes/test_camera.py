"""The camera node alone, behind drivers of every kind."""

import itertools

import cv2
import numpy as np
import pytest
from ros_launch import Launch, wait_until
from ros_probe import BEST_EFFORT, LATCHED, RELIABLE, Driver, Probe
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CameraInfo, CompressedImage, Image

from rail_recon.geometry.camera import Camera
from rail_recon.nodes import topics
from rail_recon.nodes.health import ERROR
from rail_recon.nodes.messages import camera_info_message, header, image_message, image_pixels, stamp_of
from rail_recon.nodes.values import from_values
from rail_recon.records import Frame

pytestmark = pytest.mark.ros

TOPIC = "/front/image_raw"
WIDTH, HEIGHT = 64, 48
COLOUR = np.array([40, 120, 200], np.uint8)
PICTURE = np.tile(COLOUR, (HEIGHT, WIDTH, 1))
CALIBRATION = Camera(WIDTH, HEIGHT, 70.0, 70.0, 31.5, 23.5)
STAMPS = itertools.count(10**18, 10**6)


@pytest.fixture(scope="module")
def probe(network, tmp_path_factory):
    with (
        Probe("alone") as probe,
        Launch("train", tmp_path_factory.mktemp("camera"), only=[], namespace="alone") as launch,
    ):
        probe.listen(topics.SOURCE_IMAGE, topics.SOURCE.records)
        launch.start("camera", {"use_sim_time": True}, ["-r", f"/camera/image_raw:={TOPIC}"])
        probe.launch = launch
        yield probe


def raw(encoding, pixels, padding=0):
    rows = np.pad(pixels.reshape(HEIGHT, -1).view(np.uint8), ((0, 0), (0, padding)))
    return Image(height=HEIGHT, width=WIDTH, encoding=encoding, step=rows.shape[1], data=rows.tobytes())


def pass_through(probe, driver, message, accept=lambda frame: True):
    """Publishes the message again and again, until the node has made a frame of it."""
    first_ns = next(STAMPS)

    def frame():
        probe.launch.check_alive()
        message.header = header(next(STAMPS), "driver")
        driver.images.publish(message)
        pictures = {stamp_of(picture): picture for picture in probe.heard[topics.SOURCE_IMAGE.name][-9:]}
        for record in probe.records(topics.SOURCE.records)[-9:]:
            if record["stamp_ns"] > first_ns and record["stamp_ns"] in pictures:
                values = record | {"stamp_ns": str(record["stamp_ns"])}
                made = from_values(Frame, values, image=image_pixels(pictures[record["stamp_ns"]]), mask=None)
                if accept(made):
                    return made, record["world"]
        return None

    return wait_until(frame, "a frame")


def test_silence_is_explained_with_the_topics_that_there_are(probe):
    with Driver(probe, "/rear/image_raw"):
        wait_until(lambda: "/rear/image_raw" in probe.status("camera")["message"], "the diagnostic")
        status = probe.status("camera")
    assert status["level"] == ERROR
    assert f"No image on {TOPIC}" in status["message"]
    assert "QoS is not the cause" in status["message"]
    assert "source/image" not in status["message"]
    with Driver(probe, TOPIC, qos=BEST_EFFORT):
        wait_until(lambda: "best-effort" in probe.status("camera")["message"], "the diagnostic")
    assert f"No image on {TOPIC}" in probe.launch.log("camera")


def bayer():
    return np.tile(COLOUR[[[2, 1], [1, 0]]], (HEIGHT // 2, WIDTH // 2))


@pytest.mark.parametrize(
    ("message", "colour"),
    [
        (raw("bgr8", PICTURE, padding=8), COLOUR),
        (raw("rgb8", PICTURE[..., ::-1].copy()), COLOUR),
        (raw("mono8", PICTURE[..., 1].copy()), 120),
        (raw("mono16", np.full((HEIGHT, WIDTH), 200 * 257, np.uint16)), 200),
        (raw("bayer_rggb8", bayer()), COLOUR),
        (raw("yuv422", cv2.cvtColor(PICTURE, cv2.COLOR_BGR2YUV_UYVY)), COLOUR),
    ],
    ids=lambda value: getattr(value, "encoding", ""),
)
def test_raw_pictures_in_the_usual_encodings(probe, message, colour):
    with Driver(probe, TOPIC, info_qos=None) as driver:
        frame, _ = pass_through(probe, driver, message)
    np.testing.assert_allclose(frame.image, np.broadcast_to(colour, PICTURE.shape), atol=3)


@pytest.mark.parametrize("qos", [BEST_EFFORT, RELIABLE], ids=["best effort", "reliable"])
def test_a_compressed_sibling_topic_with_either_qos(probe, qos):
    message = CompressedImage(format="jpeg", data=cv2.imencode(".jpg", PICTURE)[1].tobytes())
    with Driver(probe, f"{TOPIC}/compressed", CompressedImage, qos, info_qos=None) as driver:
        frame, _ = pass_through(probe, driver, message)
    np.testing.assert_allclose(frame.image, PICTURE, atol=3)


def test_an_unusable_picture_is_named_and_the_node_goes_on(probe):
    with Driver(probe, TOPIC, info_qos=None) as driver:
        broken = raw("32FC7", PICTURE)
        broken.header = header(next(STAMPS), "driver")
        wait_until(lambda: driver.images.publish(broken) or "32FC7" in probe.status("camera")["message"], "the fault")
        pass_through(probe, driver, raw("bgr8", PICTURE))


def test_camera_info_that_is_absent_then_all_zeros_then_late_and_latched(probe):
    message = raw("bgr8", PICTURE)
    with Driver(probe, TOPIC, info_qos=RELIABLE) as driver:
        wait_until(driver.infos.get_subscription_count, "the subscription")
        driver.infos.publish(CameraInfo())
        guessed, first_world = pass_through(probe, driver, message)
    assert not guessed.camera.focal_known
    with Driver(probe, TOPIC, info_qos=LATCHED) as driver:
        driver.infos.publish(camera_info_message(header(0, ""), CALIBRATION))
        frame, world = pass_through(probe, driver, message, lambda frame: frame.camera.focal_known)
    assert frame.camera.fx == 70
    assert world != first_world


def test_a_picture_without_a_stamp_takes_the_simulated_time(probe):
    now_ns = next(STAMPS) + 10**12
    clock = probe.node.create_publisher(Clock, "/clock", RELIABLE)

    def stamped():
        clock.publish(Clock(clock=header(now_ns, "").stamp))
        driver.images.publish(image_message(header(0, "driver"), PICTURE))
        return any(record["stamp_ns"] == now_ns for record in probe.records(topics.SOURCE.records)[-9:])

    with Driver(probe, TOPIC, info_qos=None) as driver:
        wait_until(stamped, "a frame at the simulated time")


def test_a_wrong_parameter_stops_the_node_with_its_name(network, tmp_path):
    faults = {
        "camera": ("source.topic", "/cab-camera/image"),
        "reconstruction": ("gauge.gauge_m", 1435),
        "gauge": ("gauge.guage_m", 1.0),
        "mapper": ("min_free_mb", -1),
    }
    with Launch("train", tmp_path, only=[], namespace="wrong", out=tmp_path) as launch:
        for node, (name, value) in faults.items():
            launch.start(node, {name: value})
        assert set(launch.wait().values()) == {1}
        for node, (name, _) in faults.items():
            (line,) = launch.log(node).splitlines()
            assert name in line
