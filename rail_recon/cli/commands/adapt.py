"""`rail-recon adapt`."""

from pathlib import Path
from typing import Annotated

import typer


def adapt(
    data: Annotated[Path, typer.Argument(metavar="DIR", help="A run folder, or a folder with images/ and depth/.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The adapter to write, such as line.safetensors.")],
    backbone: Annotated[
        str | None, typer.Option(metavar="NAME", help="lingbot-map or longstream. [default: lingbot-map]")
    ] = None,
    weights: Annotated[Path | None, typer.Option(metavar="PATH", help="The network's checkpoint.")] = None,
    camera: Annotated[Path | None, typer.Option(metavar="FILE", help="The calibration of images/.")] = None,
    steps: Annotated[int, typer.Option(metavar="COUNT", min=1, help="Each takes one picture.")] = 2000,
    learning_rate: Annotated[float, typer.Option(metavar="RATE", min=0, max=1, help="It falls to zero.")] = 3e-4,
    config: Annotated[Path | None, typer.Option(metavar="FILE", help="Settings in YAML. Options win over it.")] = None,
) -> None:
    """Adapt a network to a railway, from pictures with depth. Run it again to resume after an interruption."""
    from rail_recon.backbones.transformer.adapt.samples import find_samples
    from rail_recon.backbones.transformer.published import require_network
    from rail_recon.cli.progress import progress_bar
    from rail_recon.config_file import load_settings

    settings = load_settings(config, {"backbone.name": backbone, "backbone.weights": weights, "source.camera": camera})
    network = "lingbot-map" if settings.backbone.name == "auto" else settings.backbone.name
    require_network(network)
    samples = find_samples(data, settings.source.camera)

    from rail_recon.backbones.transformer.adapt.training import Training

    training = Training(network, settings.backbone, samples, out, steps, learning_rate)
    with progress_bar("Adapting", steps - training.steps_done) as advance:
        outcome = training.run(advance)
    typer.echo(
        f"Depth error on {outcome.held_out} pictures held out: "
        f"{outcome.error_before:.2%} before, {outcome.error_after:.2%} after."
    )
    if outcome.error_after < outcome.error_before:
        typer.echo(f"To use it: rail-recon run INPUT --backbone {network} --adapter {out}")
    else:
        typer.echo(f"{out} is no improvement: try more pictures, or a lower --learning-rate.")
