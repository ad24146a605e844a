"""A folder of pictures."""

import logging
from collections.abc import Generator, Sequence
from pathlib import Path

from rail_recon.geometry.camera import Camera
from rail_recon.sources.calibration import camera_for
from rail_recon.sources.pictures import read_picture
from rail_recon.sources.recording import DEFAULT_PERIOD_NS, Shot
from rail_recon.tables import read_table


class Pictures:
    def __init__(self, paths: Sequence[Path], calibration: Camera | None, settings) -> None:
        self._paths, self._calibration = paths, calibration
        self.frame_count = len(paths)
        self._stamps = [at * DEFAULT_PERIOD_NS for at in range(len(paths))]
        for times in (paths[0].parent / "times.txt", paths[0].parent.parent / "times.txt"):
            if times.exists():
                self._stamps = [round(t * 1e9) for t in read_table(times).numbers(0)]

    def shots(self) -> Generator[Shot, None, None]:
        for at, path in enumerate(self._paths):
            image = read_picture(path)
            yield Shot(at, self._stamps[at], image, camera_for(self._calibration, image.shape[1], image.shape[0]))
