"""Reads a run folder, also one that is being written or was cut off."""

from collections.abc import Iterator
from pathlib import Path

from rail_recon.config import Settings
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

    def tiles(self) -> Iterator[Cloud]:
        return map(read_laz, sorted((self.path / layout.MAP).glob("[0-9]*.laz")))


def profile_copy(folder: Path, settings: Settings) -> Path:
    """Where a run keeps the user's own profile, so that its survey can be redone on any machine."""
    return folder / layout.PROFILE / Path(settings.survey.profile).name
