"""SB3's monitor files, as they are found: unfinished, empty or saved again by an editor."""

import io
import json
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from sb3_attention.errors import InputError

# A 20M-step run writes about a megabyte in all.
MAX_FILE_BYTES = 500_000_000


class Monitor(NamedTuple):
    """One environment's finished episodes. ``times`` count from ``t_start``."""

    env_id: str | None
    t_start: float
    scores: np.ndarray
    lengths: np.ndarray
    times: np.ndarray


def monitor_files(folder: Path, notes: list[str]) -> list[Path]:
    """A run's files are named alike but for numbers. Others, such as eval.monitor.csv, are not part of it."""
    kinds: dict[str, list[Path]] = {}
    for path in sorted(path for path in folder.glob("*monitor.csv") if not path.name.startswith(".")):
        kinds.setdefault(re.sub(r"^until-|monitor\.csv$|[\W\d_]", "", path.name), []).append(path)
    if len(kinds) < 2:
        return next(iter(kinds.values()), [])
    ours = kinds.pop("", None) or kinds.pop("train", None)
    names = ", ".join(paths[0].name for paths in kinds.values())
    if ours is None:
        raise InputError(f"{folder} holds {names}, which look like different runs. Give each run a folder")
    notes.append(f"{folder}: left out {names}, whose name is unlike the training files'.")
    return ours


def read_monitor(path: Path, notes: list[str]) -> Monitor:
    """
    :param notes: Gets a line for whatever is left out.
    :raises InputError: If the file is not a monitor file.
    """
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise ValueError(f"it is over {MAX_FILE_BYTES // 10**6} MB")
        text = path.read_text(encoding="utf-8-sig").lstrip()
        first, _, rest = text.partition("\n")
        env_id, t_start = _header(first)
        table = _table(rest)
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"Cannot read {path}: {error}") from error

    scores, lengths, times = (pd.to_numeric(table[name], errors="coerce").to_numpy(float) for name in "rlt")
    good = np.isfinite(scores + lengths + times) & (lengths > 0) & (lengths < 1e12) & (lengths == np.floor(lengths))
    if len(good) > 1 and not text.endswith("\n") and times[-1] < times[-2]:
        # The writer stopped within the last number.
        good[-1] = False
    if not good.all():
        notes.append(f"{path}: left out {(~good).sum()} unfinished or unreadable line(s).")
    elif not len(good):
        notes.append(f"{path} has no episodes yet.")
    scores, lengths, times = scores[good], lengths[good].astype(np.int64), times[good]
    # A monitor that appends to an old file starts its clock again. A small step back is only the machine's clock.
    before = np.concatenate([[0], times])[:-1]
    restarts = np.where(times < before / 2, before, 0)
    return Monitor(env_id, t_start, scores, lengths, np.maximum.accumulate(times + restarts.cumsum()))


def _header(line: str) -> tuple[str | None, float]:
    try:
        header = json.loads(line[line.index("#") + 1 :])
        env_id = header.get("env_id")
        return (None if env_id in (None, "None") else str(env_id)), float(header["t_start"])
    except (ValueError, KeyError, TypeError, AttributeError):
        problem = """its first line is not SB3's #{"t_start": ...} header""" if line else "it is empty"
        raise ValueError(problem) from None


def _table(text: str) -> pd.DataFrame:
    if not text.strip():
        return pd.DataFrame(columns=list("rlt"))
    names = [name.strip(' "') for name in text.lstrip().partition("\n")[0].split(",")]
    if any(names.count(name) != 1 for name in "rlt"):
        raise ValueError("its second line does not name the columns r, l and t, with commas between them")
    # A writer can stop inside the quotes of an extra column.
    text += '"' * (text.count('"') % 2)
    table = pd.read_csv(
        io.StringIO(text), usecols=lambda name: name.strip() in ("r", "l", "t"), index_col=False, low_memory=False
    )
    return table.rename(columns=str.strip)
