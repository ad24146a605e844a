"""A ride as a train would have recorded it."""

from itertools import islice

import cv2
import numpy as np
from rosbags.rosbag2 import Writer
from rosbags.typesys import Stores, get_typestore

from rail_recon import demo
from rail_recon.config import SourceSettings
from rail_recon.sources import open_source

START_NS = 1_750_000_000 * 10**9
METRES_PER_DEGREE = (111_229.0, 71_696.0)
"""North and east, at 50 degrees north."""


def ride_frames(video=demo.VIDEO, count=None):
    """Of a video that has its camera.yaml beside it."""
    return islice(open_source([video], SourceSettings(camera=video.with_name("camera.yaml"))).frames(), count)


def write_bag(path, video=demo.VIDEO, count=None):
    """JPEG pictures, CameraInfo, and NavSatFix made of the truth.tum beside the video."""
    store = get_typestore(Stores.ROS2_HUMBLE)
    truth = np.loadtxt(video.with_name("truth.tum"))
    kinds = {
        "/camera/image_raw/compressed": "CompressedImage",
        "/camera/camera_info": "CameraInfo",
        "/gnss/fix": "NavSatFix",
    }

    def make(kind, *fields):
        return store.types[kind.replace("/", "/msg/")](*fields)

    with Writer(path, version=8) as bag:
        links = [bag.add_connection(topic, f"sensor_msgs/msg/{kind}", typestore=store) for topic, kind in kinds.items()]
        for frame in ride_frames(video, count):
            stamp_ns, camera = START_NS + frame.stamp_ns, frame.camera
            head = make("std_msgs/Header", make("builtin_interfaces/Time", *divmod(stamp_ns, 10**9)), "driver")
            jpeg = cv2.imencode(".jpg", frame.image, [cv2.IMWRITE_JPEG_QUALITY, 95])[1].ravel()
            matrices = camera.matrix.ravel(), np.eye(3).ravel(), (camera.matrix @ np.eye(3, 4)).ravel()
            lens = camera.height, camera.width, "plumb_bob", np.zeros(5), *matrices
            east, north, up = truth[frame.index, 1:4]
            place = 50 + north / METRES_PER_DEGREE[0], 8 + east / METRES_PER_DEGREE[1], up
            messages = (
                make("sensor_msgs/CompressedImage", head, "jpeg", jpeg),
                make(
                    "sensor_msgs/CameraInfo", head, *lens, 0, 0, make("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False)
                ),
                make("sensor_msgs/NavSatFix", head, make("sensor_msgs/NavSatStatus", 2, 1), *place, np.zeros(9), 0),
            )
            for link, message in zip(links, messages, strict=True):
                bag.write(link, stamp_ns, store.serialize_cdr(message, link.msgtype))
    return path
