"""`rail-recon refine`."""

from pathlib import Path
from typing import Annotated

import typer


def refine(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A run folder.")],
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace an earlier DIR/refined, once the new one is whole.")
    ] = False,
) -> None:
    """Refine a run with its ray field and loops, into DIR/refined. The live results stay as they are."""
    from rail_recon.cli.progress import progress_bar
    from rail_recon.refine import refinement
    from rail_recon.runs import layout
    from rail_recon.runs.folder import Run

    run = Run(folder)
    with progress_bar("Refining", None) as advance:
        found = refinement.refine(run, overwrite=overwrite, on_step=advance)
    refined = Run(folder / layout.REFINED)
    summary = refined.summary
    typer.echo(f"Rays matched in {found.matched_keyframes} of {found.keyframes} keyframes. Loops: {len(found.loops)}.")
    if found.focal_sigma:
        typer.echo(
            f"Focal length: {found.focal_px:.0f} px, give or take {found.focal_sigma:.1%}, and distances along the "
            f"track with it (live: {found.live_focal_px:.0f} px)."
        )
    if summary.metric:
        typer.echo(f"Length: {summary.length_m:.1f} m (live: {run.summary.length_m:.1f} m).")
        typer.echo(f"Findings: {summary.profile_findings} inside the profile, {summary.margin_findings} in the margin.")
    else:
        typer.echo("The run has no scale: nothing in it is in metres.")
    typer.echo(f"Report: {refined.path / layout.REPORT}")
