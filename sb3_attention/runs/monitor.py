"""SB3's monitor files, as they are found: unfinished, empty, or sorted and saved again by a spreadsheet."""

import io
import itertools
import json
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from sb3_attention.errors import InputError
from sb3_attention.runs.cells import SAVE_AS, columns_of, decimal_mark, numbers
from sb3_attention.runs.folder import is_monitor_file
from sb3_attention.runs.rows import is_rearranged, restarts, summary_rows

# A 20M-step run writes about a megabyte in all.
MAX_FILE_BYTES = 500_000_000
# With more unreadable lines than this share, those that are left are no fair sample.
MAX_UNREADABLE = 0.01

# What people call the monitor of an evaluation's environment. eval_freq_100 names a training.
EVALUATION_WORD, TEST_WORD = r"eval(?!.?freq)(?:uations?|uate|s)?", r"test(?:ing)?|val(?:id(?:ation)?)?"

_COLUMN_LINE = re.compile(r"^(?=.*\br\b)(?=.*\bl\b)(?=.*\bt\b).*$", re.MULTILINE | re.IGNORECASE)
_SHARED_NAME = (
    "as happens when several Monitors are given the same file name and overwrite each other's lines. "
    "Give each its own name, as make_vec_env(monitor_dir=...) does, or use one VecMonitor"
)


class Monitor(NamedTuple):
    """One environment's finished episodes. ``times`` count from ``t_start``."""

    env_id: str | None
    t_start: float
    scores: np.ndarray
    lengths: np.ndarray
    times: np.ndarray


def evaluation_files(folder: Path) -> list[Path]:
    """Such as eval.monitor.csv. A lone test.monitor.csv may be a trial run's."""
    files = sorted(path for path in folder.iterdir() if is_monitor_file(path.name))
    tests = [path for path in files if re.search(rf"(?<![a-z])({TEST_WORD})(?![a-z])", path.name.lower())]
    evaluations = [path for path in files if re.search(rf"(?<![a-z])({EVALUATION_WORD})", path.name.lower())]
    return evaluations or tests * (tests != files)


def monitor_files(folder: Path, notes: list[str]) -> list[Path]:
    """A run's training files, which are named alike but for numbers."""
    kinds: dict[str, list[Path]] = {}
    for path in sorted({path for path in folder.iterdir() if is_monitor_file(path.name)} - {*evaluation_files(folder)}):
        kinds.setdefault(re.sub(r"^until-|monitor\.csv$|[\W\d_]", "", path.name.lower()), []).append(path)
    if len(kinds) < 2:
        return next(iter(kinds.values()), [])
    ours = kinds.pop("", None) or kinds.pop("train", None)
    names = ", ".join(paths[0].name for paths in kinds.values())
    if ours is None:
        raise InputError(f"{folder} holds {names}, which look like different runs. Give each run a folder")
    notes.append(f"{folder}: left out {names}, whose name is unlike the training files'.")
    return ours


def check_one_run(monitors: dict[Path, Monitor], notes: list[str]) -> None:
    """A run's environments play side by side. Files that follow each other in time are its parts, or else other runs."""
    spans = sorted(tuple(each.t_start + each.times[[0, -1]]) for each in monitors.values() if len(each.times) > 2)
    if len(spans) < 2 or any(later[0] <= earlier[1] for earlier, later in itertools.pairwise(spans)):
        return
    first, second, *_ = monitors
    found = f"{first.parent} holds {first.name} and {second.name}, which were written one after another"
    if re.search(r"(?<![a-z])(seed|s|run)[-_= ]?\d", first.name.lower()):
        raise InputError(f"{found}, and look like different runs. Give each run a folder")
    notes.append(f"Warning: {found}. They are read as parts of one run. If they are not, give each run a folder.")


def closed_at(path: Path) -> float:
    """The step at which a resumed study set this file aside. The files of its last stretch have no such end."""
    match = re.match(r"until-(\d{1,15})\.", path.name)
    return int(match[1]) if match else np.inf


def read_monitor(path: Path, notes: list[str]) -> Monitor:
    """
    :param notes: Gets a line for whatever is left out.
    :raises InputError: If the file is not a monitor file, or too little of it can be trusted.
    """
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise ValueError(f"it is over {MAX_FILE_BYTES // 10**6} MB")
        text = _whole_lines(path.read_bytes().decode("utf-8-sig"))
        env_id, t_start, rest = _take_header(text)
        table, left_out = _episodes(rest)
    except UnicodeDecodeError as error:
        raise InputError(f"Cannot read {path}: {error}. {SAVE_AS}") from error
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path}: {error}") from error
    if left_out:
        notes.append(f"{'Warning: ' * (_SHARED_NAME in left_out)}{path}: left out {left_out}.")
    if summaries := summary_rows(table):
        notes.append(f"{path}: left out a row that holds the sum or the mean of the others.")
        table = {name: np.delete(column, summaries) for name, column in table.items()}
    if is_rearranged(table):
        notes.append(
            f"{path.parent}: a monitor file's rows are out of order, and are read in the order of their column t. "
            f"If nobody sorted them, some are missing, {_SHARED_NAME}."
        )
        order = table["t"].argsort(kind="stable")
        table = {name: column[order] for name, column in table.items()}
    times, earlier = table["t"], np.zeros(len(table["t"]))
    again = restarts(times)
    earlier[again] = times[again - 1]
    if len(again) and len(times) >= 10:
        notes.append(
            f"{path}: its clock starts again {len(again)} time(s), as when a monitor appends to an old file, so its rows "
            "are read as they stand. If you have moved some, sort them by t."
        )
    return Monitor(env_id, t_start, table["r"], table["l"].astype(np.int64), np.maximum.accumulate(times + earlier.cumsum()))


def is_real_time(t_start: float) -> bool:
    """A start in whole seconds comes from a script that converted other logs, and all its files may share it."""
    return not float(t_start).is_integer()


def is_copy(one: Monitor, other: Monitor) -> bool:
    """Whether ``other`` has all that ``one`` logged, at the same times."""
    count = len(one.times)
    same_start = one.t_start == other.t_start and is_real_time(one.t_start)
    return same_start and np.array_equal(one.times, other.times[:count]) and np.array_equal(one.scores, other.scores[:count])


def _whole_lines(text: str) -> str:
    """
    SB3 ends a row with CR LF. Where another writer's digit has replaced the LF, the next score starts with that
    digit, and reads as a number like any other. Only the lone CR shows it.
    """
    plain = text.replace("\r\n", "\n")
    if "\0" in plain or ("\r" in plain and "\r\n" in text and re.search(r"\r[^\r\n]", plain)):
        raise ValueError(f"some of its lines are torn, {_SHARED_NAME}")
    return plain.replace("\r", "\n")


def _take_header(text: str) -> tuple[str | None, float, str]:
    """The environment, the start, and the text with that line blank. A spreadsheet may have quoted, split or moved it."""
    if not text.strip():
        raise ValueError("it is empty")
    start = re.search(r't_start"+\s*:\s*(\d+\.?\d*(?:[eE][-+]?\d+)?)', text)
    if start is None:
        raise ValueError("""it lacks SB3's first line, #{"t_start": ...}, which says when it began""")
    if "t_start" in text[start.end() :]:
        raise ValueError("it has several headers, so several monitor files were joined into it. Keep them apart")
    before, above, left = text[: start.start()].rpartition("\n")
    right, end, after = text[start.start() :].partition("\n")
    named = re.search(r'env_id"+\s*:\s*"+([^"]+)"', left + right)
    env_id = json.loads(f'"{named[1]}"') if named else "None"
    return (None if env_id == "None" else env_id), float(start[1]), before + above + end + after


def _episodes(text: str) -> tuple[dict[str, np.ndarray], str]:
    """Each column's readable rows, and a description of the others."""
    if not text.strip(' \n",;\t'):
        return {name: np.empty(0) for name in "rlt"}, ""
    line = _COLUMN_LINE.search(text)
    if line is None:
        raise ValueError("no line names the columns r, l and t")
    if re.search(r"\bt[-\d.]", line[0]):
        raise ValueError(f"its line of column names is torn, {_SHARED_NAME}")
    separator, names = columns_of(line[0], ("r", "l", "t"))
    # Blank lines stay, so that rows keep their numbers. A writer can stop inside the quotes of an extra column.
    rows = text[: line.start()] + text[line.end() :] + '"' * (text.count('"') % 2)
    decimal = decimal_mark(separator, rows)
    cells = pd.read_csv(
        io.StringIO(separator.join(map(str, range(len(names)))) + "\n" + rows),
        sep=separator,
        decimal=decimal,
        usecols=range(len(names)),
        index_col=False,
        skip_blank_lines=False,
        skipinitialspace=True,
        low_memory=False,
    )
    table = {name: numbers(cells[str(index)], decimal) for index, name in enumerate(names) if name}
    scores, lengths, times = (table[name] for name in "rlt")
    good = np.isfinite(scores + lengths + times) & (lengths > 0) & (lengths < 1e12) & (lengths == np.floor(lengths))
    if len(good) > 1 and not text.endswith("\n") and _ends_within_a_number(times[good]):
        good[-1] = False
    bad, left_out = np.flatnonzero(cells.notna().to_numpy().any(axis=1) & ~good), ""
    if len(bad):
        # A title or a remark is no lost episode.
        lost = bad[np.isfinite([scores[bad], lengths[bad], times[bad]]).any(axis=0)]
        first, lines = (lost if len(lost) else bad)[0], rows.split("\n")
        left_out = f"{len(bad)} unfinished or unreadable line(s), such as line {first + 1}, {lines[first][:60]!r}"
        glued = separator == "," and re.search(r"\d\.\d*[-.]\d|--\d", lines[first])
        torn = len(lost) and first < len(lines) - 1 and (glued or lines[first].count(separator) != len(names) - 1)
        left_out += f". It is torn, {_SHARED_NAME}" if torn else ""
        if len(lost) > max(1, MAX_UNREADABLE * good.sum()) or (len(bad) > 1 and not good.any()):
            raise ValueError(f"it has {left_out}. A line needs three plain numbers, such as -1234.5,200,9.75")
    return {name: column[good] for name, column in table.items()}, left_out


def _ends_within_a_number(times: np.ndarray) -> bool:
    """Whether the clock runs forward up to the last row, and there falls by a lost digit or more."""
    return len(times) > 1 and times[-1] < times[-2] and bool((np.diff(times[-20:-1]) >= 0).all())
