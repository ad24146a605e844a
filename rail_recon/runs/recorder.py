"""The last stage: takes placements and depth as they come, and writes the run folder as the train goes."""

import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rail_recon.config import Settings
from rail_recon.errors import RailReconError
from rail_recon.records import DepthMap, Keyframe, Placement
from rail_recon.runs.beginning import begin_run, check_resumable
from rail_recon.runs.joiner import Joiner
from rail_recon.runs.staging import check_free, staged_folder
from rail_recon.runs.summary import Summary
from rail_recon.runs.writer import RunWriter
from rail_recon.survey.envelope import Envelope
from rail_recon.survey.results import SurveyUpdate

__all__ = ["Recorder", "WriteError", "check_free"]

SYNC_INTERVAL_S = 1.5


class WriteError(RailReconError):
    """The disk is full or failing. The recorder has stopped; the folder opens, and can be completed or resumed."""


class Recorder:
    """The folder appears with the first placement. With `resume`, an unfinished run in `out` is carried on."""

    def __init__(self, out: Path, settings: Settings, *, backbone: str, source: str, resume: bool = False) -> None:
        self.path = out
        self.last_update = SurveyUpdate()
        """What `finish` made final."""
        readable_source = source.encode(errors="replace").decode()
        self._summary = Summary(source=readable_source, backbone=backbone, settings=settings)
        self._joiner = Joiner()
        self._writer: RunWriter | None = None
        self._stopped: RailReconError | None = None
        self._made_folder = False
        self._sync_due_s = 0.0
        if resume and out.is_dir() and any(out.iterdir()):
            check_resumable(out, self._summary)
            with self._writing():
                self._writer = RunWriter(out)
        else:
            check_free(out)
            Envelope(settings.survey)  # A bad profile is refused before any work.

    @property
    def last_placement(self) -> Placement | None:
        """The latest frame stored: where a resumed run goes on."""
        return self._writer.last_placement if self._writer else None

    def add_placement(self, placement: Placement) -> SurveyUpdate:
        """One that is no later than `last_placement` is not stored again."""
        self._store(placement)
        keyframe = self._joiner.add_placement(placement)
        return self.add_keyframe(keyframe) if keyframe else SurveyUpdate()

    def add_depth(self, depth: DepthMap) -> SurveyUpdate:
        keyframe = self._joiner.add_depth(depth)
        return self.add_keyframe(keyframe) if keyframe else SurveyUpdate()

    def add_keyframe(self, keyframe: Keyframe) -> SurveyUpdate:
        """For depth that is in metres already. Keyframes come in order, each after the placements before it."""
        self._store(keyframe.placement)
        with self._writing():
            return self._open().add_keyframe(keyframe)

    def flush(self) -> None:
        """Make all that was added safe from a power cut. While placements come, this happens by itself."""
        if self._writer:
            with self._writing():
                self._writer.sync()
            self._sync_due_s = time.monotonic() + SYNC_INTERVAL_S

    def finish(self, fps: float | None = None, *, interrupted: bool = False) -> Summary:
        """Complete the map and the survey, and write the report."""
        with self._writing():
            if self._writer is None:
                raise RailReconError(f"No frame of {self._summary.source} got a pose, so nothing was written.")
            summary, self.last_update = self._writer.finish(fps, interrupted=interrupted)
        self._stop(RailReconError(f"{self.path} is finished."))
        return summary

    def close(self) -> None:
        """Stop without finishing, so that the run can be resumed. After `finish` or a failure, this does nothing."""
        if self._stopped is None:
            self.flush()
            self._stop(RailReconError(f"{self.path} is closed."))

    def _store(self, placement: Placement) -> None:
        if self.last_placement is None or placement.stamp_ns > self.last_placement.stamp_ns:
            with self._writing():
                self._open().add_placement(placement)
            if time.monotonic() >= self._sync_due_s:
                self.flush()

    def _open(self) -> RunWriter:
        if self._writer is None:
            with staged_folder(self.path) as stage:
                begin_run(stage, self._summary)
            self._made_folder = True
            self._writer = RunWriter(self.path)
        return self._writer

    def _stop(self, reason: RailReconError) -> None:
        self._stopped = reason
        if self._writer:
            self._writer.close()
        if self._made_folder and self.last_placement is None:
            shutil.rmtree(self.path, ignore_errors=True)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        if self._stopped:
            raise self._stopped.with_traceback(None)
        try:
            yield
        except OSError as error:
            remedy = " What was stored is kept: resume the run, or complete it with `rail-recon report`."
            cause = f"Writing to {self.path} stopped: {error.strerror or error}."
            failure = WriteError(cause + remedy if self.last_placement else cause)
            self._stop(failure)
            raise failure from error
