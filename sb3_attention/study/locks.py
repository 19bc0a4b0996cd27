"""Locks that the system releases however their process ends."""

import contextlib
import errno
import tempfile
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock

from sb3_attention.errors import InputError


@contextlib.contextmanager
def locked(path: Path, timeout: float = -1) -> Iterator[None]:
    """:raises filelock.Timeout: If another process holds it for ``timeout`` seconds."""
    # filelock would fall back to a marker file, which a killed run leaves behind.
    lock = FileLock(path, fallback_to_soft=False)
    try:
        lock.acquire(timeout)
    except OSError as error:
        if error.errno not in (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP):
            raise
        raise InputError(
            f"The file system of {path} has no flock, which keeps two commands from training one run. "
            "Give -f a folder on another, or have it mounted with flock."
        ) from error
    try:
        yield
    finally:
        lock.release()


def check_locks(folder: Path) -> None:
    """Try a lock in an existing folder, and leave nothing there."""
    with (
        contextlib.suppress(PermissionError),
        tempfile.TemporaryDirectory(prefix=".", dir=folder) as scratch,
        locked(Path(scratch, "lock")),
    ):
        pass
