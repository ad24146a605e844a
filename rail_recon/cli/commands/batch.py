from pathlib import Path
from typing import Annotated

import typer


def batch(
    inputs: Annotated[list[Path], typer.Argument(help="Recordings: each video, bag or folder is one ride.")],
    out: Annotated[Path, typer.Option(help="The folder that gets a run folder for each recording.")],
    camera: Annotated[Path | None, typer.Option(help="A calibration file: ROS, OpenCV, Kalibr or KITTI.")] = None,
    gauge: Annotated[float | None, typer.Option(help="The track gauge in metres. Default: 1.435.")] = None,
    camera_height: Annotated[float | None, typer.Option(help="The camera's height above the rails, in metres.")] = None,
    backbone: Annotated[str | None, typer.Option(help="auto, geometric, lingbot-map or longstream.")] = None,
    topic: Annotated[str | None, typer.Option(help="The image topic, in bags that have several.")] = None,
    fps: Annotated[float | None, typer.Option(help="Frames a second, in place of the inputs' time stamps.")] = None,
    config: Annotated[Path | None, typer.Option(help="A settings file, for every recording.")] = None,
    workers: Annotated[int | None, typer.Option(min=1, help="Runs at a time. Default: one for each two cores.")] = None,
    scheduler: Annotated[str | None, typer.Option(help="A Dask scheduler's address, in place of this machine.")] = None,
) -> None:
    """Run many recordings in parallel. Run it again to carry on after an interruption."""
    from rail_recon.batch import outcome_table, run_batch
    from rail_recon.cli.progress import progress_bar
    from rail_recon.config_file import load_settings

    overrides = {
        "source.camera": camera,
        "source.topic": topic,
        "source.fps": fps,
        "gauge.gauge_m": gauge,
        "gauge.camera_height_m": camera_height,
        "backbone.name": backbone,
    }
    settings = load_settings(config, overrides)
    with progress_bar("recordings", len(inputs)) as advance:
        outcomes = run_batch(inputs, out, settings, workers=workers, scheduler=scheduler, on_outcome=advance)
    typer.echo(outcome_table(outcomes))
    if any(outcome.state == "failed" for outcome in outcomes):
        raise typer.Exit(1)
