"""An open run folder: stores frames and keyframes, passes them through the mapper, and stores what that makes."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path

from rail_recon.errors import RailReconError
from rail_recon.records import Keyframe, Placement
from rail_recon.runs import layout
from rail_recon.runs.clearance_table import UNOBSERVED, ClearanceStrip, read_clearance
from rail_recon.runs.folder import Run
from rail_recon.runs.frame_log import FrameLog
from rail_recon.runs.keyframe_store import KeyframeWriter
from rail_recon.runs.lock import sole_writer
from rail_recon.runs.mounting_file import write_mounting
from rail_recon.runs.staging import sync_folder
from rail_recon.runs.summary import Summary, write_summary
from rail_recon.runs.survey_files import SurveyFiles
from rail_recon.runs.tally import Tally
from rail_recon.survey.mapper import Mapper
from rail_recon.survey.report import write_report
from rail_recon.survey.results import SurveyUpdate


class RunWriter:
    """Opens a folder that has a summary. What it holds already is surveyed again, calling `on_frame` for each frame."""

    def __init__(self, folder: Path, on_frame: Callable[[], None] = lambda: None) -> None:
        run = Run(folder)
        settings = run.settings
        self._folder = folder
        self._mapper = Mapper(settings.survey, settings.gauge)
        self._summary = run.summary.model_copy(update={"complete": False, "observed_share": None})
        self._tally = Tally()
        self._last_keyframe = -1
        with ExitStack() as opened:
            opened.enter_context(sole_writer(folder))
            self._frames = opened.enter_context(closing(FrameLog(folder)))
            write_summary(folder, self._summary)
            self._keyframes = opened.enter_context(closing(KeyframeWriter(folder / layout.KEYFRAMES)))
            self._survey = opened.enter_context(closing(SurveyFiles(folder, settings.georeference)))
            sync_folder(folder)
            self._replay(run, on_frame)
            self._opened = opened.pop_all()

    @property
    def last_placement(self) -> Placement | None:
        return self._tally.last

    def add_placement(self, placement: Placement) -> None:
        self._frames.append(placement, self._tally.missing_before(placement))
        self._survey_placement(placement)

    def add_keyframe(self, keyframe: Keyframe) -> SurveyUpdate:
        if keyframe.placement.index <= self._last_keyframe:
            return SurveyUpdate()
        # The mapper sees depth as it is stored, so that a survey redone from the folder gives the same answers.
        return self._survey_keyframe(self._keyframes.append(keyframe))

    def sync(self) -> None:
        """Put all that was added on the disk, with a summary and a mounting that match it."""
        self._frames.sync()
        self._keyframes.sync()
        self._survey.sync()
        zones = self._survey.findings_by_zone
        counts = {"profile_findings": zones["profile"], "margin_findings": zones["margin"]}
        self._summary = self._tally.fill(self._summary).model_copy(update=counts)
        write_summary(self._folder, self._summary)
        if self.last_placement and self.last_placement.mounting and self._tally.metric:
            write_mounting(self._folder / layout.MOUNTING, self.last_placement.mounting)
        sync_folder(self._folder)

    def finish(self, fps: float | None, *, interrupted: bool) -> tuple[Summary, SurveyUpdate]:
        """The summary is marked complete last of all, so that a crash in here leaves a run that can be completed."""
        if self.last_placement is None:
            raise RailReconError(f"{self._folder} holds no frames: it was cut off before the first.")
        self._keyframes.seal()
        update = self._store(self._mapper.finish())
        self.sync()
        strip = ClearanceStrip.of(read_clearance(self._folder), self._tally.chainage_range_m)
        observed = 1 - strip.share(UNOBSERVED) if self._tally.metric else None
        run = Run(self._folder)
        run.summary = self._summary.model_copy(
            update={"complete": True, "interrupted": interrupted, "fps": fps, "observed_share": observed}
        )
        write_report(run)
        write_summary(self._folder, run.summary)
        sync_folder(self._folder)
        return run.summary, update

    def close(self) -> None:
        self._opened.close()

    def _replay(self, run: Run, on_frame: Callable[[], None]) -> None:
        keyframes = run.keyframes()
        due = next(keyframes, None)
        for placement in run.placements():
            self._survey_placement(placement)
            while due and due.placement.index <= placement.index:
                self._survey_keyframe(due)
                due = next(keyframes, None)
            on_frame()
        run.keyframe_store.cut_after(self.last_placement.index if self.last_placement else -1)

    def _survey_placement(self, placement: Placement) -> None:
        self._tally.add(placement)
        self._mapper.add_placement(placement)

    def _survey_keyframe(self, keyframe: Keyframe) -> SurveyUpdate:
        self._last_keyframe = keyframe.placement.index
        return self._store(self._mapper.add_keyframe(keyframe))

    def _store(self, update: SurveyUpdate) -> SurveyUpdate:
        if not self._tally.metric:
            update = SurveyUpdate(tiles=update.tiles)
        self._survey.add(update)
        return update
