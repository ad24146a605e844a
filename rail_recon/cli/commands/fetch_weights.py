"""`rail-recon fetch-weights`."""

from typing import Annotated

import typer


def fetch_weights(
    network: Annotated[str, typer.Argument(metavar="[NETWORK]", help="lingbot-map or longstream.")] = "lingbot-map",
) -> None:
    """Download a network's published weights ahead of a ride, and print where they lie."""
    from rail_recon.backbones.transformer.published import published_weights, require_network

    require_network(network)
    typer.echo(published_weights(network))
