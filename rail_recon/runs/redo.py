"""Results made from a run folder alone, without the video."""

import os
import shutil
from collections.abc import Callable
from contextlib import closing, nullcontext
from pathlib import Path

from rail_recon.config import Settings
from rail_recon.runs import layout
from rail_recon.runs.beginning import begin_run
from rail_recon.runs.folder import Run
from rail_recon.runs.lock import sole_writer
from rail_recon.runs.staging import staged_folder
from rail_recon.runs.summary import Summary
from rail_recon.runs.writer import RunWriter


def complete_run(run: Run, on_frame: Callable[[], None] = lambda: None) -> Summary:
    """Make the map, survey, summary and report of a run that was cut off. It can still be resumed afterwards."""
    with closing(RunWriter(run.path, on_frame)) as writer:
        return writer.finish(run.summary.fps, interrupted=True)[0]


def redo_survey(run: Run, out: Path, settings: Settings, on_frame: Callable[[], None] = lambda: None) -> Summary:
    """Survey the stored frames with other settings, into a new run folder. The old one stays as it is."""
    with nullcontext() if run.summary.complete else sole_writer(run.path), staged_folder(out) as stage:
        begin_run(stage, run.summary.model_copy(update={"settings": settings}))
        for name in (layout.FRAMES, layout.TRAJECTORY):
            if (run.path / name).exists():
                shutil.copyfile(run.path / name, stage / name)
        (stage / layout.KEYFRAMES).mkdir()
        for archive in run.keyframe_store.archives:
            _link_or_copy(archive, stage / layout.KEYFRAMES / archive.name)
        with closing(RunWriter(stage, on_frame)) as writer:
            return writer.finish(run.summary.fps, interrupted=run.summary.interrupted or not run.summary.complete)[0]


def _link_or_copy(source: Path, target: Path) -> None:
    try:
        os.link(source, target)
    except OSError:  # Another disk, or one without hard links.
        shutil.copyfile(source, target)
