"""What a run starts from: a new folder, or an unfinished one made the same way."""

from pathlib import Path

from rail_recon.config import Settings
from rail_recon.errors import RailReconError
from rail_recon.runs.folder import profile_copy
from rail_recon.runs.staging import write_whole
from rail_recon.runs.summary import Summary, read_summary, write_summary
from rail_recon.survey.envelope import PROFILES


def begin_run(folder: Path, summary: Summary) -> None:
    profile, copy = summary.settings.survey.profile, profile_copy(folder, summary.settings)
    if profile.upper() not in PROFILES:
        copy.parent.mkdir()
        write_whole(copy, Path(profile).read_bytes())
    write_summary(folder, summary)


def differences(stored: Settings, wanted: Settings) -> dict[str, str]:
    """For each setting that differs, by its dotted name, the words that say how."""
    return {
        f"{name}.{key}": f"{name}.{key} was {value}, and is now {getattr(getattr(wanted, name), key)}"
        for name, section in stored
        for key, value in section
        if value != getattr(getattr(wanted, name), key)
    }


def check_resumable(folder: Path, wanted: Summary) -> None:
    stored = read_summary(folder)
    if stored.complete and not stored.interrupted:
        raise RailReconError(f"{folder} is complete: there is nothing to resume.")
    changes = [
        f"{name} was {before}, and is now {now}"
        for name, before, now in (
            ("source", stored.source, wanted.source),
            ("backbone", stored.backbone, wanted.backbone),
        )
        if before != now
    ]
    if changes := changes + list(differences(stored.settings, wanted.settings).values()):
        raise RailReconError(f"{folder} cannot be resumed: its {changes[0]}.")
