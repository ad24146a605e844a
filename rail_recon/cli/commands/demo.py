"""`rail-recon demo`."""

from itertools import count
from pathlib import Path
from typing import Annotated

import typer


def demo(
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The run folder to make. [default: a new rail-recon-demo]")
    ] = None,
) -> None:
    """Survey six seconds of a synthetic ride, with a bush inside the clearance profile."""
    from rail_recon.cli.riding import ride
    from rail_recon.config import Settings, SourceSettings
    from rail_recon.demo import CAMERA, VIDEO

    names = (Path("rail-recon-demo" if number == 1 else f"rail-recon-demo-{number}") for number in count(1))
    ride(
        [VIDEO],
        out or next(name for name in names if not name.exists()),
        Settings(source=SourceSettings(camera=CAMERA)),
    )
