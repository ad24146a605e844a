"""`rail-recon georeference`."""

from enum import Enum
from pathlib import Path
from typing import Annotated

import typer


class Direction(str, Enum):
    RISING = "rising"
    FALLING = "falling"


def georeference(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A run folder.")],
    gnss: Annotated[Path | None, typer.Option(help="A GNSS log (CSV, GPX or NMEA), or a bag with NavSatFix.")] = None,
    lever_arm: Annotated[
        tuple[float, float, float] | None,
        typer.Option(metavar="FORWARD LEFT UP", help="Metres from the camera to the antenna."),
    ] = None,
    clock_offset: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="The log's time minus the camera's. Else it is estimated.")
    ] = None,
    epsg: Annotated[int | None, typer.Option(help="The map's projected system. Else the local UTM zone.")] = None,
    start_km: Annotated[float | None, typer.Option(help="The line's kilometre at the first frame.")] = None,
    km_direction: Annotated[Direction | None, typer.Option(help="How kilometres go the way the camera faces.")] = None,
    topic: Annotated[str | None, typer.Option(help="The bag's NavSatFix topic.")] = None,
    config: Annotated[Path | None, typer.Option(help="A YAML file of settings.")] = None,
    replace: Annotated[bool, typer.Option("--replace", help="Replace an earlier fit.")] = False,
) -> None:
    """Put a run on the map of the world, in DIR/georeferenced."""
    from rail_recon.cli.progress import progress_bar
    from rail_recon.config_file import load_settings
    from rail_recon.runs.folder import Run
    from rail_recon.survey.georeference import georeference as place

    run = Run(folder)
    overrides = {
        "georeference.gnss": gnss,
        "georeference.lever_arm_m": lever_arm,
        "georeference.clock_offset_s": clock_offset,
        "georeference.epsg": epsg,
        "georeference.start_km": start_km,
        "georeference.km_direction": km_direction and km_direction.value,
    }
    settings = load_settings(config, overrides, run.settings)
    with progress_bar("Georeferencing tiles", None) as advance:
        typer.echo(place(run, settings.georeference, topic=topic, replace=replace, on_tile=advance))
