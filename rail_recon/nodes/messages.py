"""Arrays and records as standard messages, and back."""

from collections.abc import Mapping
from typing import Any

import cv2
import numpy as np
from builtin_interfaces.msg import Time
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from geometry_msgs.msg import Point, Pose, Quaternion, Transform, TransformStamped, Vector3
from sensor_msgs.msg import CameraInfo, Image, PointCloud2, PointField
from std_msgs.msg import Header

from rail_recon.arrays import Array
from rail_recon.geometry.camera import Camera
from rail_recon.records import Frame
from rail_recon.runs.pose_text import pose_fields

UNSCALED_WORLD, UNSCALED_CAMERA = "unscaled_world", "unscaled_camera"
"""Frames that TF does not know, so that no tool mixes the backbone's units with metres."""

_ENCODINGS = {"bgr8": (np.uint8, 3), "bgra8": (np.uint8, 4), "32FC1": (np.float32, 1)}
_ENCODING_BY_CHANNELS = {channels: encoding for encoding, (_, channels) in _ENCODINGS.items()}


def header(stamp_ns: int, frame_id: str) -> Header:
    seconds, nanoseconds = divmod(int(stamp_ns), 10**9)
    return Header(stamp=Time(sec=seconds, nanosec=nanoseconds), frame_id=frame_id)


def stamp_of(message: Any) -> int:
    stamp = message.header.stamp
    return int(stamp.sec * 10**9 + stamp.nanosec)


def image_message(head: Header, pixels: Array) -> Image:
    """Of (h, w, 3) blue-green-red, the same with alpha, or (h, w) floats."""
    height, width = pixels.shape[:2]
    encoding = _ENCODING_BY_CHANNELS[pixels.size // (height * width)]
    pixels = np.ascontiguousarray(pixels, _ENCODINGS[encoding][0])
    message = Image(header=head, height=height, width=width, encoding=encoding, step=pixels.nbytes // height)
    _fill(message, pixels)
    return message


def image_pixels(message: Any) -> Array:
    """The inverse of `image_message`, without a copy."""
    element, channels = _ENCODINGS[message.encoding]
    pixels = np.frombuffer(message.data, element).reshape(message.height, message.width, channels)
    return pixels if channels > 1 else pixels[..., 0]


def picture_message(head: Header, frame: Frame) -> Image:
    return image_message(head, frame.image if frame.mask is None else cv2.merge([frame.image, frame.mask]))


def picture_arrays(message: Any) -> dict[str, Array | None]:
    """A frame's `image` and `mask`."""
    pixels = image_pixels(message)
    if pixels.shape[2] == 3:
        return {"image": pixels, "mask": None}
    return {"image": cv2.cvtColor(pixels, cv2.COLOR_BGRA2BGR), "mask": cv2.extractChannel(pixels, 3)}


def depth_message(head: Header, depth: Array) -> Image:
    """REP 118 marks unknown depth with NaN, where the records have 0."""
    return image_message(head, np.where(depth > 0, depth, np.float32(np.nan)))


def depth_array(message: Any) -> Array:
    depth: Array = np.fmax(image_pixels(message), np.float32(0))
    return depth


def camera_info_message(head: Header, camera: Camera) -> CameraInfo:
    """Of a rectified picture."""
    return CameraInfo(
        header=head,
        width=int(camera.width),
        height=int(camera.height),
        distortion_model="plumb_bob",
        d=[0.0] * 5,
        k=camera.matrix.astype(float).ravel(),
        r=np.eye(3).ravel(),
        p=(camera.matrix @ np.eye(3, 4)).ravel(),
    )


def cloud_message(head: Header, points: Array, colours: Array | None = None) -> PointCloud2:
    """Float32 x, y and z and, from red-green-blue `colours`, an `rgb` packed as PCL and RViz read it."""
    names = ("x", "y", "z") if colours is None else ("x", "y", "z", "rgb")
    rows = np.zeros((len(points), len(names)), np.float32)
    rows[:, :3] = points
    if colours is not None:
        rows.view(np.uint8)[:, 12:15] = colours[:, ::-1]
    fields = [PointField(name=name, offset=4 * i, datatype=PointField.FLOAT32, count=1) for i, name in enumerate(names)]
    message = PointCloud2(
        header=head, height=1, width=len(rows), fields=fields, point_step=4 * len(names), row_step=rows.nbytes
    )
    message.is_dense = bool(np.isfinite(rows[:, :3]).all())
    _fill(message, rows)
    return message


def cloud_points(message: Any) -> Array:
    return np.frombuffer(message.data, np.float32).reshape(-1, len(message.fields))[:, :3].astype(np.float64)


def cloud_colours(message: Any) -> Array:
    return np.frombuffer(message.data, np.uint8).reshape(-1, message.point_step)[:, 14:11:-1]


def point_message(position: Array) -> Point:
    x, y, z = map(float, position)
    return Point(x=x, y=y, z=z)


def pose_message(a_from_b: Array) -> Pose:
    x, y, z, w = map(float, pose_fields(a_from_b)[3:])
    return Pose(position=point_message(a_from_b[:3, 3]), orientation=Quaternion(x=x, y=y, z=z, w=w))


def vector_message(vector: Array) -> Vector3:
    x, y, z = map(float, vector)
    return Vector3(x=x, y=y, z=z)


def transform_message(head: Header, child: str, parent_from_child: Array) -> TransformStamped:
    rotation = pose_message(parent_from_child).orientation
    transform = Transform(translation=vector_message(parent_from_child[:3, 3]), rotation=rotation)
    return TransformStamped(header=head, child_frame_id=child, transform=transform)


def record_message(head: Header, name: str, values: Mapping[str, str], **status: Any) -> DiagnosticArray:
    pairs = [KeyValue(key=key, value=value) for key, value in values.items()]
    return DiagnosticArray(header=head, status=[DiagnosticStatus(name=name, values=pairs, **status)])


def record_values(message: Any) -> dict[str, str]:
    return {pair.key: pair.value for pair in message.status[0].values}


def _fill(message: Any, array: Array) -> None:
    # Assigning to `data` would check every byte in Python: 400 ms for a 1080p picture.
    message.data.frombytes(array.reshape(-1).view(np.uint8).data)
