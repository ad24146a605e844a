"""`findings/`: a JSON record and a picture for each finding. `findings.csv` is the same list for spreadsheets."""

import json
from dataclasses import fields
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from rail_recon.arrays import Array
from rail_recon.config import GeoreferenceSettings
from rail_recon.errors import RailReconError
from rail_recon.runs import layout
from rail_recon.runs.keyframe_codec import decode_picture, encode_jpeg
from rail_recon.runs.kilometrage import line_km
from rail_recon.runs.pose_text import stamp_text
from rail_recon.runs.staging import write_whole
from rail_recon.survey.results import Finding

COLUMNS = (
    *("id", "start_m", "end_m", "side", "min_lateral_m", "sigma_m", "height_m", "zone", "kind"),
    *("time_s", "x_m", "y_m", "z_m", "picture"),
)
KILOMETRE_COLUMNS = ("start_km", "end_km")


class StoredFinding(Finding):
    """Reads its picture only when asked, so that thousands fit in memory."""

    number: int
    """The `id` in `findings.csv` and the report, from 1."""
    picture_path: Path

    def __init__(self, **values: Any) -> None:
        vars(self).update(values)

    @cached_property
    def picture(self) -> Array:
        return decode_picture(self.picture_path.read_bytes())


def store_finding(folder: Path, number: int, finding: Finding) -> None:
    """Write the picture and the record."""
    picture = _picture_name(number)
    record = {field.name: getattr(finding, field.name) for field in fields(Finding) if field.name != "picture"}
    record["section"] = np.round(finding.section.astype(np.float64), 3)
    write_whole(folder / picture, encode_jpeg(finding.picture))
    write_whole((folder / picture).with_suffix(".json"), json.dumps(record, default=lambda a: a.tolist()).encode())


def finding_row(number: int, finding: Finding, line: GeoreferenceSettings) -> list[str]:
    """The cells of COLUMNS and, where a start kilometre is set, of KILOMETRE_COLUMNS."""
    kilometres = (line_km(finding.start_m, line), line_km(finding.end_m, line))
    return [
        str(number),
        f"{finding.start_m:.2f}",
        f"{finding.end_m:.2f}",
        finding.side,
        f"{finding.min_lateral_m:.3f}",
        f"{finding.sigma_m:.3f}",
        f"{finding.height_m:.2f}",
        finding.zone,
        finding.kind,
        stamp_text(finding.stamp_ns),
        *(f"{coordinate:.3f}" for coordinate in finding.position),
        _picture_name(number),
        *(f"{km:.4f}" for km in kilometres if km is not None),
    ]


def read_findings(folder: Path) -> list[StoredFinding]:
    findings = []
    for path in sorted((folder / layout.FINDING_DETAILS).glob("[0-9]*.json")):
        try:
            record = json.loads(path.read_bytes())
            record |= {"position": np.array(record["position"]), "section": np.reshape(record["section"], (-1, 2))}
            findings.append(StoredFinding(number=int(path.stem), picture_path=path.with_suffix(".jpg"), **record))
        except (ValueError, KeyError) as error:
            raise RailReconError(f"{path} is damaged: `rail-recon survey` makes the findings anew.") from error
    return findings


def _picture_name(number: int) -> str:
    return f"{layout.FINDING_DETAILS}/{number:05d}.jpg"
