"""Files and folders that appear whole or not at all."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from rail_recon.errors import RailReconError


def check_free(out: Path) -> None:
    """Refuse a place that holds anything already, or that cannot be written."""
    if out.is_dir() and any(out.iterdir()):
        raise RailReconError(f"{out} is not empty, and results are never overwritten: choose another folder.")
    check_writable(out)


def check_writable(folder: Path) -> None:
    """Refuse a folder that can neither be written in nor made."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    if not nearest.is_dir():
        raise RailReconError(f"{folder} cannot be a folder: {nearest} is a file.")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise RailReconError(f"{folder} cannot be written: no permission to write in {nearest}.")


@contextmanager
def staged_folder(final_path: Path, *, replace: bool = False) -> Iterator[Path]:
    """Yields a hidden folder to fill, which becomes `final_path` if the block ends well and vanishes if not.

    A `final_path` that holds anything is refused, unless `replace` lets the new folder take its place.
    """
    if not replace:
        check_free(final_path)
    final_path = final_path.resolve()
    final_path.parent.mkdir(parents=True, exist_ok=True)
    # An empty folder may be a mount point or the working directory, so it is filled, not swapped.
    fill = final_path.is_dir() and not any(final_path.iterdir())
    stage = _hidden_name(final_path if fill else final_path.parent)
    stage.mkdir()
    try:
        yield stage
        if fill:
            for entry in list(stage.iterdir()):
                entry.rename(final_path / entry.name)
        elif replace and final_path.exists():
            old = final_path.rename(_hidden_name(final_path.parent))
            stage.rename(final_path)
            shutil.rmtree(old)
        else:
            stage.rename(final_path)
        sync_folder(final_path)
        sync_folder(final_path.parent)
    finally:
        shutil.rmtree(stage, ignore_errors=True)


@contextmanager
def staged_file(final_path: Path) -> Iterator[BinaryIO]:
    """Yields a file to write, which takes the place of `final_path` once it is whole and on the disk."""
    stage = final_path.with_name(f".{final_path.name}.partial")
    try:
        with stage.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        stage.replace(final_path)
    finally:
        stage.unlink(missing_ok=True)


def write_whole(path: Path, content: bytes) -> None:
    with staged_file(path) as file:
        file.write(content)


def sync_folder(path: Path) -> None:
    """Make the names in a folder survive a power cut."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        with suppress(OSError):  # Some network file systems cannot.
            os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _hidden_name(parent: Path) -> Path:
    return parent / f".{uuid.uuid4().hex[:12]}.partial"
