"""Tells what kind of input the user gave, and makes a stream of frames of it."""

import logging
from collections.abc import Generator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Literal

from rail_recon.config import SourceSettings
from rail_recon.errors import RailReconError
from rail_recon.files import check_file
from rail_recon.records import Frame
from rail_recon.sources.calibration import read_calibration
from rail_recon.sources.folder import Pictures
from rail_recon.sources.pictures import PICTURE_SUFFIXES
from rail_recon.sources.recording import Recording, files_in, natural_order

log = logging.getLogger(__name__)

VIDEO_SUFFIXES = (".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".ts", ".mts", ".m2ts", ".mpg", ".mpeg", ".wmv")
BAG_SUFFIXES = (".bag", ".db3", ".mcap", ".db3.zstd", ".mcap.zstd")

Kind = Literal["video", "bag", "pictures"]


class Source:
    def __init__(self, name: str, recording: Recording, fps: float | None) -> None:
        self.name = name
        self.frame_count = recording.frame_count
        """As far as the input states it: a damaged one gives fewer."""
        self._recording, self._fps = recording, fps

    def frames(self) -> Generator[Frame, None, None]:
        """From the start, each time that it is called."""
        start_ns = None
        with closing(self._recording.shots()) as shots:
            for index, (position, stamp_ns, image, camera) in enumerate(shots):
                if self._fps:
                    start_ns = stamp_ns if start_ns is None else start_ns
                    stamp_ns = start_ns + round(position * 10**9 / self._fps)
                yield Frame(index, stamp_ns, image, camera)


def open_source(inputs: Sequence[Path], settings: SourceSettings) -> Source:
    """Several inputs are the parts of one ride. An input that gives no first frame fails here."""
    if not inputs:
        raise RailReconError("no input was given")
    if list(inputs) == sorted(inputs):  # As a shell's * leaves them, with 10 before 2.
        inputs = sorted(inputs, key=lambda path: (path.parent, natural_order(path)))
    contents = [_contents(path) for path in inputs]
    kinds = {kind for kind, _ in contents}
    if len(kinds) > 1:
        raise RailReconError(f"the inputs are of several kinds ({', '.join(sorted(kinds))}): they cannot be one ride")
    recording = _recording(kinds.pop(), [path for _, paths in contents for path in paths], settings)
    name = inputs[0].resolve().name + (f" and {len(inputs) - 1} more" if len(inputs) > 1 else "")
    with closing(recording.shots()) as shots:
        if next(shots, None) is None:
            raise RailReconError(f"{inputs[0]} has no frame that can be read")
    return Source(name, recording, settings.fps)


def _recording(kind: Kind, paths: Sequence[Path], settings: SourceSettings) -> Recording:
    if kind == "bag":
        from rail_recon.sources.bag_camera import BagCamera

        return BagCamera(paths, settings)
    calibration = read_calibration(settings.camera, settings.topic) if settings.camera else None
    if kind == "pictures":
        return Pictures(paths, calibration, settings)
    from rail_recon.sources.video import Videos

    return Videos(paths, calibration, settings)


def _contents(path: Path) -> tuple[Kind, list[Path]]:
    if not path.is_dir():
        check_file(path)
        name = path.name.lower()
        return "bag" if name.endswith(BAG_SUFFIXES) else "pictures" if name.endswith(PICTURE_SUFFIXES) else "video", [path]
    if files_in(path, BAG_SUFFIXES):
        return "bag", [path]
    videos, pictures = files_in(path, VIDEO_SUFFIXES), files_in(path, PICTURE_SUFFIXES)
    if videos and len(pictures) <= 2 * len(videos):  # Dash cameras keep a thumbnail beside each part.
        return "video", videos
    if pictures:
        return "pictures", pictures
    raise RailReconError(f"{path} holds no video, bag or pictures")
