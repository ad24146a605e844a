"""`rail-recon evaluate`."""

from pathlib import Path
from typing import Annotated

import typer


def evaluate(
    estimate: Annotated[Path, typer.Argument(help="A run folder, or a TUM or KITTI file.")],
    reference: Annotated[Path, typer.Argument(help="A TUM or KITTI file, a GNSS log (CSV, GPX, NMEA) or a bag.")],
    clock_offset: Annotated[
        float, typer.Option(metavar="SECONDS", help="Added to the estimate's time to give the reference's.")
    ] = 0.0,
    lever_arm: Annotated[
        tuple[float, float, float],
        typer.Option(metavar="FORWARD LEFT UP", help="Metres from the camera to the antenna."),
    ] = (0.0, 0.0, 0.0),
    topic: Annotated[str | None, typer.Option(help="The bag's topic of positions, or its Imu.")] = None,
    cloud: Annotated[Path | None, typer.Option(help="A LAS, LAZ or PLY cloud to score the map against.")] = None,
    cloud_threshold: Annotated[
        float, typer.Option(metavar="METRES", min=0.001, help="The distance within which the F-score counts a hit.")
    ] = 0.25,
    json: Annotated[bool, typer.Option("--json", help="Print JSON in place of the table.")] = False,
    plot: Annotated[Path | None, typer.Option(help="Draw route, error and drift into this PNG, SVG or PDF.")] = None,
) -> None:
    """Measure a trajectory, and a map, against a reference."""
    from rail_recon import evaluation

    result = evaluation.evaluate(
        estimate,
        reference,
        clock_offset_s=clock_offset,
        lever_arm_m=lever_arm,
        topic=topic,
        cloud=cloud,
        cloud_threshold_m=cloud_threshold,
    )
    typer.echo(result.json() if json else result.table())
    if plot:
        from rail_recon.evaluation.plots import plot_evaluation

        plot_evaluation(result, plot)
