"""From a decoded video frame to an upright picture, reduced before its colours are converted, which is cheapest."""

from dataclasses import replace

import av
import av.filter
import cv2
import numpy as np
from av.video.reformatter import VideoReformatter

from rail_recon.arrays import Array
from rail_recon.config import SourceSettings
from rail_recon.geometry.camera import Camera
from rail_recon.sources.calibration import camera_for
from rail_recon.sources.limits import check_size
from rail_recon.sources.rectifier import reduced_size

LEAST_REDUCTION = 0.95
"""A smaller change of size is left to the rectifier, which samples the picture once in any case."""

_TURNS = {1: cv2.ROTATE_90_COUNTERCLOCKWISE, 2: cv2.ROTATE_180, 3: cv2.ROTATE_90_CLOCKWISE}
_STORED_DOWN = ((0, 1), (1, 0), (0, -1), (-1, 0))
"""Where the stored picture's down points, after each number of turns."""


class PictureMaker:
    def __init__(self, calibration: Camera | None, pixel_aspect: float, settings: SourceSettings) -> None:
        self._calibration, self._pixel_aspect, self._settings = calibration, pixel_aspect, settings
        self._reformatter = VideoReformatter()
        self._field_filter: tuple[object, av.filter.Graph] | None = None

    def make(self, frame: av.VideoFrame) -> tuple[Array, Camera]:
        check_size(frame.width, frame.height, "the picture")
        turns = round(frame.rotation / 90) % 4
        if turns % 2:
            camera = camera_for(self._calibration, frame.height, frame.width, 1 / self._pixel_aspect)
        else:
            camera = camera_for(self._calibration, frame.width, frame.height, self._pixel_aspect)
        if frame.interlaced_frame:
            frame = self._top_field(frame)
            # Stretched back to full height, the field's lines lie half a line lower than they did.
            camera = replace(
                camera, cx=camera.cx + _STORED_DOWN[turns][0] / 2, cy=camera.cy + _STORED_DOWN[turns][1] / 2
            )
        width, height = reduced_size(camera, self._settings)
        if min(width / camera.width, height / camera.height) < LEAST_REDUCTION:
            camera = camera.resized(width, height)
        image = self._converted(frame, *((camera.height, camera.width) if turns % 2 else (camera.width, camera.height)))
        return (cv2.rotate(image, _TURNS[turns]) if turns else np.ascontiguousarray(image)), camera

    def _converted(self, frame: av.VideoFrame, width: int, height: int) -> Array:
        return self._reformatter.reformat(frame, width, height, "bgr24", interpolation="AREA", threads=1).to_ndarray()

    def _top_field(self, frame: av.VideoFrame) -> av.VideoFrame:
        """The two fields show different moments. One alone has no combs, and costs nothing to take."""
        form = frame.width, frame.height, frame.format.name
        if self._field_filter is None or self._field_filter[0] != form:
            graph = av.filter.Graph()
            source = graph.add("buffer", video_size=f"{form[0]}x{form[1]}", pix_fmt=form[2], time_base="1")
            graph.link_nodes(source, graph.add("field", "top"), graph.add("buffersink")).configure()
            self._field_filter = form, graph
        graph = self._field_filter[1]
        graph.vpush(frame)
        return graph.vpull()
