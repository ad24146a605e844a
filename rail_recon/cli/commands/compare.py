"""`rail-recon compare`."""

import json
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from rail_recon.survey.compare import Change

FINDING_FIELDS = ("start_m", "end_m", "side", "min_lateral_m", "sigma_m", "height_m", "zone", "kind")
HEADER = ("change", "old id", "new id", "chainage", "side", "zone", "kind", "was", "is", "latitude, longitude")


def compare(
    old: Annotated[Path, typer.Argument(help="The earlier run, georeferenced.")],
    new: Annotated[Path, typer.Argument(help="The later run, georeferenced.")],
    geojson: Annotated[bool, typer.Option("--geojson", help="Print GeoJSON in place of the table.")] = False,
) -> None:
    """List what is new, gone or closer between two runs of one line."""
    from rail_recon.columns import aligned_columns
    from rail_recon.runs.folder import Run
    from rail_recon.survey import compare as comparing

    comparison = comparing.compare(Run(old), Run(new))
    if geojson:
        typer.echo(json.dumps({"type": "FeatureCollection", "features": list(map(_feature, comparison.changes))}))
        return
    if comparison.changes:
        typer.echo(aligned_columns([HEADER, *map(_row, comparison.changes)]))
        typer.echo("Chainage and side are the new run's where it has the finding, else the old run's.\n")
    typer.echo(f"The runs share {comparison.shared_m:.0f} m of track.")
    for verdict, count in Counter(change.verdict for change in comparison.changes).items():
        typer.echo(f"{count} {verdict}: {comparing.MEANINGS[verdict]}.")
    if not comparison.changes:
        typer.echo("Neither has a finding.")


def _row(change: "Change") -> tuple[str, ...]:
    both, latest = (change.old, change.new), change.latest
    return (
        change.verdict,
        *(str(finding.number) if finding else "-" for finding in both),
        *(f"{latest.start_m:.0f} to {latest.end_m:.0f} m", latest.side, latest.zone, latest.kind),
        *(f"{finding.min_lateral_m:.2f} m" if finding else "-" for finding in both),
        f"{change.latitude:.6f}, {change.longitude:.6f}",
    )


def _feature(change: "Change") -> dict[str, object]:
    properties: dict[str, object] = {"change": change.verdict}
    for run, finding in (("old", change.old), ("new", change.new)):
        properties[f"{run}_id"] = finding and finding.number
        properties |= {f"{run}_{name}": finding and getattr(finding, name) for name in FINDING_FIELDS}
    geometry = {"type": "Point", "coordinates": [change.longitude, change.latitude]}
    return {"type": "Feature", "geometry": geometry, "properties": properties}
