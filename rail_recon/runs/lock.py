"""One writer for each run folder. The system lets go of the lock when its process dies."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from rail_recon.errors import RailReconError


@contextmanager
def sole_writer(folder: Path) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        with suppress(OSError):  # Network file systems may have no locks; a run there is still worth having.
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError as error:
                raise RailReconError(f"{folder} is still being written: wait for that run, or stop it.") from error
        yield
    finally:
        os.close(descriptor)
