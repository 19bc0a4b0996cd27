"""
episodes.csv.gz: every episode of a set of runs in one small file.

A row holds the columns that describe its run, then ``step`` and ``score``. One row of each run
also has ``details``: JSON with the rest of :class:`Run`, which would be too much to repeat.
The column ``source`` tells whoever opens the file whether a row is an episode or a logged mean.
A column for each other metric follows. A value that was logged between two scores has a row without a score.
"""

import gzip
import json
import unicodedata
from collections import defaultdict
from collections.abc import Container, Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
import pandas as pd

from sb3_attention.runs.csv_format import csv_line, find_header, is_count, to_numbers
from sb3_attention.runs.errors import reading
from sb3_attention.runs.policy_kwargs import comparable
from sb3_attention.runs.run import MONITOR, SOURCES, Run, Series

ARCHIVE = "episodes.csv.gz"
# A run of episodes is written as format 1. Format 2 is for logged means, which older readers would take for episodes.
# Format 3 is for a run with other metrics, which they would lose.
FORMAT = 3
# The ASF paper's 522 runs have 10 million episodes, which unpack to 1 GB, or 15 times their size.
MAX_EPISODES, MAX_BYTES, MAX_LINE_BYTES = 50_000_000, 8_000_000_000, 16_000_000
MAX_RATIO, ANY_RATIO_BYTES = 200, 50_000_000

_IDENTITY = ("label", "env", "algo", "policy", "seed", "path")
_COLUMNS = (*_IDENTITY, "step", "score", "details")
_DETAILS = {"length": int, "settings": dict, "started": float, "evaluation": dict, "eval_curve": list}
# The first archives lack these.
_DETAILS |= {"first_end": float, "aliases": list, "parent": dict, "own_name": str, "id": str, "lost_replay_buffer": bool}
# Before 3.1, pandas reads a long number a bit off unless it is told, and an archive's copy would differ from it.
_EXACT_FLOATS = {"float_precision": "round_trip"} if tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1) else {}


def write_archive(path: Path, labels: Mapping[Run, str], asked: Container[str] = ()) -> None:
    """
    :param labels: Each run, whose own label may be empty, and the label that its report gave it.
    :param asked: The logged scalars to keep. All of them would make an archive ten times as large.
    """
    kept = {run: {name: own for name, own in sorted(run.metrics.items()) if _is_kept(name, own, asked)} for run in labels}
    names = sorted({name for metrics in kept.values() for name in metrics})
    # No name or date in the header, so that the same runs give the same bytes.
    with path.open("wb") as raw, gzip.GzipFile("", "wb", 3, raw, mtime=0) as file:
        file.write(f"{csv_line([*_COLUMNS, 'source', *map(_column_of, names)])}\n".encode())
        for run, label in labels.items():
            returns, metrics = run.returns, kept[run]
            steps, (scores, *columns) = _side_by_side([returns, *(metrics.get(name, returns.until(-1)) for name in names)])
            if not len(steps):
                continue
            details = {"format": 1, "episodes": len(returns.steps), "labels": [run.label, label]}
            details |= {} if run.has_episodes else {"format": 2, "source": run.source}
            details |= {name: getattr(run, name) for name in _DETAILS}
            if metrics:
                details |= {
                    "format": 3,
                    "rows": len(steps),
                    "metrics": {name: [own.source, len(own.steps)] for name, own in metrics.items()},
                }
            middle = np.array([",,", f",,{run.source}"], dtype=object)[np.isfinite(scores).astype(int)]
            middle[0] = f",{csv_line([json.dumps(details)])}{middle[0][1:]}"
            cells = map(str, steps.tolist()), _spelled(scores), middle.tolist(), *map(_spelled, columns)
            start = csv_line([label, *(getattr(run, name) for name in _IDENTITY[1:])]) + ","
            rows = f"\n{start}".join(map("".join, zip(*cells, strict=True)))
            file.write(f"{start}{rows}\n".encode(errors="replace"))


def _is_kept(name: str, series: Series, asked: Container[str]) -> bool:
    is_users_column = series.source == MONITOR and name not in ("l", "t")
    return len(series.steps) > 0 and (is_users_column or series.archived or name in asked)


def _column_of(metric: str) -> str:
    """A heading that needs no quotes, is no formula, and is none of the archive's own."""
    name = quote(metric)
    return name if name[:1].isalpha() and name.lower() not in (*_COLUMNS, "source") else f"metric:{name}"


def _side_by_side(series: list[Series]) -> tuple[np.ndarray, np.ndarray]:
    """The steps of a table's rows, and [series, rows] with NaN in the gaps. Episodes that end together have a row each."""
    ties = 2**16
    keys = [own.steps * ties + np.arange(len(own.steps)) - np.searchsorted(own.steps, own.steps) for own in series]
    rows = np.unique(np.concatenate(keys))
    table = np.full((len(series), len(rows)), np.nan)
    for column, own, key in zip(table, series, keys, strict=True):
        column[np.searchsorted(rows, key)] = own.values
    return rows // ties, table


def _spelled(column: np.ndarray) -> list[str]:
    """Each cell after its comma. Scores repeat, and spelling a float is the slowest part of a large report."""
    values, which = np.unique(column + 0.0, return_inverse=True)
    return np.array([f",{value}".removesuffix("nan") for value in values.tolist()], dtype=object)[which].tolist()


def read_archive(path: Path) -> list[Run]:
    """Read an archive, packed or not. Its rows may have been sorted, and whole runs deleted or relabelled."""
    pieces: dict[tuple[str, ...], list[pd.DataFrame]] = defaultdict(list)
    heads: dict[tuple[str, ...], list[dict[str, Any]]] = defaultdict(list)
    with reading(path):
        for chunk, numbers in _read_chunks(path):
            has_details = chunk["details"].to_numpy() != ""
            for cells, rows in chunk.groupby(["path", "seed", "policy"], sort=False).indices.items():
                key = tuple(map(_unescape, cells))
                pieces[key].append(numbers.iloc[rows])
                heads[key] += [chunk.iloc[row].to_dict() for row in rows[has_details[rows]]]
        if not pieces:
            raise ValueError("it has no rows")
        return [run for key in list(pieces) for run in _split_runs(key[0], heads[key], pd.concat(pieces.pop(key)))]


def _first_lines(path: Path) -> list[str]:
    """The start of the text, after a pass over all of it that checks the limits and keeps nothing."""
    most = min(MAX_BYTES, max(ANY_RATIO_BYTES, MAX_RATIO * path.stat().st_size))
    head, size, lines = b"", 0, 0
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
        while block := file.read(MAX_LINE_BYTES):
            head, size, lines = head or block[:1_000_000], size + len(block), lines + block.count(b"\n")
            if size > most:
                raise ValueError(f"it may unpack to at most {MAX_RATIO} times its size, and {MAX_BYTES // 10**9} GB")
            if lines > MAX_EPISODES:
                raise ValueError(f"it may hold at most {MAX_EPISODES:,} episodes")
            if len(block) == MAX_LINE_BYTES and b"\n" not in block and b"\r" not in block:
                raise ValueError(f"a line may take at most {MAX_LINE_BYTES // 10**6} MB")
    # Up to a line's end, which is never within a character.
    return (head.rpartition(b"\n")[0] or head).decode("utf-8-sig").splitlines()


def _read_chunks(path: Path) -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
    """The rows, and their numbers. In chunks, because the repeated text of ten million rows would take gigabytes."""
    top, options = find_header(_first_lines(path), _COLUMNS)
    metrics = [name for name in options["names"] if name not in (*_COLUMNS, "source")]
    options |= {"usecols": [*_COLUMNS, *metrics], "dtype": dict.fromkeys([*_IDENTITY, "details"], "object"), **_EXACT_FLOATS}
    with pd.read_csv(path, skiprows=top, keep_default_na=False, chunksize=200_000, **options) as chunks:
        for chunk in chunks:
            # A row with no path, such as a spreadsheet's totals, is no episode.
            rows = chunk if (has_path := chunk["path"].to_numpy() != "").all() else chunk[has_path]
            numbers = pd.DataFrame({name: to_numbers(rows[name], options["decimal"]) for name in ("step", "score", *metrics)})
            is_between = (rows["score"] == "").to_numpy() & numbers[metrics].notna().any(axis=1).to_numpy()
            is_read = is_count(numbers["step"].to_numpy()) & (np.isfinite(numbers["score"].to_numpy()) | is_between)
            for row in rows[~is_read].itertuples():
                found = f"line {row.Index + top + 2} has the step '{row.step}' and the score '{row.score}'"
                raise ValueError(f"{found}. Write them like 12000 and -1234.5")
            yield rows, numbers


def _unescape(cell: str) -> str:
    return unicodedata.normalize("NFC", cell.strip()).removeprefix("'")


def _split_runs(path: str, heads: list[dict[str, Any]], numbers: pd.DataFrame) -> Iterator[Run]:
    """
    The runs whose rows look alike. There are several only if a folder was used again, and then order tells them apart.

    :param heads: The rows that have details.
    """
    if not heads:
        raise ValueError(f"no row of {path} has its details. Keep that row, and edit all of a run's alike")
    try:
        details = [json.loads(head["details"]) for head in heads]
    except ValueError as error:
        raise ValueError(f"the details of {path} have been changed or cut: {error}") from error
    if any(each["format"] > FORMAT or each.get("source", MONITOR) not in SOURCES for each in details):
        raise ValueError("a newer sb3-attention wrote it; upgrade to read it")
    ends, steps = np.cumsum([int(each.get("rows", each["episodes"])) for each in details]), numbers["step"].to_numpy(np.int64)
    order = steps.argsort(kind="stable") if len(heads) == 1 else np.arange(len(steps))
    for head, own, rows in zip(heads, details, np.split(order, ends[:-1]), strict=True):
        if ends[-1] != len(steps) or not len(rows) or (np.diff(steps[rows]) < 0).any():
            raise ValueError(f"the rows of {path} have been sorted, added to or cut: {len(steps):,} for {ends[-1]:,} episodes")
        fields: dict[str, Any] = {name: _unescape(head[name]) for name in _IDENTITY}
        fields |= {name: kind(own[name]) for name, kind in _DETAILS.items() if own.get(name) is not None}
        # Earlier archives have policy_kwargs as they were typed.
        fields["settings"] = comparable(fields.get("settings", {}))
        fields["seed"] = int(float(fields["seed"])) if fields["seed"] else None
        # A label that a report made up depends on which other runs it had, so the next one makes its own.
        if "labels" in own and fields["label"] == _unescape(f"'{own['labels'][1]}"):
            fields["label"] = own["labels"][0]
        metrics = {}
        for name, (source, count) in dict(own.get("metrics", {})).items():
            metrics[name] = Series(steps[rows], numbers[_column_of(name).lower()].to_numpy()[rows], source, True).finite()
            if len(metrics[name].steps) != count or source not in SOURCES:
                raise ValueError(f"{path} has {len(metrics[name].steps):,} numbers for {name}, and had {count:,}")
        returns = Series(steps[rows], numbers["score"].to_numpy()[rows], own.get("source", MONITOR))
        if len(returns.finite().steps) != own["episodes"]:
            raise ValueError(f"some scores of {path} have been added or deleted")
        # A log without returns has only its steps.
        returns = returns.finite() if own["episodes"] else returns
        yield Run(**fields, steps=returns.steps, scores=returns.values, source=returns.source, metrics=metrics, archived=True)
