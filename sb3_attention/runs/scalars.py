"""The curves that SB3's logger writes to TensorBoard's event files and to progress.csv. They hold means, and no episodes."""

import io
import math
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from sb3_attention.errors import InputError
from sb3_attention.runs.csv_format import MAX_STEP, find_header, is_count, is_summary, to_numbers, to_values
from sb3_attention.runs.errors import reading
from sb3_attention.runs.folder import is_event_file
from sb3_attention.runs.run import EVALUATION_TAG, TRAINING_TAG

_STEP, _EPISODES = "time/total_timesteps", "time/episodes"
# For all of a run's files. A 20M-step run writes about 15 MB.
MAX_BYTES = 200_000_000
# Each record of an event file has a length and two checksums around it.
_FRAME_BYTES = 16
_SEVERAL_RUNS = "its steps start again, so it holds several runs. Give each run a folder"


class Point(NamedTuple):
    """A logged value. ``started`` is when its file was begun. progress.csv has no clock."""

    step: int
    value: float
    time: float = 0.0
    started: float = 0.0


Curves = dict[str, list[Point]]


def main_tag(curves: Curves) -> str | None:
    """The curve that shows a training's course: that of its returns, or else the longest."""
    return max(curves, key=lambda tag: (tag == TRAINING_TAG, tag == EVALUATION_TAG, len(curves[tag])), default=None)


def read_events(folder: Path, notes: list[str]) -> Curves:
    """
    Each tag's curve. A folder has an event file for each time that its run was resumed.

    :raises InputError: If the files are too large, or show several runs.
    """
    paths = sorted(path for path in folder.iterdir() if is_event_file(path.name) and path.is_file())
    if sum(path.stat().st_size for path in paths) > MAX_BYTES:
        raise InputError(f"Cannot read {folder}: its event files take over {MAX_BYTES // 10**6} MB")
    files = [_read_event_file(path, notes) for path in paths]
    some = {tag: points for file in files for tag, points in file.items()}
    main = main_tag(some)
    return {tag: _join_files([file.get(tag, []) for file in files], folder, notes, check=tag == main) for tag in some}


def _read_event_file(path: Path, notes: list[str]) -> Curves:
    # Training imports this module, and most reports have no event files.
    from google.protobuf.message import DecodeError
    from tensorboard.backend.event_processing.event_file_loader import RawEventFileLoader
    from tensorboard.compat.proto.event_pb2 import Event

    curves: Curves = defaultdict(list)
    size, read, started = path.stat().st_size, 0, 0.0
    try:
        for record in RawEventFileLoader(str(path)).Load():
            event = Event.FromString(record)
            read += len(record) + _FRAME_BYTES
            started = started or event.wall_time
            for value in event.summary.value:
                if value.HasField("simple_value") and math.isfinite(value.simple_value) and 0 <= event.step < MAX_STEP:
                    curves[value.tag].append(Point(event.step, value.simple_value, event.wall_time, started))
    except (OSError, DecodeError) as error:
        raise InputError(f"Cannot read {path}: {error}") from error
    # The reader stops at a bad record in silence.
    if read < size:
        notes.append(f"Warning: {path} is cut off or damaged. Only its first {read:,} of {size:,} bytes are read.")
    return curves


def _join_files(files: list[list[Point]], folder: Path, notes: list[str], check: bool) -> list[Point]:
    """
    A run that went back to a checkpoint logs some steps twice. What it logged last is what it went on from.

    :param check: Whether to note steps that go back, and to refuse those that go to the very start, as a second seed's do.
    """
    # Of a file and its copies, the fullest.
    by_start = {points[0].started: points for points in sorted(files, key=len) if points}
    curve: list[Point] = []
    for _, points in sorted(by_start.items()):
        if curve and points[0].time < curve[-1].time:
            raise InputError(f"{folder} holds the event files of runs that went on at the same time. Give each run a folder")
        for point in points:
            # Off-policy algorithms log by episodes, and several can end at one step.
            if check and curve and (point.step < curve[-1].step or (point.step == curve[-1].step and point is points[0])):
                if point.step < 2 * curve[0].step:
                    raise InputError(f"Cannot read {folder}: {_SEVERAL_RUNS}")
                notes.append(f"{folder} goes back to step {point.step:,}, as on a resume. The later values count.")
            while curve and point.step <= curve[-1].step:
                curve.pop()
            curve.append(point)
    return curve


def read_progress(path: Path) -> Curves:
    """
    Each tag's curve in a progress.csv.

    :raises InputError: If it is another library's file, holds several runs, or has a number that could mean two things.
    """
    with reading(path, MAX_BYTES):
        lines = path.read_text(encoding="utf-8-sig").split("\n")
        top, options = find_header(lines, [_STEP])
        if lines[-1].count(options["sep"]) < len(options["names"]) - 1:
            # It is still being written.
            lines.pop()
        every = pd.read_csv(io.StringIO("\n".join(lines[top:])), **options)
        cells = every.filter([_STEP, _EPISODES, TRAINING_TAG, EVALUATION_TAG])
        table = pd.DataFrame({name: to_numbers(cells[name], options["decimal"]) for name in cells})
        is_number = table.notna().assign(**{_STEP: is_count(table[_STEP].to_numpy())})
        # A remark is no lost row.
        for row, column in np.argwhere(cells.notna() & ~is_number & table.notna().any(axis=1).to_numpy()[:, None]):
            raise ValueError(f"line {row + top + 2} has '{cells.iloc[row, column]}'. Write numbers like 12000 and -1234.5")
        others = {tag: to_values(every[tag], options["decimal"]) for tag in every if tag not in table}
        table = pd.concat([table, pd.DataFrame(others)], axis=1)[~is_summary(table.to_numpy())]
        rows = {tag: _rows_with(table, tag) for tag in table if tag and not tag.isdecimal()}
        curves = {tag: list(map(Point, own[_STEP].astype(int), own[tag])) for tag, own in rows.items() if len(own)}
        for tag in curves.keys() & {TRAINING_TAG, EVALUATION_TAG, "time/iterations"}:
            if rows[tag][_EPISODES if tag == TRAINING_TAG and _EPISODES in table else _STEP].duplicated().any():
                raise ValueError(_SEVERAL_RUNS)
        # Of several values at one step, the last.
        return {tag: list({point.step: point for point in points}.values()) for tag, points in curves.items()}


def _rows_with(table: pd.DataFrame, tag: str) -> pd.DataFrame:
    """In the order in which they were logged."""
    rows = table[np.isfinite(table[tag] + table[_STEP])].drop_duplicates()
    return rows.sort_values([name for name in (_STEP, _EPISODES) if name in table], kind="stable")
