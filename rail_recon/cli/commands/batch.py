"""`rail-recon batch`."""

from pathlib import Path
from typing import Annotated

import typer


def batch(
    inputs: Annotated[list[Path], typer.Argument(metavar="INPUT", help="Each video, bag or folder is one ride.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Gets a run folder for each ride.")],
    camera: Annotated[Path | None, typer.Option(metavar="FILE", help="Calibration, as for `run`.")] = None,
    gauge: Annotated[str | None, typer.Option(metavar="METRES", help="The track gauge. [default: 1.435]")] = None,
    camera_height: Annotated[
        str | None, typer.Option(metavar="METRES", help="Gives the scale where no rails are in view.")
    ] = None,
    topic: Annotated[str | None, typer.Option(metavar="NAME", help="The image topic, if bags have several.")] = None,
    fps: Annotated[str | None, typer.Option(metavar="RATE", help="In place of the inputs' own time stamps.")] = None,
    backbone: Annotated[
        str | None, typer.Option(metavar="NAME", help="auto, geometric, lingbot-map or longstream. [default: auto]")
    ] = None,
    config: Annotated[Path | None, typer.Option(metavar="FILE", help="Settings in YAML. Options win over it.")] = None,
    workers: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Runs at a time. [default: one for each two cores]")
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="A Dask scheduler, in place of this machine.")
    ] = None,
) -> None:
    """Survey many rides in parallel. Repeat the command to carry on after an interruption."""
    from rail_recon.batch import outcome_table, run_batch
    from rail_recon.cli.progress import progress_bar
    from rail_recon.config_file import load_settings

    options = {
        "source.camera": camera,
        "source.topic": topic,
        "source.fps": fps,
        "backbone.name": backbone,
        "gauge.gauge_m": gauge,
        "gauge.camera_height_m": camera_height,
    }
    settings = load_settings(config, options)
    try:
        with progress_bar("Surveying rides", len(inputs)) as advance:
            outcomes = run_batch(inputs, out, settings, workers=workers, scheduler=scheduler, on_outcome=advance)
    except KeyboardInterrupt:
        typer.echo(f"Interrupted. {out} keeps what was done: repeat the command to go on.", err=True)
        raise
    typer.echo(outcome_table(outcomes))
    if any(outcome.state == "failed" for outcome in outcomes):
        raise typer.Exit(1)
