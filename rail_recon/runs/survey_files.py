"""Writes what the mapper makes. All of it can be made again from the frames and keyframes."""

import logging
import shutil
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from rail_recon.config import GeoreferenceSettings
from rail_recon.runs import clearance_table, findings, layout
from rail_recon.runs.journal import Journal
from rail_recon.runs.laz import write_laz
from rail_recon.runs.previews import write_preview
from rail_recon.runs.staging import sync_folder
from rail_recon.survey.results import SurveyUpdate

log = logging.getLogger(__name__)


class SurveyFiles:
    """Starts from nothing: an earlier, unfinished survey in the folder is removed."""

    def __init__(self, folder: Path, line: GeoreferenceSettings) -> None:
        (folder / layout.REPORT).unlink(missing_ok=True)
        if (folder / layout.GEOREFERENCED).is_dir():
            log.warning("The georeferencing of %s no longer covers the run and is removed: do it again.", folder)
            shutil.rmtree(folder / layout.GEOREFERENCED)
        for name in (layout.MAP, layout.PREVIEWS, layout.FINDING_DETAILS):
            shutil.rmtree(folder / name, ignore_errors=True)
            (folder / name).mkdir()
        self._folder, self._line = folder, line
        self._tiles = 0
        self.findings_by_zone: Counter[str] = Counter()
        for name, table in ((layout.FINDINGS, findings), (layout.CLEARANCE, clearance_table)):
            columns = table.COLUMNS + (() if line.start_km is None else table.KILOMETRE_COLUMNS)
            (folder / name).write_bytes(_csv([columns]))
        self._findings, self._clearance = Journal(folder / layout.FINDINGS), Journal(folder / layout.CLEARANCE)

    def add(self, update: SurveyUpdate) -> None:
        for tile in update.tiles:
            if len(tile.points):
                self._tiles += 1
                write_laz(self._folder / layout.MAP / f"{self._tiles:05d}.laz", tile)
                write_preview(self._folder / layout.PREVIEWS / f"{self._tiles:05d}.bin", tile, self._tiles)
        for finding in update.findings:
            number = self.findings_by_zone.total() + 1
            findings.store_finding(self._folder, number, finding)
            self._findings.append(_csv([findings.finding_row(number, finding, self._line)]))
            self.findings_by_zone[finding.zone] += 1
        # After the findings, so that a crash cannot leave a stretch reported without them.
        self._clearance.append(_csv(clearance_table.clearance_row(row, self._line) for row in update.clearance))

    def sync(self) -> None:
        self._findings.sync()
        self._clearance.sync()
        for name in (layout.MAP, layout.PREVIEWS, layout.FINDING_DETAILS):
            sync_folder(self._folder / name)

    def close(self) -> None:
        self._findings.close()
        self._clearance.close()


def _csv(rows: Iterable[Sequence[str]]) -> bytes:
    """Cells are numbers and fixed words, never a user's text, so none needs quoting."""
    return "".join(",".join(row) + "\n" for row in rows).encode()
