"""
episodes.csv.gz: every episode of a set of runs in one small file.

A row holds the columns that describe its run, then ``step`` and ``score``. One row of each run
also has ``details``: JSON with the rest of :class:`Run`, which would be too much to repeat.
The last column, ``source``, tells whoever opens the file whether a row is an episode or a logged mean.
"""

import gzip
import json
import lzma
import unicodedata
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pandas.io.common import get_handle

from sb3_attention.errors import InputError
from sb3_attention.runs.cells import SAVE_AS, columns_of, csv_line, decimal_mark, numbers
from sb3_attention.runs.run import Run
from sb3_attention.runs.sources import MONITOR, SOURCES

ARCHIVE = "episodes.csv.gz"
# A run of episodes is still written as format 1. Format 2 is for logged means, which older readers would take for episodes.
FORMAT = 2
# The ASF paper's 522 runs have 10 million episodes, which unpack to 1 GB, or 15 times their size.
MAX_EPISODES, MAX_BYTES, MAX_LINE_BYTES = 50_000_000, 8_000_000_000, 16_000_000
MAX_RATIO, ANY_RATIO_BYTES = 200, 50_000_000

_IDENTITY = ("label", "env", "algo", "policy", "seed", "path")
_COLUMNS = (*_IDENTITY, "step", "score", "details")
_DETAILS = {"length": int, "settings": dict, "started": float, "evaluation": dict, "eval_curve": list}
# Archives from before these were added lack them, and their readers skip them.
_LATER_DETAILS = {"first_end": float, "aliases": list, "parent": dict, "own_name": str, "id": str, "lost_replay_buffer": bool}
# What tells one run's rows from another's.
_KEY = ["path", "seed", "policy"]
# Before 3.1, pandas reads a long number a bit off unless it is told, and an archive's copy would differ from it.
_EXACT_FLOATS = {"float_precision": "round_trip"} if tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1) else {}


def write_archive(path: Path, runs: Sequence[tuple[Run, str]]) -> None:
    """:param runs: Each run with its own label, which may be empty, and the label that its report gave it."""
    # No name or date in the header, so that the same runs give the same bytes.
    with path.open("wb") as raw, gzip.GzipFile("", "wb", 3, raw, mtime=0) as file:
        file.write(f"{csv_line([*_COLUMNS, 'source'])}\n".encode())
        for run, label in runs:
            identity = csv_line([label, *(getattr(run, name) for name in _IDENTITY[1:])])
            details = {"format": 1, "episodes": len(run.scores), "labels": [run.label, label]}
            details |= {} if run.has_episodes else {"format": 2, "source": run.source}
            details |= {name: getattr(run, name) for name in _DETAILS | _LATER_DETAILS}
            # Scores repeat, and spelling a float is the slowest part of a large report.
            values, which = np.unique(run.scores + 0.0, return_inverse=True)
            scores = np.array([f",{value}," for value in values.tolist()], dtype=object)[which]
            rows = list(map(str.__add__, map(str, run.steps.tolist()), scores.tolist()))
            rows[0] += csv_line([json.dumps(details)])
            file.write(
                (f"{identity}," + f",{run.source}\n{identity},".join(rows) + f",{run.source}\n").encode(errors="replace")
            )


def read_archive(path: Path) -> list[Run]:
    """Read an archive, packed or not. Its rows may have been sorted, and whole runs deleted or relabelled."""
    pieces: dict[tuple[str, ...], list[tuple[np.ndarray, np.ndarray]]] = defaultdict(list)
    heads: dict[tuple[str, ...], list[dict[str, str]]] = defaultdict(list)
    try:
        for chunk in _chunks(path):
            steps, scores = chunk["step"].to_numpy(), chunk["score"].to_numpy()
            for key, rows in chunk.groupby(_KEY, sort=False).indices.items():
                pieces[tuple(map(_text, key))].append((steps[rows], scores[rows]))
            for head in chunk[chunk["details"].to_numpy() != ""].to_dict("records"):
                if head["details"].strip():
                    heads[tuple(_text(head[name]) for name in _KEY)].append(head)
        # A row with no path, such as a spreadsheet's totals, is no episode.
        if not (keys := [key for key in pieces if key[0]]):
            raise ValueError("it has no rows")
        if lacking := [key for key in keys if key not in heads]:
            raise ValueError(f"no row of {lacking[0][0]} has its details. Keep that row, and edit all of a run's alike")
        return [run for key in keys for run in _runs(heads[key], *map(np.concatenate, zip(*pieces.pop(key), strict=True)))]
    except UnicodeDecodeError as error:
        raise InputError(f"Cannot read {path} as an archive of episodes: {error}. {SAVE_AS}") from error
    except (OSError, EOFError, ValueError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        raise InputError(f"Cannot read {path} as an archive of episodes: {error}") from error


def _head_within_limits(path: Path) -> str:
    """The start of the text, after a pass over all of it that keeps nothing."""
    most = min(MAX_BYTES, max(ANY_RATIO_BYTES, MAX_RATIO * path.stat().st_size))
    head, size, lines = b"", 0, 0
    with get_handle(path, "rb", compression="infer", is_text=False) as opened:
        while block := opened.handle.read(MAX_LINE_BYTES):
            head = head or block[:1_000_000]
            ends = int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))
            size += len(block)
            lines += ends
            if size > most:
                raise ValueError(f"it may unpack to at most {MAX_RATIO} times its size, and {MAX_BYTES // 10**9} GB")
            if lines > MAX_EPISODES:
                raise ValueError(f"it may hold at most {MAX_EPISODES:,} episodes")
            if len(block) == MAX_LINE_BYTES and not ends and b"\r" not in block:
                raise ValueError(f"a line may take at most {MAX_LINE_BYTES // 10**6} MB")
    # Up to a line's end, which is never within a character.
    return (head.rpartition(b"\n")[0] or head).decode("utf-8-sig")


def _chunks(path: Path) -> Iterator[pd.DataFrame]:
    """The rows that are not blank. In chunks, because the repeated text of ten million rows would take gigabytes."""
    lines = _head_within_limits(path).splitlines() or [""]
    # A title may stand above the column names.
    top = next((number for number, line in enumerate(lines[:20]) if "algo" in line.lower() and "seed" in line.lower()), 0)
    separator, names = columns_of(lines[top], _COLUMNS)
    decimal = decimal_mark(separator, "\n".join(lines[top:]))
    with pd.read_csv(
        path,
        sep=separator,
        decimal=decimal,
        skiprows=top,
        header=0,
        names=[name if name in _COLUMNS else f"other {index}" for index, name in enumerate(names)],
        usecols=_COLUMNS,
        index_col=False,
        dtype=dict.fromkeys([*_IDENTITY, "details"], "object"),
        keep_default_na=False,
        skip_blank_lines=False,
        low_memory=False,
        chunksize=200_000,
        **_EXACT_FLOATS,
    ) as chunks:
        for chunk in chunks:
            steps, scores = numbers(chunk["step"], decimal), numbers(chunk["score"], decimal)
            good = np.isfinite(steps + scores) & (steps >= 0) & (steps < 2**53) & (steps == np.floor(steps))
            if not good.all() and len(bad := chunk[~good].loc[lambda rows: rows["path"].str.strip() != ""]):
                line, step, score = bad.index[0] + top + 2, str(bad["step"].iloc[0]), str(bad["score"].iloc[0])
                raise ValueError(
                    f"line {line} has the step {step!r} and the score {score!r}. Write them like 12000 and -1234.5"
                )
            yield (chunk if good.all() else chunk[good]).assign(step=steps[good].astype(np.int64), score=scores[good])


def _text(cell: str) -> str:
    return unicodedata.normalize("NFC", cell.strip()).removeprefix("'")


def _runs(heads: list[dict[str, str]], steps: np.ndarray, scores: np.ndarray) -> Iterator[Run]:
    """The runs whose rows look alike. There are several only if a folder was used again, and then order tells them apart."""
    path = _text(heads[0]["path"])
    try:
        details = [json.loads(head["details"]) for head in heads]
        if any(each["format"] > FORMAT for each in details):
            raise InputError("a newer sb3-attention wrote it; upgrade to read it")
        ends = np.cumsum([int(each["episodes"]) for each in details])
        order = steps.argsort(kind="stable") if len(heads) == 1 else np.arange(len(steps))
        for head, own, rows in zip(heads, details, np.split(order, ends[:-1]), strict=True):
            if ends[-1] != len(steps) or not len(rows) or (np.diff(steps[rows]) < 0).any():
                raise InputError(
                    f"the rows of {path} have been sorted, added to or cut: there are {len(steps):,} for {ends[-1]:,} episodes"
                )
            yield _run({name: _text(head[name]) for name in _IDENTITY}, own, steps[rows], scores[rows])
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, OverflowError, RecursionError) as error:
        raise ValueError(f"the seed or the details of {path} have been changed or cut: {error!r}") from error


def _run(cells: dict[str, Any], details: dict[str, Any], steps: np.ndarray, scores: np.ndarray) -> Run:
    cells["seed"] = int(float(cells["seed"])) if cells["seed"] else None
    # A label that a report made up depends on which other runs it had, so the next one makes its own.
    own, shown = details.get("labels", (None, None))
    if shown is not None and cells["label"] == _text(f"'{shown}"):
        cells["label"] = own
    cells |= {name: kind(details[name]) for name, kind in _DETAILS.items()}
    cells |= {name: kind(details[name]) for name, kind in _LATER_DETAILS.items() if details.get(name) is not None}
    source = details["source"] if details["format"] > 1 else MONITOR
    if source not in SOURCES:
        raise ValueError(f"{source!r} is no source")
    return Run(**cells, steps=steps, scores=scores, source=source)
