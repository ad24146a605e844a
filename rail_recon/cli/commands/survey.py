"""`rail-recon survey`."""

from pathlib import Path
from typing import Annotated

import typer


def survey(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A run folder.")],
    out: Annotated[
        Path | None, typer.Option(metavar="NEW", help="The run folder to make. [default: DIR-survey, beside DIR]")
    ] = None,
    profile: Annotated[str | None, typer.Option(metavar="NAME", help="GA, GB, GC or a polygon file.")] = None,
    side_margin: Annotated[str | None, typer.Option(metavar="METRES", help="The margin to each side.")] = None,
    top_margin: Annotated[str | None, typer.Option(metavar="METRES", help="The margin above the profile.")] = None,
    start_km: Annotated[str | None, typer.Option(metavar="KM", help="The line's kilometre at the first frame.")] = None,
    km_direction: Annotated[
        str | None, typer.Option(metavar="rising|falling", help="How kilometres go the way the camera faces.")
    ] = None,
    config: Annotated[Path | None, typer.Option(metavar="FILE", help="Settings in YAML. Options win over it.")] = None,
) -> None:
    """Survey a run again with another profile or margin, without the video. DIR stays as it is."""
    from rail_recon.cli.progress import progress_bar
    from rail_recon.config_file import load_settings
    from rail_recon.runs import layout
    from rail_recon.runs.folder import Run
    from rail_recon.runs.redo import free_sibling, latest_settings, redo_survey

    run = Run(folder)
    options = {
        "survey.profile": profile,
        "survey.side_margin_m": side_margin,
        "survey.top_margin_m": top_margin,
        "georeference.start_km": start_km,
        "georeference.km_direction": km_direction,
    }
    settings, out = load_settings(config, options, latest_settings(run)), out or free_sibling(folder)
    with progress_bar("Surveying", run.summary.frames) as advance:
        summary = redo_survey(run, out, settings, advance)
    typer.echo(
        f"{summary.observed_share or 0:.0%} of the track observed. "
        f"Findings: {summary.profile_findings} inside the profile, {summary.margin_findings} in the margin."
    )
    typer.echo(f"Report: {out / layout.REPORT}")
