"""A run at the terminal: progress while it lasts, and what came of it."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import typer

from rail_recon import pipeline
from rail_recon.cli.progress import progress_bar
from rail_recon.config import Settings
from rail_recon.runs import layout
from rail_recon.runs.summary import Summary


def ride(inputs: Sequence[Path], out: Path, settings: Settings, *, resume: bool = False) -> None:
    try:
        with progress_bar("Surveying", None) as on_frame:
            summary = pipeline.run(inputs, out, settings, resume=resume, on_frame=on_frame)
    except KeyboardInterrupt:
        if (out / layout.SUMMARY).exists():
            typer.echo(f"Interrupted. {out} keeps what was done: add --resume to go on.", err=True)
        raise
    typer.echo("\n".join(_outcome(summary)))
    typer.echo(f"Report: {out / layout.REPORT}")


def _outcome(summary: Summary) -> Iterator[str]:
    yield (
        f"Frames: {summary.frames}, at {summary.fps or 0:.0f} a second; "
        f"{summary.tracked_share:.0%} tracked, rails in {summary.rails_share:.0%}."
    )
    if not summary.metric:
        yield f"No scale was found, so nothing is in metres and no clearance is reported: {_why_unscaled(summary)}."
        return
    yield (
        f"{summary.length_m or 0:.0f} m travelled, {summary.observed_share or 0:.0%} of the track observed. "
        f"Findings: {summary.profile_findings} inside the profile, {summary.margin_findings} in the margin."
    )
    if (summary.coasted_m or 0) >= 1:
        yield f"{summary.coasted_m:.0f} m of that distance are a guess, made while the picture showed nothing."
    if not summary.focal_known:
        yield "Distances along the track are uncertain, as the focal length was not known throughout. Try --camera."


def _why_unscaled(summary: Summary) -> str:
    if summary.tracked_share < 0.5:
        return "most pictures show nothing that can be followed"
    if summary.rails_share > 0.5 or summary.settings.gauge.camera_height_m:
        return "the ride is too short, or its frames are too far apart to follow the ground"
    return "no rails were found, so give --camera-height"
