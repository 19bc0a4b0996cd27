"""
episodes.csv.gz: every episode of a set of runs in one small file.

A row holds the columns that describe its run, then ``step`` and ``score``. One row of each run
also has ``details``: JSON with the rest of :class:`Run`, which would be too much to repeat.
The last column, ``source``, tells whoever opens the file whether a row is an episode or a logged mean.
"""

import gzip
import json
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sb3_attention.runs.csv_format import csv_line, find_header, is_count, to_numbers
from sb3_attention.runs.errors import reading
from sb3_attention.runs.run import MONITOR, SOURCES, Run

ARCHIVE = "episodes.csv.gz"
# A run of episodes is written as format 1. Format 2 is for logged means, which older readers would take for episodes.
FORMAT = 2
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


def write_archive(path: Path, labels: Mapping[Run, str]) -> None:
    """:param labels: Each run, whose own label may be empty, and the label that its report gave it."""
    # No name or date in the header, so that the same runs give the same bytes.
    with path.open("wb") as raw, gzip.GzipFile("", "wb", 3, raw, mtime=0) as file:
        file.write(f"{csv_line([*_COLUMNS, 'source'])}\n".encode())
        for run, label in labels.items():
            details = {"format": 1, "episodes": len(run.scores), "labels": [run.label, label]}
            details |= {} if run.has_episodes else {"format": 2, "source": run.source}
            details |= {name: getattr(run, name) for name in _DETAILS}
            # Scores repeat, and spelling a float is the slowest part of a large report.
            values, which = np.unique(run.scores + 0.0, return_inverse=True)
            scores = np.array([f",{value}," for value in values.tolist()], dtype=object)[which]
            rows = list(map(str.__add__, map(str, run.steps.tolist()), scores.tolist()))
            rows[0] += csv_line([json.dumps(details)])
            start, end = csv_line([label, *(getattr(run, name) for name in _IDENTITY[1:])]) + ",", f",{run.source}\n"
            file.write((start + (end + start).join(rows) + end).encode(errors="replace"))


def read_archive(path: Path) -> list[Run]:
    """Read an archive, packed or not. Its rows may have been sorted, and whole runs deleted or relabelled."""
    pieces: dict[tuple[str, ...], list[tuple[np.ndarray, np.ndarray]]] = defaultdict(list)
    heads: dict[tuple[str, ...], list[dict[str, Any]]] = defaultdict(list)
    with reading(path):
        for chunk in _read_chunks(path):
            steps, scores, has_details = chunk["step"].to_numpy(), chunk["score"].to_numpy(), chunk["details"].to_numpy() != ""
            for cells, rows in chunk.groupby(["path", "seed", "policy"], sort=False).indices.items():
                key = tuple(map(_unescape, cells))
                pieces[key].append((steps[rows], scores[rows]))
                heads[key] += [chunk.iloc[row].to_dict() for row in rows[has_details[rows]]]
        if not pieces:
            raise ValueError("it has no rows")
        return [
            run
            for key in list(pieces)
            for run in _split_runs(key[0], heads[key], *map(np.concatenate, zip(*pieces.pop(key), strict=True)))
        ]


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


def _read_chunks(path: Path) -> Iterator[pd.DataFrame]:
    """The rows of episodes. In chunks, because the repeated text of ten million rows would take gigabytes."""
    top, options = find_header(_first_lines(path), _COLUMNS)
    options |= {"usecols": _COLUMNS, "dtype": dict.fromkeys([*_IDENTITY, "details"], "object"), **_EXACT_FLOATS}
    with pd.read_csv(path, skiprows=top, keep_default_na=False, chunksize=200_000, **options) as chunks:
        for chunk in chunks:
            # A row with no path, such as a spreadsheet's totals, is no episode.
            rows = chunk if (has_path := chunk["path"].to_numpy() != "").all() else chunk[has_path]
            steps, scores = (to_numbers(rows[name], options["decimal"]) for name in ("step", "score"))
            for row in rows[~(is_count(steps) & np.isfinite(scores))].itertuples():
                found = f"line {row.Index + top + 2} has the step '{row.step}' and the score '{row.score}'"
                raise ValueError(f"{found}. Write them like 12000 and -1234.5")
            yield rows.assign(step=steps.astype(np.int64), score=scores)


def _unescape(cell: str) -> str:
    return unicodedata.normalize("NFC", cell.strip()).removeprefix("'")


def _split_runs(path: str, heads: list[dict[str, Any]], steps: np.ndarray, scores: np.ndarray) -> Iterator[Run]:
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
    ends = np.cumsum([int(each["episodes"]) for each in details])
    order = steps.argsort(kind="stable") if len(heads) == 1 else np.arange(len(steps))
    for head, own, rows in zip(heads, details, np.split(order, ends[:-1]), strict=True):
        if ends[-1] != len(steps) or not len(rows) or (np.diff(steps[rows]) < 0).any():
            raise ValueError(f"the rows of {path} have been sorted, added to or cut: {len(steps):,} for {ends[-1]:,} episodes")
        fields: dict[str, Any] = {name: _unescape(head[name]) for name in _IDENTITY}
        fields |= {name: kind(own[name]) for name, kind in _DETAILS.items() if own.get(name) is not None}
        fields["seed"] = int(float(fields["seed"])) if fields["seed"] else None
        # A label that a report made up depends on which other runs it had, so the next one makes its own.
        if "labels" in own and fields["label"] == _unescape(f"'{own['labels'][1]}"):
            fields["label"] = own["labels"][0]
        yield Run(**fields, steps=steps[rows], scores=scores[rows], source=own.get("source", MONITOR), archived=True)
