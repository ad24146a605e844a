"""The `rail-recon` program: gathers the commands, and turns a user's fault into one line."""

import importlib
import logging
import pkgutil
import sys

import typer

from rail_recon.cli import commands
from rail_recon.errors import RailReconError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)


@app.callback()
def overview() -> None:
    """Survey a railway with one cab camera."""


for module in pkgutil.iter_modules(commands.__path__):
    app.command()(getattr(importlib.import_module(f"{commands.__name__}.{module.name}"), module.name))


def main() -> None:
    logging.basicConfig(format="%(message)s")
    logging.getLogger("rail_recon").setLevel(logging.INFO)
    try:
        app()
    except (RailReconError, OSError) as error:
        sys.exit(f"rail-recon: {error}")
