"""The mapper node: placements and depth in; a run folder, metric depth, clouds and findings out."""

import logging
import shutil
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from rail_recon.errors import RailReconError
from rail_recon.nodes import messages, topics
from rail_recon.nodes.base import publish_if_read, run
from rail_recon.nodes.chain import ChainNode
from rail_recon.nodes.health import ERROR
from rail_recon.nodes.links import Inlet, Parcel
from rail_recon.nodes.messages import header, record_message
from rail_recon.nodes.values import as_text, from_values, to_values
from rail_recon.records import DepthMap, Keyframe, Placement
from rail_recon.runs.joiner import Joiner
from rail_recon.runs.recorder import Recorder, WriteError
from rail_recon.runs.staging import check_free
from rail_recon.survey.cloud import keyframe_cloud
from rail_recon.survey.envelope import Envelope
from rail_recon.survey.results import Cloud, SurveyUpdate

DISK_CHECK_S = 1.0
RETRY_S = 30.0
"""After a failed write, the time before another folder is tried."""

log = logging.getLogger(__name__)


class MapperNode(ChainNode):
    name = "mapper"
    grace_s = 3.0
    keeps_backlog = True

    def __init__(self, node: Any) -> None:
        super().__init__(node, topics.PLACEMENTS, topics.UNSCALED_PLACEMENTS)
        self.inlets.append(Inlet(self, topics.DEPTH_MAPS, self._add_depth))
        self._depth, self._depth_info, self._cloud, self._tiles, self._findings, self._run = map(
            self.publisher, (topics.DEPTH, topics.DEPTH_INFO, topics.CLOUD, topics.TILES, topics.FINDINGS, topics.RUN)
        )
        self.serve("save", self._save)
        if self.options.replay and self.options.out is None:
            raise RailReconError("replay needs out, the run folder")
        self._out = (self.options.out or Path.home() / "rail_recon_runs").absolute()
        self._joiners: dict[str, Joiner] = {}
        self._recorder: Recorder | None = None
        self._latest: Parcel | None = None
        self._world_start_ns = 0
        self._unsaved = False
        self._disk_due_s = self._retry_at_s = 0.0
        self._has_room = False

    def load(self) -> None:
        Envelope(self.settings.survey)  # A bad profile stops the node now, and not at the first scale.
        if self.options.replay:
            check_free(self._out)
        self._watch_disk()

    def begin(self, first: Parcel) -> None:
        self._world_start_ns = first.stamp_ns
        self.health.values["world"] = first.world

    def process(self, parcel: Parcel) -> None:
        placement = from_values(Placement, parcel.values)
        self._latest = parcel
        self._watch_disk()
        if self._recorder is None and self._has_room and time.monotonic() >= self._retry_at_s:
            self._open(parcel)
        self._record(lambda recorder: recorder.add_placement(placement))
        self._add_keyframe(self._joiner(_reconstruction_of(parcel)).add_placement(placement))
        self.health.count_frame(parcel.arrival_ns)

    def idle(self) -> None:
        super().idle()
        self._watch_disk()
        if self._unsaved:
            self._record(Recorder.flush)
            self._unsaved = False

    def end(self) -> None:
        self._close()
        self._latest = None

    def _add_depth(self, parcel: Parcel) -> None:
        depth_map = from_values(
            DepthMap,
            parcel.values,
            depth=messages.depth_array(parcel.parts[topics.UNSCALED_DEPTH.name]),
            confidence=messages.image_pixels(parcel.parts[topics.CONFIDENCE.name]),
            **messages.picture_arrays(parcel.parts[topics.DEPTH_PICTURE.name]),
        )
        keyframe = self._joiner(parcel.world).add_depth(depth_map)
        current = self._latest and _reconstruction_of(self._latest) == parcel.world
        if current and parcel.stamp_ns >= self._world_start_ns:
            self._add_keyframe(keyframe)

    def _joiner(self, world: str) -> Joiner:
        """One for each of the last two worlds: the next one's depth comes before the gauge has begun it."""
        if world not in self._joiners:
            self._joiners = dict(list(self._joiners.items())[-1:]) | {world: Joiner()}
        return self._joiners[world]

    def _add_keyframe(self, keyframe: Keyframe | None) -> None:
        if keyframe is None:
            return
        if keyframe.placement.metric:
            head = header(keyframe.placement.stamp_ns, self.options.camera_frame)
            publish_if_read(self._depth, lambda: messages.depth_message(head, keyframe.depth_m))
            publish_if_read(self._depth_info, lambda: messages.camera_info_message(head, keyframe.depth_camera))
            publish_if_read(
                self._cloud, lambda: self._cloud_message(keyframe.placement.stamp_ns, keyframe_cloud(keyframe))
            )
        if self._recorder and keyframe.placement.stamp_ns >= self._opened_by.stamp_ns:
            self._record(lambda recorder: recorder.add_keyframe(keyframe))

    def _open(self, first: Parcel) -> None:
        folder = self._out
        if not self.options.replay:
            # The gauge's part of the world's name keeps folders apart on a computer whose clock starts anew each day.
            folder /= f"{time.strftime('%Y-%m-%d_%H%M%S')}_{first.world.rpartition('/')[2]}"
        try:
            self._recorder = Recorder(
                folder, self.settings, backbone=first.values["backbone"], source=first.values["source"]
            )
        except RailReconError as error:
            self._give_up(error)
            return
        self._opened_by, self._frames_before = first, self.health.frames
        log.info("Writing %s", folder)
        self.health.values["folder"] = str(folder)
        self.health.report("writing", None)
        self._announce(folder, finished=False)

    def _close(self) -> None:
        def finish(recorder: Recorder) -> SurveyUpdate:
            elapsed_s = (time.time_ns() - self._opened_by.arrival_ns) / 1e9
            recorder.finish((self.health.frames - self._frames_before) / elapsed_s if elapsed_s > 0 else None)
            return recorder.last_update

        self._record(finish)
        if self._recorder:
            log.info("Finished %s", self._recorder.path / "report.html")
            self._announce(self._recorder.path, finished=True)
        self._recorder = None

    def _record(self, write: Callable[[Recorder], SurveyUpdate | None]) -> None:
        if self._recorder is None:
            return
        try:
            update = write(self._recorder)
        except WriteError as error:
            self._give_up(error)
            return
        self._unsaved = True
        last = self._recorder.last_placement
        if update and last and last.metric:
            self._publish(update, last.stamp_ns)

    def _give_up(self, error: RailReconError) -> None:
        if self.options.replay:
            raise error
        self._recorder, self._retry_at_s = None, time.monotonic() + RETRY_S
        self.health.report("writing", str(error), ERROR, logged=True)

    def _watch_disk(self) -> None:
        """Finish the run while there is still room for its report, and start another only with twice that room."""
        if time.monotonic() < self._disk_due_s:
            return
        self._disk_due_s = time.monotonic() + DISK_CHECK_S
        free_mb = shutil.disk_usage(next(path for path in (self._out, *self._out.parents) if path.exists())).free / 1e6
        self.health.values["free_disk_mb"] = f"{free_mb:.0f}"
        needed_mb = self.options.min_free_mb * (1 if self._recorder else 2)
        self._has_room = free_mb > needed_mb
        trouble = f"The disk of {self._out} is full (see min_free_mb): nothing is written, and nothing is surveyed."
        if not self._has_room:
            self._close()
            if self.options.replay:
                raise RailReconError(trouble)
        self.health.report("disk", None if self._has_room else trouble, ERROR, logged=True)

    def _save(self) -> str:
        self._record(Recorder.flush)
        if self._recorder is None:
            raise RailReconError("No run is being written.")
        return str(self._recorder.path)

    def _publish(self, update: SurveyUpdate, stamp_ns: int) -> None:
        if self._tiles.get_subscription_count():
            for tile in update.tiles:
                self._tiles.publish(self._cloud_message(stamp_ns, tile))
        for finding in update.findings:
            values = to_values(finding) | {"world": self._opened_by.world}
            self._findings.publish(record_message(header(finding.stamp_ns, self.options.map_frame), "finding", values))

    def _cloud_message(self, stamp_ns: int, cloud: Cloud) -> Any:
        return messages.cloud_message(header(stamp_ns, self.options.map_frame), cloud.points, cloud.colours)

    def _announce(self, folder: Path, *, finished: bool) -> None:
        assert self._latest is not None
        values = {"folder": str(folder), "finished": as_text(finished), "world": self._latest.world}
        self._run.publish(record_message(header(self._latest.stamp_ns, ""), "run", values))


def _reconstruction_of(placement: Parcel) -> str:
    return placement.world.rpartition("/")[0]


def main() -> None:
    run(MapperNode)
