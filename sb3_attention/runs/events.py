"""TensorBoard's event files. SB3 writes running means there, and no episodes."""

import itertools
import math
from pathlib import Path
from typing import NamedTuple

from sb3_attention.errors import InputError
from sb3_attention.runs.folder import is_event_file

TRAINING, EVALUATION = "rollout/ep_rew_mean", "eval/mean_reward"
# For all of a run's files. A 20M-step run writes about 15 MB.
MAX_BYTES = 200_000_000
# Each record has a length and two checksums around it.
_FRAME_BYTES = 16


class Point(NamedTuple):
    """:param started: When its file was begun."""

    step: int
    value: float
    time: float
    started: float


def read_events(folder: Path, notes: list[str], records: int | None = None) -> tuple[list[Point], list[Point]]:
    """
    The training curve and the evaluation curve of a folder, which has a file for each time that its run was resumed.

    :param records: How many to read of each file. The default is all.
    :raises InputError: If the files are too large, or from runs that went on side by side.
    """
    paths = sorted(path for path in folder.iterdir() if is_event_file(path.name) and path.is_file())
    if sum(path.stat().st_size for path in paths) > MAX_BYTES:
        raise InputError(f"Cannot read {folder}: its event files take over {MAX_BYTES // 10**6} MB")
    files = [_read_file(path, notes, records) for path in paths]
    training, evaluation = (_joined([file[tag] for file in files], folder, notes) for tag in (TRAINING, EVALUATION))
    return training, evaluation


def _read_file(path: Path, notes: list[str], records: int | None) -> dict[str, list[Point]]:
    # Training imports this module, and most reports have no event files.
    from google.protobuf.message import DecodeError
    from tensorboard.backend.event_processing.event_file_loader import RawEventFileLoader
    from tensorboard.compat.proto.event_pb2 import Event

    curves: dict[str, list[Point]] = {TRAINING: [], EVALUATION: []}
    size, read, started = path.stat().st_size, 0, 0.0
    try:
        for record in itertools.islice(RawEventFileLoader(str(path)).Load(), records):
            event = Event.FromString(record)
            read += len(record) + _FRAME_BYTES
            started = started or event.wall_time
            for value in event.summary.value:
                if value.tag in curves and value.HasField("simple_value") and math.isfinite(value.simple_value):
                    curves[value.tag].append(Point(event.step, value.simple_value, event.wall_time, started))
    except (OSError, DecodeError) as error:
        raise InputError(f"Cannot read {path}: {error}") from error
    # The reader stops at a bad record in silence.
    if read < size:
        notes.append(f"Warning: {path} is cut off or damaged. Only its first {read:,} of {size:,} bytes are read.")
    return curves


def _joined(files: list[list[Point]], folder: Path, notes: list[str]) -> list[Point]:
    """A run that went back to a checkpoint logs some steps twice. What it logged last is what it went on from."""
    # Of a file and its copies, the fullest.
    by_start = {points[0].started: points for points in sorted(files, key=len) if points}
    curve: list[Point] = []
    for _, points in sorted(by_start.items()):
        if curve and points[0].time < curve[-1].time:
            raise InputError(f"{folder} holds the event files of runs that went on at the same time. Give each run a folder")
        for point in points:
            if curve and point.step <= curve[-1].step:
                notes.append(
                    f"{'Warning: ' * (point.step <= curve[0].step)}{folder} goes back to step {point.step:,}, as when a run "
                    "is resumed or begun again. What it had logged from there on is left out."
                )
                while curve and point.step <= curve[-1].step:
                    curve.pop()
            curve.append(point)
    return curve
