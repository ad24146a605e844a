"""`rail-recon ablate`."""

from pathlib import Path
from typing import Annotated, TypeVar

import typer

Value = TypeVar("Value")


def ablate(
    pairs: Annotated[
        list[Path], typer.Argument(metavar="INPUT REFERENCE", help="Recordings, each followed by its reference.")
    ],
    out: Annotated[Path, typer.Option(help="The folder for the runs: four for each recording.")],
    camera: Annotated[list[Path] | None, typer.Option(help="The calibration file.")] = None,
    gauge: Annotated[list[float] | None, typer.Option(metavar="METRES", help="The track gauge.")] = None,
    config: Annotated[list[Path] | None, typer.Option(help="A YAML file of settings.")] = None,
    clock_offset: Annotated[
        list[float] | None, typer.Option(metavar="SECONDS", help="The reference's time minus the camera's.")
    ] = None,
    backbone: Annotated[str | None, typer.Option(help="auto, geometric, lingbot-map or longstream.")] = None,
    interval: Annotated[
        int | None, typer.Option(min=1, max=100, help="Frames between fixed keyframes. Else as many as the policy's.")
    ] = None,
) -> None:
    """Measure what keyframe selection and the adaptive window each bring.

    Give --camera, --gauge, --config and --clock-offset once for all recordings, or once for each in their order.
    """
    from rail_recon.cli.progress import progress_bar
    from rail_recon.config_file import load_settings
    from rail_recon.errors import RailReconError
    from rail_recon.evaluation import ablation

    if len(pairs) % 2:
        raise RailReconError("give each recording with its reference: INPUT REFERENCE [INPUT REFERENCE ...]")
    count = len(pairs) // 2

    def of(number: int, option: str, values: list[Value] | None) -> Value | None:
        if values and len(values) not in (1, count):
            raise RailReconError(f"{option} is given {len(values)} times for {count} recordings")
        return values[number % len(values)] if values else None

    recordings = []
    for number in range(count):
        overrides = {
            "source.camera": of(number, "--camera", camera),
            "gauge.gauge_m": of(number, "--gauge", gauge),
            "georeference.clock_offset_s": of(number, "--clock-offset", clock_offset),
            "backbone.name": backbone,
        }
        settings = load_settings(of(number, "--config", config), overrides)
        recordings.append(ablation.Recording(pairs[2 * number], pairs[2 * number + 1], settings))
    with progress_bar("Runs", count * len(ablation.VARIANTS)) as advance:
        result = ablation.ablate(recordings, out, interval=interval, on_run=advance)
    typer.echo(result.table())
