"""Tells what kind of input the user gave, and makes a stream of frames of it."""

import logging
import re
from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Literal

from rail_recon.config import SourceSettings
from rail_recon.errors import RailReconError
from rail_recon.files import check_file
from rail_recon.records import Frame
from rail_recon.sources.calibration import read_calibration
from rail_recon.sources.folder import Pictures, main_series
from rail_recon.sources.recording import (
    BAG_SUFFIXES,
    PICTURE_SUFFIXES,
    VIDEO_SUFFIXES,
    Loss,
    Recording,
    Shot,
    files_in,
    natural_order,
)

log = logging.getLogger(__name__)

MAX_LOSSES_AT_START = 50
MAX_LOSSES_NAMED = 5

Kind = Literal["video", "bag", "pictures"]


class Source:
    def __init__(self, name: str, recording: Recording, fps: float | None) -> None:
        self.name = name
        self.frame_count = recording.frame_count
        """As far as the input states it: a damaged one gives fewer."""
        self._recording, self._fps = recording, fps
        self._started: Iterator[Shot | Loss] | None = self._start()

    def frames(self) -> Generator[Frame, None, None]:
        """From the start, each time that it is called."""
        shots, self._started = self._started or self._start(), None
        lost, start_ns = 0, None
        for position, shot in enumerate(shots):
            if isinstance(shot, Loss):
                lost += 1
                if lost <= MAX_LOSSES_NAMED:
                    log.warning("Left out: %s", shot.reason)
                continue
            start_ns = shot.stamp_ns if start_ns is None else start_ns
            stamp_ns = start_ns + round(position * 10**9 / self._fps) if self._fps else shot.stamp_ns
            yield Frame(position - lost, stamp_ns, shot.image, shot.camera)
        if lost > MAX_LOSSES_NAMED:
            log.warning("%s: %d pictures were left out in all.", self.name, lost)

    def _start(self) -> Iterator[Shot | Loss]:
        """Reads up to the first usable picture, so that a bad input fails before anything is made of it."""
        shots = self._recording.shots()
        losses: list[Loss] = []
        for shot in islice(shots, MAX_LOSSES_AT_START):
            if isinstance(shot, Shot):
                return chain(losses, [shot], shots)
            losses.append(shot)
        raise RailReconError(losses[0].reason if losses else f"{self.name} has no frame that can be read")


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
    repeated, times = Counter(path.resolve() for path in inputs).most_common(1)[0]
    if times > 1:
        raise RailReconError(f"{repeated} is given {times} times")
    kind = kinds.pop()
    if settings.camera is None and kind != "bag" and inputs[0].is_dir():
        _mention_calibration(inputs[0])
    recording = _recording(kind, [path for _, paths in contents for path in paths], settings)
    name = (inputs[0].name or inputs[0].resolve().name) + (f" and {len(inputs) - 1} more" if len(inputs) > 1 else "")
    return Source(name, recording, settings.fps)


def _mention_calibration(folder: Path) -> None:
    for path in (folder / "camera.yaml", folder / "calib.txt"):
        if path.is_file():
            log.info("%s is not used unless it is given with --camera.", path)
            return


def _recording(kind: Kind, paths: Sequence[Path], settings: SourceSettings) -> Recording:
    if kind == "bag":
        from rail_recon.sources.bag_camera import BagCamera

        return BagCamera(paths, settings)
    calibration = read_calibration(settings.camera, settings.topic) if settings.camera else None
    if kind == "pictures":
        return Pictures(paths, calibration, timed=settings.fps is None)
    from rail_recon.sources.video import Videos

    return Videos(paths, calibration, settings)


def _contents(path: Path) -> tuple[Kind, list[Path]]:
    if path.is_dir():
        return _folder_contents(path)
    name = path.name.lower()
    if name == "metadata.yaml":
        return "bag", [path.parent]
    if not path.is_file():
        check_file(path)
    if name.endswith(BAG_SUFFIXES):
        return "bag", [path]
    return "pictures" if name.endswith(PICTURE_SUFFIXES) else "video", [path]


def _folder_contents(folder: Path) -> tuple[Kind, list[Path]]:
    if files_in(folder, BAG_SUFFIXES):
        return "bag", [folder]
    videos, pictures = files_in(folder, VIDEO_SUFFIXES), files_in(folder, PICTURE_SUFFIXES)
    if videos and len(pictures) <= 2 * len(videos):  # Dash cameras keep a thumbnail beside each part.
        _refuse_two_cameras(videos)
        return "video", videos
    if pictures:
        return "pictures", main_series(pictures)
    # The layouts of KITTI, EuRoC and TUM keep the pictures one folder down.
    inner = [path for path in sorted(folder.iterdir()) if path.is_dir() and path.name[0] != "."]
    inner = [path for path in inner if files_in(path, PICTURE_SUFFIXES + VIDEO_SUFFIXES + BAG_SUFFIXES)]
    if len(inner) == 1:
        return _folder_contents(inner[0])
    if inner:
        names = ", ".join(path.name for path in inner[:8])
        raise RailReconError(f"{folder} holds several folders of recordings ({names}): give the one that is meant")
    raise RailReconError(f"{folder} holds no video, bag or pictures")


def _refuse_two_cameras(videos: Sequence[Path]) -> None:
    """A dash camera names the front and the rear view of one minute alike, but for a letter."""
    by_number: dict[str, Path] = {}
    for video in videos:
        number = re.sub(r"\D", "", video.stem)
        twin = by_number.setdefault(number, video)
        if twin != video and (len(number) >= 3 or twin.stem == video.stem):
            raise RailReconError(
                f"{video.parent} holds {twin.name} and {video.name}, which look like two recordings of the same time: "
                "list the files of the forward camera"
            )
