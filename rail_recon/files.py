"""The check that every file named by a user passes before it is read."""

from pathlib import Path

from rail_recon.errors import RailReconError


def check_file(path: Path, max_bytes: int | None = None) -> None:
    """Refuse what is missing, not a plain file, empty or past the limit."""
    if not path.exists():
        raise RailReconError(f"{path} does not exist")
    if not path.is_file():
        raise RailReconError(f"{path} is not a file")
    size = path.stat().st_size
    if size == 0:
        raise RailReconError(f"{path} is empty")
    if max_bytes is not None and size > max_bytes:
        raise RailReconError(f"{path} is larger than the limit of {max_bytes / 2**20:g} MiB for such a file")
