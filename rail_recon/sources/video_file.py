"""One video file: all the frames that can be decoded, with their times."""

import logging
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from fractions import Fraction
from pathlib import Path

import av
from av.container import InputContainer

from rail_recon.errors import RailReconError
from rail_recon.files import check_file
from rail_recon.sources.clock import Clock
from rail_recon.sources.limits import MAX_FPS, MAX_SIDE_PX, check_size
from rail_recon.sources.recording import DEFAULT_FPS
from rail_recon.sources.unfinished_mp4 import is_unfinished, salvaged_packets

log = logging.getLogger(__name__)

THREADED_FROM_PIXELS = 1920 * 1200
"""Threads cost processor time, and pay only where one of them cannot keep up."""

_OPTIONS = {
    # No playlist formats: they would have FFmpeg open other files and addresses.
    "format_whitelist": "mov,matroska,avi,mpegts,mpeg,asf,flv,mxf,ogg,h264,hevc,yuv4mpegpipe",
    "protocol_whitelist": "file",
    "max_pixels": str(MAX_SIDE_PX**2),
}


class VideoFile:
    def __init__(self, path: Path, before: "VideoFile | None" = None, *, any_rate: bool = False) -> None:
        """`before` is the ride's previous part, whose codec settings can decode an MP4 that never got its own."""
        check_file(path)
        self.path = self._described_by = path
        if is_unfinished(path):
            if before is None or before._codec not in ("h264", "hevc") or "mp4" not in before._format:
                raise RailReconError(
                    f"{path} was cut off before its index was written: "
                    "it can be read only after the part that the camera recorded before it, in one command"
                )
            self._described_by = before._described_by
        with _open(self._described_by) as container:
            stream = _video_stream(container, path)
            self._codec: str = stream.codec_context.name
            self._format: str = container.format.name
            self.fps = stream.guessed_rate
            self.pixel_aspect = float(stream.sample_aspect_ratio or 1)
            self.duration_s, self.created_s, self.frame_count = 0.0, 0.0, 0
            if self._described_by == path:
                self.duration_s, self.created_s = _duration_s(container, stream), _created_s(container)
                self.frame_count = stream.frames or round(self.duration_s * (self.fps or 0))
            rate = stream.average_rate or self.fps or 0
        if rate > MAX_FPS and not any_rate:
            raise RailReconError(
                f"{path} states {float(rate):g} frames a second, past the limit of {MAX_FPS}: give --fps"
            )

    def frames(self) -> Iterator[tuple[int, av.VideoFrame]]:
        """Stamps rise from about 0. A warning at the end tells of damage."""
        period = 1 / Fraction(self.fps or DEFAULT_FPS)
        clock, first, stamp_ns, faults = Clock(str(self.path)), None, 0, list[object]()
        with _open(self._described_by) as container:
            stream = _video_stream(container, self.path)
            for count, frame in enumerate(self._decoded(container, stream, faults)):
                # AVI stores no time of showing, but its frames come out of the decoder in step with their dts.
                ticks = frame.dts if self._format == "avi" else frame.pts
                stated_ns = None
                if ticks is not None and stream.time_base:
                    first = ticks if first is None else first
                    stated_ns = _exact_ns((ticks - first) * stream.time_base, stream.time_base, period)
                elif count == 0 and self._described_by == self.path:
                    log.info(
                        "%s has no time stamps: taking %g frames a second. Set another with --fps.",
                        self.path,
                        1 / period,
                    )
                stamp_ns = clock.stamp(stated_ns, round(count * period * 10**9))
                yield stamp_ns, frame
        decoded_s = stamp_ns / 1e9 + period
        if faults or self._described_by != self.path or self.duration_s - decoded_s > max(0.25, 3 * period):
            log.warning("%s is cut off or damaged: using the %.1f s that can be decoded.", self.path, decoded_s)

    def _decoded(
        self, container: InputContainer, stream: av.VideoStream, faults: list[object]
    ) -> Iterator[av.VideoFrame]:
        decoder = stream.codec_context
        decoder.options = {"max_pixels": _OPTIONS["max_pixels"]}
        if stream.width * stream.height > THREADED_FROM_PIXELS:
            decoder.thread_type = "FRAME"
        else:
            decoder.thread_count = 1
        whole = self._described_by == self.path
        packets = container.demux(stream) if whole else salvaged_packets(self.path, self._codec)
        for packet in _until_the_end(packets, faults):
            try:
                frames = decoder.decode(packet)
            except av.FFmpegError as error:
                faults[:] = [error]
                continue
            for frame in frames:
                if frame.is_corrupt:
                    faults[:] = ["corrupt frame"]
                yield frame


def _until_the_end(packets: Iterator[av.Packet], faults: list[object]) -> Iterator[av.Packet | None]:
    """The last is None, which makes the decoder give up the frames that it holds."""
    try:
        for packet in packets:
            if packet.is_corrupt:
                faults[:] = ["corrupt packet"]
            if packet.size:
                yield packet
    except av.FFmpegError as error:
        faults[:] = [error]
    yield None


def _open(path: Path) -> InputContainer:
    try:
        return av.open(f"file:{path}", options=_OPTIONS, metadata_errors="replace")
    except av.FFmpegError as error:
        reason = error.strerror if isinstance(error, OSError) else "it is damaged, or in no known format"
        raise RailReconError(f"{path} cannot be read as a video: {reason}") from None


def _video_stream(container: InputContainer, path: Path) -> av.VideoStream:
    stream = container.streams.best("video")
    if not isinstance(stream, av.VideoStream) or stream.codec_context is None:
        raise RailReconError(f"{path} has no video that can be decoded")
    check_size(stream.width, stream.height, path)
    return stream


def _duration_s(container: InputContainer, stream: av.VideoStream) -> float:
    """The video's own, as the sound may go on for longer; 0 where the file does not say."""
    if stream.duration and stream.time_base:
        return float(stream.duration * stream.time_base)
    return (container.duration or 0) / av.time_base if len(container.streams) == 1 else 0.0


def _created_s(container: InputContainer) -> float:
    with suppress(KeyError, ValueError):
        return datetime.fromisoformat(container.metadata["creation_time"].replace("Z", "+00:00")).timestamp()
    return 0.0


def _exact_ns(time: Fraction, tick: Fraction, period: Fraction) -> int:
    """Matroska rounds times to milliseconds, which at 30 frames a second would shake the speed by 2%."""
    on_beat = round(time / period) * period
    return round((on_beat if abs(on_beat - time) < tick else time) * 10**9)
