"""`rail-recon rails`."""

import json
from collections import Counter
from pathlib import Path
from typing import Annotated

import typer


def rails(
    images: Annotated[list[Path], typer.Argument(metavar="IMAGE", help="Views from a cab, of any size.")],
    gauge: Annotated[
        float | None, typer.Option(metavar="METRES", help="Between the rails' inner faces, 0.6 to 1.7; default 1.435.")
    ] = None,
) -> None:
    """Print the ego rails of each picture as JSON, or null where none are plain to see."""
    from rail_recon.cli.progress import progress_bar
    from rail_recon.config_file import load_settings
    from rail_recon.gauge.rails import find_rails
    from rail_recon.sources.pictures import read_picture

    gauge_m = load_settings(None, {"gauge.gauge_m": gauge}).gauge.gauge_m
    paths = list(dict.fromkeys(images))
    namesakes = Counter(path.name for path in paths)
    answers: dict[str, object] = {}
    with progress_bar("Finding rails", len(paths)) as advance:
        for path in paths:
            found = find_rails(read_picture(path), gauge_m)
            answer = found and {"left": found.left.round(2).tolist(), "right": found.right.round(2).tolist()}
            answers[path.name if namesakes[path.name] == 1 else str(path)] = answer
            advance()
    typer.echo(json.dumps(answers))
