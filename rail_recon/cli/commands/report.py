"""`rail-recon report`."""

from pathlib import Path
from typing import Annotated

import typer


def report(folder: Annotated[Path, typer.Argument(metavar="DIR", help="A run folder.")]) -> None:
    """Write a run's report again, first completing a run that was cut off."""
    from rail_recon.cli.progress import progress_bar
    from rail_recon.runs import layout
    from rail_recon.runs.folder import Run
    from rail_recon.runs.redo import complete_run
    from rail_recon.runs.staging import check_writable
    from rail_recon.survey.report import write_report

    run = Run(folder)
    check_writable(folder)
    if run.summary.complete:
        write_report(run)
    else:
        with progress_bar("Completing the run", run.summary.frames) as advance:
            complete_run(run, advance)
    typer.echo(folder / layout.REPORT)
