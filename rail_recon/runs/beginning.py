"""What a run starts from: a new folder, or an unfinished one made the same way."""

from pathlib import Path

from rail_recon.errors import RailReconError
from rail_recon.runs.folder import profile_copy
from rail_recon.runs.staging import write_whole
from rail_recon.runs.summary import Summary, read_summary, write_summary


def begin_run(folder: Path, summary: Summary) -> None:
    profile = Path(summary.settings.survey.profile)
    if profile.is_file():
        write_whole(profile_copy(folder, summary.settings), profile.read_bytes())
    write_summary(folder, summary)


def check_resumable(folder: Path, wanted: Summary) -> None:
    stored = read_summary(folder)
    if stored.complete and not stored.interrupted:
        raise RailReconError(f"{folder} is complete: there is nothing to resume.")
    made_with = _making(stored)
    for name, value in _making(wanted).items():
        if value != made_with[name]:
            raise RailReconError(f"{folder} cannot be resumed: its {name} was {made_with[name]}, and is now {value}.")


def _making(summary: Summary) -> dict[str, object]:
    settings = {f"{name}.{key}": value for name, section in summary.settings for key, value in section}
    return {"source": summary.source, "backbone": summary.backbone} | settings
