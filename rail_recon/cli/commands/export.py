"""`rail-recon export`."""

from enum import Enum
from pathlib import Path
from typing import Annotated

import typer


class Format(str, Enum):
    PLY = "ply"
    COLMAP = "colmap"


def export(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A run folder.")],
    out: Annotated[Path, typer.Option(help="The PLY file, or the COLMAP model's folder, to make.")],
    kind: Annotated[
        Format, typer.Option("--format", help="The map as a cloud, or keyframes, poses and cloud as a model.")
    ] = Format.PLY,
    georeferenced: Annotated[
        bool, typer.Option("--georeferenced", help="The PLY in the georeferenced map's coordinates.")
    ] = False,
) -> None:
    """Export a run as PLY or as a COLMAP model."""
    from rail_recon.cli.progress import progress_bar
    from rail_recon.errors import RailReconError
    from rail_recon.refine.colmap import export_colmap
    from rail_recon.runs.folder import Run
    from rail_recon.survey.export import export_ply

    if kind is Format.COLMAP and georeferenced:
        raise RailReconError("a COLMAP model stays in the run's own frame: --georeferenced is for PLY")
    with progress_bar("Exporting", None) as advance:
        if kind is Format.COLMAP:
            count = export_colmap(Run(folder), out, advance)
        else:
            count = export_ply(Run(folder), out, georeferenced=georeferenced, on_tile=advance)
    typer.echo(f"{out}: {count:,} points")
