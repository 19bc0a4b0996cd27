"""One message for a file that cannot be read, whatever its kind."""

import contextlib
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

import yaml

from sb3_attention.errors import InputError

# What the readers of YAML, JSON, CSV and packed files raise on a damaged one.
_DAMAGE = (ValueError, TypeError, OverflowError, RecursionError, MemoryError, zlib.error, zipfile.BadZipFile, yaml.YAMLError)


@contextlib.contextmanager
def reading(path: Path, max_bytes: float = float("inf")) -> Iterator[None]:
    """A block that reads this file. If that is too large or damaged, it raises an ``InputError`` that names it."""
    try:
        if path.stat().st_size > max_bytes:
            raise ValueError(f"it is over {max_bytes // 10**6} MB")
        yield
    except UnicodeDecodeError as error:
        raise InputError(f"Cannot read {path}: {error}. Save it as UTF-8") from error
    except KeyError as error:
        raise InputError(f"Cannot read {path}: it lacks {error}") from error
    except (OSError, EOFError, *_DAMAGE) as error:
        raise InputError(f"Cannot read {path}: {' '.join(str(error).split())}") from error


@contextlib.contextmanager
def noting_errors(notes: list[str]) -> Iterator[None]:
    """A block whose ``InputError`` becomes a warning among a report's notes."""
    try:
        yield
    except InputError as error:
        notes.append(f"Warning: {error}. It is left out.")
