"""Small videos and bags whose every picture tells its own number."""

from fractions import Fraction

import av
import cv2
import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

from rail_recon.config import SourceSettings
from rail_recon.sources import open_source

START_NS = 1_700_000_000_123_456_789
PERIOD_NS = 50_000_000
ROS1, ROS2 = get_typestore(Stores.ROS1_NOETIC), get_typestore(Stores.ROS2_JAZZY)


def picture(number, width=160, height=96):
    """Red at the top left, texture at the top right, and the number as six bars below."""
    image = np.full((96, 160, 3), 110, np.uint8)
    image[:40, :60] = (30, 60, 200)
    image[:40, 80:] = np.random.default_rng(number).integers(60, 190, (10, 20, 1)).repeat(4, 0).repeat(4, 1)
    for bit in range(6):
        image[48:, 8 + 24 * bit : 32 + 24 * bit] = 220 if number >> bit & 1 else 30
    return cv2.resize(image, (width, height), interpolation=cv2.INTER_NEAREST)


def number_of(image):
    height, width = image.shape[:2]
    return sum(int(image[height * 3 // 4, width * (20 + 24 * bit) // 160, 1] > 125) << bit for bit in range(6))


def frames_of(*inputs, **settings):
    return list(open_source(inputs, SourceSettings(**settings)).frames())


def numbers(frames):
    assert [frame.index for frame in frames] == list(range(len(frames)))
    return [number_of(frame.image) for frame in frames]


def stamps(frames):
    return [frame.stamp_ns for frame in frames]


def write_video(
    path, pictures, codec="libx264", pix_fmt="yuv420p", rate=20, ticks=None, prepare=None, muxer=None, sound=False,
    **options,
):  # fmt: skip
    """`ticks` are the frames' times in periods; `prepare` may change the stream."""
    with av.open(f"file:{path}", "w", options=muxer) as container:
        options = {"x265-params": "log-level=none:pools=none", **options} if codec == "libx265" else options
        stream = container.add_stream(codec, rate=rate, options=options)
        stream.height, stream.width = pictures[0].shape[:2]
        stream.pix_fmt, stream.thread_count = pix_fmt, 1
        audio = container.add_stream("aac", rate=48000, layout="mono") if sound else None
        if prepare:
            prepare(stream)
        for at, image in enumerate(pictures):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image), format="bgr24")
            frame.pts, frame.time_base = ticks[at] if ticks else at, 1 / Fraction(rate)
            container.mux(stream.encode(frame))
            if audio:
                noise = np.random.default_rng(at).uniform(-1, 1, (1, 48000 // rate)).astype(np.float32)
                samples = av.AudioFrame.from_ndarray(noise, format="fltp", layout="mono")
                samples.sample_rate, samples.pts = 48000, at * noise.size
                container.mux(audio.encode(samples))
        container.mux(stream.encode(None))
    return path


def header(stamp_ns, store=ROS2):
    stamp = store.types["builtin_interfaces/msg/Time"](*divmod(stamp_ns, 10**9))
    return store.types["std_msgs/msg/Header"](stamp=stamp, frame_id="camera", **({"seq": 0} if store is ROS1 else {}))


def image_message(image, stamp_ns=START_NS, encoding="bgr8", *, padding=0, size=None, store=ROS2):
    rows = np.pad(np.frombuffer(image.tobytes(), np.uint8).reshape(len(image), -1), ((0, 0), (0, padding)))
    width, height = size or image.shape[1::-1]
    big_endian = int(image.dtype.byteorder == ">")
    message_type = store.types["sensor_msgs/msg/Image"]
    return message_type(header(stamp_ns, store), height, width, encoding, big_endian, rows.shape[1], rows.ravel())


def compressed_message(image, stamp_ns=START_NS, form="jpeg", suffix=".jpg", store=ROS2):
    data = cv2.imencode(suffix, image)[1].ravel()
    return store.types["sensor_msgs/msg/CompressedImage"](header(stamp_ns, store), form, data)


def info_message(focal=150.0, distortion=(), *, size=(160, 96), binning=0, roi=(0, 0, 0, 0), store=ROS2):
    """Its projection matrix, for rectified pictures, has nine tenths of the focal length."""
    cx, cy = (size[0] - 1) / 2, (size[1] - 1) / 2
    matrix = np.array([focal, 0, cx, 0, focal, cy, 0, 0, 1.0]) * bool(focal)
    projection = np.array([0.9 * focal, 0, cx, 0, 0, 0.9 * focal, cy, 0, 0, 0, 1.0, 0])
    return store.types["sensor_msgs/msg/CameraInfo"](
        *(header(START_NS, store), size[1], size[0], "plumb_bob", np.array(distortion, float)),
        *(matrix, np.eye(3).ravel(), projection, binning, binning),
        store.types["sensor_msgs/msg/RegionOfInterest"](*roi, False),
    )


def camera_records(count=6, first=0, topic="/cab/image_raw", store=ROS2, stated=None):
    """Topic, time of recording and message. `stated` replaces the stamps in the headers."""
    records = []
    for at, number in enumerate(range(first, first + count)):
        stamp_ns = START_NS + number * PERIOD_NS
        message = image_message(picture(number), stated[at] if stated else stamp_ns, store=store)
        records.append((topic, stamp_ns + 7_000_000, message))
    return records


def write_bag(path, records, storage="SQLITE3", compression=None):
    """`storage` is ROS1, SQLITE3 or MCAP; `compression` is BZ2 or LZ4 for the first, else FILE, MESSAGE or STORAGE."""
    if storage == "ROS1":
        writer, store, serialize = rosbag1.Writer(path), ROS1, ROS1.serialize_ros1
        if compression:
            writer.set_compression(rosbag1.Writer.CompressionFormat[compression])
    else:
        writer = rosbag2.Writer(path, version=9, storage_plugin=rosbag2.StoragePlugin[storage])
        store, serialize = ROS2, ROS2.serialize_cdr
        if compression:
            writer.set_compression(rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD)
    with writer:
        connections = {}
        for topic, recorded_ns, message in sorted(records, key=lambda record: record[1]):
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, message.__msgtype__, typestore=store)
            writer.write(connections[topic], recorded_ns, serialize(message, message.__msgtype__))
    return path
