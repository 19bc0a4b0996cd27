"""
episodes.csv.gz: every episode of a set of runs in one small file.

A row holds the columns that identify its run, then ``step`` and ``score``. The first row of each run
also has ``details``: JSON with the rest of :class:`Run`, which would be too much to repeat.
"""

import csv
import gzip
import io
import json
import zlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sb3_attention.errors import InputError
from sb3_attention.files import atomic
from sb3_attention.runs.run import Run

ARCHIVE = "episodes.csv.gz"
FORMAT = 1
_IDENTITY = ["label", "env", "algo", "policy", "seed", "path"]
_DETAILS = ["length", "settings", "started", "evaluation", "eval_curve"]
# A spreadsheet runs a cell that starts with one of the first six. The quote is there so that escaping can be undone.
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "'")


def csv_line(cells: Iterable[object]) -> str:
    """One row, without its line end, in which text stays text in a spreadsheet."""
    line = io.StringIO()
    csv.writer(line).writerow(
        f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell for cell in cells
    )
    return line.getvalue().removesuffix("\r\n")


def write_archive(path: Path, runs: Sequence[Run]) -> None:
    # No name or date in the header, so that the same runs give the same bytes.
    with atomic(path) as partial, partial.open("wb") as raw, gzip.GzipFile("", "wb", 3, raw, mtime=0) as file:
        file.write(f"{csv_line([*_IDENTITY, 'step', 'score', 'details'])}\n".encode())
        for run in runs:
            identity = csv_line(getattr(run, name) for name in _IDENTITY)
            rows = [
                f"{identity},{step},{score},\n" for step, score in zip(run.steps.tolist(), run.scores.tolist(), strict=True)
            ]
            details = {"format": FORMAT, "episodes": len(rows), **{name: getattr(run, name) for name in _DETAILS}}
            rows[0] = f"{rows[0][:-1]}{csv_line([json.dumps(details)])}\n"
            file.write("".join(rows).encode(errors="replace"))


def read_archive(path: Path) -> list[Run]:
    types = dict.fromkeys([*_IDENTITY, "details"], "object") | {"step": "int64", "score": "float64"}
    firsts: dict[int, dict[str, Any]] = {}
    steps, scores = [], []
    try:
        # In chunks, because the repeated text of ten million rows would take gigabytes.
        with pd.read_csv(path, usecols=list(types), dtype=types, keep_default_na=False, chunksize=500_000) as chunks:
            for chunk in chunks:
                firsts |= chunk[chunk["details"] != ""].to_dict("index")
                steps.append(chunk["step"].to_numpy(copy=True))
                scores.append(chunk["score"].to_numpy(copy=True))
        if 0 not in firsts:
            raise ValueError("its first row has no details")
        columns = (np.split(np.concatenate(parts), list(firsts)[1:]) for parts in (steps, scores))
        return [_run(*each) for each in zip(firsts.values(), *columns, strict=True)]
    except (OSError, EOFError, ValueError, KeyError, TypeError, zlib.error) as error:
        raise InputError(f"Cannot read {path} as an archive of episodes: {error}") from error


def _run(first: dict[str, Any], steps: np.ndarray, scores: np.ndarray) -> Run:
    details = json.loads(first["details"])
    if details["format"] > FORMAT:
        raise ValueError("a newer sb3-attention wrote it; upgrade to read it")
    identity = {name: first[name].removeprefix("'") for name in _IDENTITY}
    if details["episodes"] != len(steps) or (np.diff(steps) < 0).any():
        raise ValueError(f"the rows of {identity['path']} have been sorted, added to or cut")
    identity["seed"] = int(identity["seed"]) if identity["seed"] else None
    return Run(**identity, steps=steps, scores=scores, **{name: details[name] for name in _DETAILS})
