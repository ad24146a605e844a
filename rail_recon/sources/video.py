"""A video, or one ride that a camera split over several."""

import logging
import zlib
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter

from rail_recon.arrays import Array
from rail_recon.config import SourceSettings
from rail_recon.errors import RailReconError
from rail_recon.geometry.camera import Camera
from rail_recon.sources.calibration import camera_for
from rail_recon.sources.limits import MAX_FPS, MAX_SIDE_PX, check_size
from rail_recon.sources.recording import DEFAULT_PERIOD_NS, Shot
from rail_recon.sources.rectifier import reduced_size

log = logging.getLogger(__name__)

MAX_OVERLAP_FRAMES = 300
MAX_GAP_NS = 600 * 10**9
"""A longer step inside one file is a jump of the camera's clock."""

# Playlists and the like, which would make FFmpeg open other files or addresses, are not among these.
_CONTAINERS = "mov,matroska,avi,mpegts,mpeg,asf,flv,mxf,ogg,h264,hevc,yuv4mpegpipe"
_TURNS = {1: cv2.ROTATE_90_COUNTERCLOCKWISE, 2: cv2.ROTATE_180, 3: cv2.ROTATE_90_CLOCKWISE}


class Videos:
    def __init__(self, paths: Sequence[Path], calibration: Camera | None, settings: SourceSettings) -> None:
        self._paths, self._calibration, self._settings = paths, calibration, settings
        counts = []
        for path in paths:
            with _opened(path) as (container, stream):
                counts.append(_stated_frames(container, stream))
        self.frame_count = sum(counts) if all(counts) else None

    def shots(self) -> Generator[Shot, None, None]:
        position, last_ns, period_ns = 0, None, DEFAULT_PERIOD_NS
        tail: deque[int] = deque(maxlen=MAX_OVERLAP_FRAMES)
        for path in self._paths:
            offset_ns = None
            for stamp_ns, image, camera in _without_overlap(self._pictures(path), tail):
                if offset_ns is None:
                    offset_ns = (0 if last_ns is None else last_ns + period_ns) - stamp_ns
                elif last_ns is not None:
                    period_ns = stamp_ns + offset_ns - last_ns
                last_ns = stamp_ns + offset_ns
                yield Shot(position, last_ns, image, camera)
                position += 1

    def _pictures(self, path: Path) -> Iterator[tuple[int, Array, Camera]]:
        reformatter = VideoReformatter()
        with _opened(path) as (container, stream):
            pixel_aspect = float(stream.sample_aspect_ratio or 1)
            for stamp_ns, frame in _timed(_decoded(path, container, stream), stream):
                check_size(frame.width, frame.height, path)
                yield stamp_ns, *self._picture(frame, pixel_aspect, reformatter)

    def _picture(self, frame: av.VideoFrame, pixel_aspect: float, reformatter: VideoReformatter) -> tuple[Array, Camera]:
        """Upright and, as that is cheapest before the colours are converted, reduced already."""
        turns = round(frame.rotation / 90) % 4
        if turns % 2:
            camera = camera_for(self._calibration, frame.height, frame.width, 1 / pixel_aspect)
        else:
            camera = camera_for(self._calibration, frame.width, frame.height, pixel_aspect)
        size = reduced_size(camera, self._settings)
        if size[0] > 0.95 * camera.width and size[1] > 0.95 * camera.height:
            size = camera.width, camera.height  # The rectifier samples it once anyway, if it has to.
        else:
            camera = camera.resized(*size)
        width, height = size[::-1] if turns % 2 else size
        image = reformatter.reformat(frame, width, height, "bgr24", interpolation="AREA", threads=1).to_ndarray()
        return (cv2.rotate(image, _TURNS[turns]) if turns else np.ascontiguousarray(image)), camera


@contextmanager
def _opened(path: Path) -> Iterator[tuple[InputContainer, av.VideoStream]]:
    options = {"format_whitelist": _CONTAINERS, "protocol_whitelist": "file", "max_pixels": str(MAX_SIDE_PX**2)}
    try:
        container = av.open(f"file:{path}", options=options, metadata_errors="replace")
    except av.FFmpegError as error:
        raise RailReconError(f"{path} cannot be read as a video: {error.strerror}") from None
    with container:
        stream = container.streams.best("video")
        if not isinstance(stream, av.VideoStream) or stream.codec_context is None:
            raise RailReconError(f"{path} has no video that can be decoded")
        check_size(stream.width, stream.height, path)
        yield container, stream


def _stated_frames(container: InputContainer, stream: av.VideoStream) -> int:
    return stream.frames or round((container.duration or 0) / av.time_base * (stream.guessed_rate or 0))


def _decoded(path: Path, container: InputContainer, stream: av.VideoStream) -> Iterator[av.VideoFrame]:
    for packet in container.demux(stream):
        yield from packet.decode()


def _timed(frames: Iterator[av.VideoFrame], stream: av.VideoStream) -> Iterator[tuple[int, av.VideoFrame]]:
    for frame in frames:
        yield round(frame.pts * stream.time_base * 10**9), frame


def _without_overlap(pictures, tail):
    return pictures
