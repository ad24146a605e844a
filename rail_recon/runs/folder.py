"""Reads a run folder, also one that is being written or was cut off."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rail_recon.config import GeoreferenceSettings, Settings
from rail_recon.errors import RailReconError
from rail_recon.geometry.poses import Trajectory
from rail_recon.records import Keyframe, Placement
from rail_recon.runs import layout
from rail_recon.runs.clearance_table import read_clearance
from rail_recon.runs.findings import StoredFinding, read_findings
from rail_recon.runs.frame_log import read_placements, read_trajectory
from rail_recon.runs.keyframe_store import KeyframeReader
from rail_recon.runs.laz import read_laz
from rail_recon.runs.summary import read_summary
from rail_recon.survey.results import Clearance, Cloud


class Run:
    def __init__(self, path: Path | str) -> None:
        self.path = Path(path)
        self.summary = read_summary(self.path)
        self.keyframe_store = KeyframeReader(self.path / layout.KEYFRAMES)

    @property
    def settings(self) -> Settings:
        """As in the summary, but a user's own profile is the folder's copy of it."""
        settings = self.summary.settings
        copy = profile_copy(self.path, settings)
        if not copy.is_file():
            return settings
        return settings.model_copy(update={"survey": settings.survey.model_copy(update={"profile": str(copy)})})

    def placements(self) -> Iterator[Placement]:
        """One for each frame. `rails` says whether they were found, but has points only in a keyframe's placement."""
        return read_placements(self.path)

    def trajectory(self) -> Trajectory:
        return read_trajectory(self.path)

    def keyframe_indices(self) -> list[int]:
        """The frames that are stored with picture and depth."""
        return self.keyframe_store.indices()

    def keyframe(self, index: int) -> Keyframe:
        return self.keyframe_store.read(index)

    def keyframes(self) -> Iterator[Keyframe]:
        return iter(self.keyframe_store)

    def findings(self) -> list[StoredFinding]:
        return read_findings(self.path)

    def clearance(self) -> list[Clearance]:
        return list(read_clearance(self.path))

    def tiles(self, *, georeferenced: bool = False) -> Iterator[Cloud]:
        folder = self.path / layout.GEOREFERENCED if georeferenced else self.path
        return map(read_laz, sorted((folder / layout.MAP).glob("[0-9]*.laz")))

    def fit(self) -> dict[str, Any] | None:
        """The figures of the georeferencing, with its `settings` as GeoreferenceSettings. None without one."""
        path = self.path / layout.GEOREFERENCED / layout.FIT
        if not path.is_file():
            return None
        try:
            fit: dict[str, Any] = json.loads(path.read_bytes())
            return fit | {"settings": GeoreferenceSettings.model_validate(fit["settings"])}
        except (ValueError, KeyError, TypeError) as error:
            raise RailReconError(f"{path} is damaged: `rail-recon georeference --replace` makes it anew.") from error


def profile_copy(folder: Path, settings: Settings) -> Path:
    """Where a run keeps the user's own profile, so that its survey can be redone on any machine."""
    return folder / layout.PROFILE / Path(settings.survey.profile).name
