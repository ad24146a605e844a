"""`rail-recon run`."""

from pathlib import Path
from typing import Annotated

import typer


def run(
    inputs: Annotated[
        list[Path], typer.Argument(metavar="INPUT", help="A video, a folder of pictures or a bag, or its parts.")
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The run folder to make.")],
    camera: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Calibration: ROS, OpenCV, Kalibr, KITTI.")
    ] = None,
    gauge: Annotated[str | None, typer.Option(metavar="METRES", help="The track gauge. [default: 1.435]")] = None,
    camera_height: Annotated[
        str | None, typer.Option(metavar="METRES", help="Gives the scale where no rails are in view.")
    ] = None,
    mounting: Annotated[Path | None, typer.Option(metavar="FILE", help="An earlier run's mounting.yaml.")] = None,
    mask: Annotated[Path | None, typer.Option(metavar="FILE", help="A picture, black where not to look.")] = None,
    topic: Annotated[str | None, typer.Option(metavar="NAME", help="The image topic, if a bag has several.")] = None,
    fps: Annotated[str | None, typer.Option(metavar="RATE", help="In place of the input's own time stamps.")] = None,
    backbone: Annotated[
        str | None, typer.Option(metavar="NAME", help="auto, geometric, lingbot-map or longstream. [default: auto]")
    ] = None,
    weights: Annotated[Path | None, typer.Option(metavar="PATH", help="A network's checkpoint.")] = None,
    adapter: Annotated[Path | None, typer.Option(metavar="FILE", help="What `adapt` wrote for that network.")] = None,
    profile: Annotated[
        str | None, typer.Option(metavar="NAME", help="GA, GB, GC or a polygon file. [default: GC]")
    ] = None,
    gnss: Annotated[
        Path | None, typer.Option(metavar="FILE", help="CSV, GPX, NMEA or a bag, to georeference the finished run.")
    ] = None,
    config: Annotated[Path | None, typer.Option(metavar="FILE", help="Settings in YAML. Options win over it.")] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Carry on the interrupted run in DIR.")] = False,
) -> None:
    """Survey a recorded ride: trajectory, map, clearance findings and report."""
    from rail_recon.cli.riding import ride
    from rail_recon.config_file import load_settings

    options = {
        "source.camera": camera,
        "source.mask": mask,
        "source.topic": topic,
        "source.fps": fps,
        "backbone.name": backbone,
        "backbone.weights": weights,
        "backbone.adapter": adapter,
        "gauge.gauge_m": gauge,
        "gauge.camera_height_m": camera_height,
        "gauge.mounting": mounting,
        "survey.profile": profile,
        "georeference.gnss": gnss,
    }
    ride(inputs, out, load_settings(config, options), resume=resume)
