"""One of SB3's monitor files, as it is found: unfinished, empty, or sorted and saved again by a spreadsheet."""

import io
import json
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from sb3_attention.runs.csv_format import find_header, is_count, is_summary, to_numbers, to_values
from sb3_attention.runs.errors import reading

# A 20M-step run writes about a megabyte in all.
MAX_BYTES = 500_000_000
# With more unreadable lines than this share, those that are left are no fair sample.
MAX_UNREADABLE = 0.01
_TORN_LINES = "Lines tear when several Monitors have the same file name. Give each its own, or use one VecMonitor"


class Monitor(NamedTuple):
    """One environment's finished episodes. ``times`` count from ``t_start``. ``columns`` has all that have a name."""

    env_id: str | None
    t_start: float
    scores: np.ndarray
    times: np.ndarray
    columns: dict[str, np.ndarray]


def read_monitor(path: Path, notes: list[str]) -> Monitor:
    """
    :param notes: Gets a line for whatever is left out.
    :raises InputError: If the file is not a monitor file, or too little of it can be trusted.
    """
    with reading(path, MAX_BYTES):
        text = path.read_bytes().decode("utf-8-sig")
        # SB3 ends a row with CR LF. Another writer's digit in place of the LF would pass for part of the next score.
        if "\0" in text or ("\r\n" in text and re.search(r"\r[^\r\n]", text)):
            raise ValueError(f"some of its lines are torn. {_TORN_LINES}")
        lines = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
        env_id, t_start = _take_first_line(lines)
        table = _read_rows(path, lines, notes)
    if _is_sorted_by_hand(table):
        notes.append(f"{path.parent}: a monitor file's rows are out of order, and are read by their column t. {_TORN_LINES}.")
        order = table["t"].argsort(kind="stable")
        table = {name: column[order] for name, column in table.items()}
    times, restarts = table["t"], _restarts(table["t"])
    if len(restarts) and len(times) >= 10:
        notes.append(
            f"{path}: its clock starts again {len(restarts)} time(s), as when a monitor appends to an old file, so its rows "
            "are read as they stand. If you have moved some, sort them by t."
        )
    elapsed = np.bincount(restarts, times[restarts - 1], len(times)).cumsum()
    columns = {name: column for name, column in table.items() if name and not name.isdecimal()}
    return Monitor(env_id, t_start, table["r"], np.maximum.accumulate(times + elapsed), columns)


def _take_first_line(lines: list[str]) -> tuple[str | None, float]:
    """The environment and the start. Their line, which a spreadsheet may have quoted, split or moved, is made blank."""
    found = [index for index, line in enumerate(lines) if "t_start" in line]
    if len(found) > 1:
        raise ValueError("it has several headers, so several monitor files were joined into it. Keep them apart")
    if not (found and (start := re.search(r't_start"+\s*:\s*(\d+\.?\d*(?:[eE][-+]?\d+)?)', lines[found[0]]))):
        raise ValueError("""it lacks SB3's first line, #{"t_start": ...}, which says when it began""")
    env_id = re.search(r'env_id"+\s*:\s*"+(?!None")([^"]+)"', lines[found[0]])
    lines[found[0]] = ""
    return json.loads(f'"{env_id[1]}"') if env_id else None, float(start[1])


def _read_rows(path: Path, lines: list[str], notes: list[str]) -> dict[str, np.ndarray]:
    """Each column's numbers, in the rows that are episodes."""
    try:
        top, options = find_header(lines, ["r", "l", "t"])
    except ValueError as error:
        raise ValueError(f"{error}. {_TORN_LINES}") from error
    # A sort can move the names below the rows. A writer can stop inside the quotes of an extra column.
    text = "\n".join([lines[top], *lines[:top], "", *lines[top + 1 :]])
    cells = pd.read_csv(io.StringIO(text + '"' if text.count('"') % 2 else text), **options)
    table = {name: (to_numbers if name in ("r", "l", "t") else to_values)(cells[name], options["decimal"]) for name in cells}
    rows = np.column_stack([table["r"], table["l"], table["t"]])
    good = np.isfinite(rows).all(axis=1) & is_count(table["l"]) & (table["l"] > 0)
    if lines[-1] and np.flatnonzero(np.diff(table["t"][-20:]) < 0).tolist() == [min(len(rows), 20) - 2]:
        # The clock falls only in the last line, which has no end: its digits are cut.
        good[-1] = False
    # A title or a remark is no lost episode.
    lost = np.flatnonzero(~good & (np.isfinite(rows).any(axis=1) | (cells["t"].notna().to_numpy() & ~good.any())))
    if len(lost):
        problem = f"{len(lost)} unfinished or unreadable line(s), such as line {lost[0] + 1}, {lines[lost[0]][:60]!r}"
        if len(lost) > max(1, MAX_UNREADABLE * good.sum()):
            raise ValueError(f"it has {problem}. A line needs three plain numbers, such as -1234.5,200,9.75. {_TORN_LINES}")
        is_last = lost[0] == len(lines) - 1
        notes.append(f"{path}: left out {problem}." if is_last else f"Warning: {path}: left out {problem}. {_TORN_LINES}.")
    if (summary := is_summary(rows[good])).any():
        notes.append(f"{path}: left out a row that holds the sum or the mean of the others.")
    return {name: column[good][~summary] for name, column in table.items()}


def _restarts(times: np.ndarray) -> np.ndarray:
    """The rows at which the clock falls as it does when a monitor appends to an old file."""
    return np.flatnonzero(times[1:] < times[:-1] / 2) + 1


def _is_sorted_by_hand(table: dict[str, np.ndarray]) -> bool:
    """Whether the clock runs back because rows were sorted or moved, and not because a monitor began again."""
    times = table["t"]
    drops, restarts = np.flatnonzero(np.diff(times) < 0), _restarts(times)
    if not len(restarts):
        return bool(len(drops))
    # A few rows may be in the order of some column by chance.
    changes = (np.diff(column) for name, column in table.items() if name == "r" or len(column) >= 10)
    by_column = any(((change >= 0).all() or (change <= 0).all()) and change[drops].any() for change in changes)
    as_text = len(times) >= 10 and pd.Index(times.astype(str)).is_monotonic_increasing
    shuffled = len(drops) > 1 and np.median(np.diff([-1, *drops, len(times) - 1])) <= 3
    # Each stretch of a monitor's own begins with one of the earliest episodes.
    begins_late = (times < times[[0, *restarts]].max()).sum() > max(3 * (len(restarts) + 1), len(times) / 10)
    return bool(by_column or as_text or shuffled or begins_late)
