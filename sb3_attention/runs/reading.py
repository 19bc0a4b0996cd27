"""From a folder of logs to a run, by the best source in it."""

import contextlib
import json
import re
import zipfile
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sb3_attention.errors import InputError
from sb3_attention.runs import events
from sb3_attention.runs.folder import EVALUATION, EVALUATIONS_FILE, PROGRESS_FILE, STUDY_RECORD, RunFolder, read_record
from sb3_attention.runs.monitor import (
    EVALUATION_WORD,
    Monitor,
    check_one_run,
    closed_at,
    evaluation_files,
    is_copy,
    monitor_files,
    read_monitor,
)
from sb3_attention.runs.progress import read_progress
from sb3_attention.runs.records import UNKNOWN, frame_skip_of, parent_of, planned_steps, policy_of, settings_of, written_at
from sb3_attention.runs.run import Run
from sb3_attention.runs.sources import EVALUATIONS, MONITOR, PROGRESS, TENSORBOARD

# Unpacked, for a model's settings and for each file of evaluations. They take kilobytes.
MAX_EXTRA_BYTES = 100_000_000


class _Log(NamedTuple):
    """The fields of a :class:`Run` that depend on its source."""

    source: str
    env: str
    steps: np.ndarray
    scores: np.ndarray
    eval_curve: list[list[float]]
    times: np.ndarray = np.empty(0)
    started: float = 0.0
    first_end: float | None = None


def read_run(path: Path, notes: list[str], env: str = UNKNOWN) -> Run:
    """
    Read a zoo run folder or a bare folder of logs, from the best source in it. The label is empty unless a study gave one.

    :param notes: Gets a line for whatever is left out or assumed.
    :param env: The environment, if the files do not name it.
    :raises InputError: If nothing can be made of the folder.
    """
    folder, files = RunFolder.read(path), monitor_files(path, notes)
    log = _episodes(folder, files, env, notes) if files else None
    if (
        log is None
        or are_evaluations(log.scores, log.eval_curve)
        or (log.eval_curve and re.fullmatch(EVALUATION_WORD, path.name))
    ):
        # A monitor beside evaluations.npz may be that of the evaluations.
        log = _means(folder, log.env if log else env, notes)
    study = read_record(path / STUDY_RECORD)
    try:
        seed = folder.args.get("seed")
        return Run(
            **log._asdict(),
            label=str(study.get("label", "")),
            algo=str(folder.args.get("algo") or UNKNOWN),
            policy=policy_of(folder, log.env),
            seed=None if seed is None else int(seed),
            path=str(path),
            length=_length(folder, int(log.steps[-1])) if log.source == MONITOR else int(log.steps[-1]),
            settings=settings_of(folder),
            evaluation=_evaluation(path / EVALUATION, notes),
            aliases=written_at(folder),
            parent=parent_of(folder),
            own_name=str(folder.args.get("policy_name") or ""),
            id=str(folder.args.get("run_id") or ""),
            lost_replay_buffer=bool(study.get("lost_replay_buffer")),
            opening=[] if folder.records or log.source != MONITOR else _opening(path),
        )
    except (ValueError, TypeError, OverflowError) as error:
        raise InputError(f"{path} has records that the zoo would not write: {error}") from error


def read_evaluation_episodes(path: Path, notes: list[str], env: str = UNKNOWN) -> Run:
    """A folder's files such as eval.monitor.csv, as if they lay in a subfolder named eval."""
    log = _episodes(RunFolder(path / "eval"), evaluation_files(path), env, notes)
    return Run(**log._asdict(), label="", algo=UNKNOWN, policy=UNKNOWN, seed=None, path=str(path / "eval"), length=0)


def are_evaluations(scores: np.ndarray, curve: list[list[float]]) -> bool:
    """Whether these scores, in equal groups, are what the curve's evaluations averaged. Constant ones show nothing."""
    if not curve or len(scores) % len(curve):
        return False
    means = scores.reshape(len(curve), -1).mean(axis=1)
    return np.allclose(means, [mean for _, mean in curve], rtol=1e-6) and len(curve) > 1 and len(np.unique(scores)) > 2


def _opening(path: Path) -> list[int]:
    """A monitor counts from 0 even if its model does not. The means beside it have the model's steps."""
    with contextlib.suppress(InputError):
        return [point.step for point in (events.read_events(path, [], 200)[0] or read_progress(path / PROGRESS_FILE)[0])[:2]]
    return []


def _episodes(folder: RunFolder, files: list[Path], env: str, notes: list[str]) -> _Log:
    read, unread = {}, []
    for file in files:
        try:
            read[file] = read_monitor(file, notes)
        except InputError as error:
            unread.append(str(error))
    kept = _without_copies(read, notes)
    monitors = list(kept.values())
    if not sum(len(monitor.scores) for monitor in monitors):
        raise InputError(unread[0] if unread else f"{folder.path} has no finished episodes")
    notes += [f"Warning: {error}. Its run goes on without it, and so counts too few steps." for error in unread]
    if not folder.records:
        check_one_run(kept, notes)
    env_ids = {monitor.env_id for monitor in monitors if monitor.env_id}
    if len(env_ids) > 1:
        raise InputError(f"{folder.path} mixes the monitor files of {' and '.join(sorted(env_ids))}. Give each run a folder")
    env = str(folder.args.get("env") or next(iter(env_ids), env))
    started = min(monitor.t_start for monitor in monitors)
    ends = np.concatenate([monitor.t_start + monitor.times for monitor in monitors])
    stretches = np.repeat([closed_at(file) for file in kept], [len(monitor.scores) for monitor in monitors])
    order = np.lexsort((ends, stretches))
    played = np.concatenate([monitor.lengths for monitor in monitors])[order].cumsum() // frame_skip_of(folder, env, notes)
    # A resume drops the games under way. Without their steps, a run would seem quicker each time it was interrupted.
    steps = played.copy()
    for resumed in {closed_at(file) for file in kept} - {np.inf}:
        count = np.count_nonzero(stretches <= resumed)
        steps[count:] = np.maximum(steps[count:], int(resumed) + played[count:] - (played[count - 1] if count else 0))
    scores = np.concatenate([monitor.scores for monitor in monitors])[order]
    evaluations = _eval_curve(folder.path / EVALUATIONS_FILE, notes)
    times = np.empty(0) if folder.records else ends[order]
    return _Log(MONITOR, env, steps, scores, evaluations, times, started, round(float(ends.min() - started), 6))


def _means(folder: RunFolder, env: str, notes: list[str]) -> _Log:
    """Without monitor files: the running means in TensorBoard or progress.csv, or else the evaluations."""
    env, source = str(folder.args.get("env") or env), TENSORBOARD
    training, logged = events.read_events(folder.path, notes)
    evaluations = _eval_curve(folder.path / EVALUATIONS_FILE, notes)
    if not training and (folder.path / PROGRESS_FILE).exists():
        try:
            (training, in_progress), source = read_progress(folder.path / PROGRESS_FILE), PROGRESS
            logged = logged or in_progress
        except InputError as error:
            if not (evaluations or logged):
                raise
            notes.append(f"Warning: {error}.")
    evaluations = evaluations or [[float(each.step), each.value] for each in logged]
    if training:
        steps, scores, times, _ = map(np.array, zip(*training, strict=True))
        return _Log(source, env, steps, scores, evaluations, times[times > 0], training[0].started)
    if not evaluations:
        raise InputError(f"{folder.path} has no finished episodes, no {events.TRAINING} in a log and no evaluations")
    steps, scores = np.array(evaluations).T
    # A callback that is used for a second learn() appends to its lists, and its steps may start again.
    if (np.diff(steps) < 0).any():
        raise InputError(f"The steps in {folder.path / EVALUATIONS_FILE} start again, so it holds several runs")
    return _Log(EVALUATIONS, env, steps.astype(np.int64), scores, [])


def _without_copies(read: dict[Path, Monitor], notes: list[str]) -> dict[Path, Monitor]:
    kept = dict(read)
    for file in sorted(read, key=lambda file: (-len(file.name), file.name)):
        twin = next((other for other in kept if other != file and is_copy(read[file], read[other])), None)
        if twin and len(read[file].scores):
            notes.append(f"{file} is a copy of {twin.name}. It is left out.")
            del kept[file]
    return kept


def _check_unpacked_size(file: zipfile.ZipFile, names: list[str]) -> None:
    if sum(file.getinfo(name).file_size for name in names) > MAX_EXTRA_BYTES:
        raise ValueError(f"it unpacks to over {MAX_EXTRA_BYTES // 10**6} MB")


def _length(folder: RunFolder, logged: int) -> int:
    # A model's step count is plain JSON. It tells a finished run from one that Ctrl-C saved under the same name.
    with (
        contextlib.suppress(OSError, ValueError, KeyError, RecursionError, zipfile.BadZipFile),
        zipfile.ZipFile(folder.final_model or "") as model,
    ):
        _check_unpacked_size(model, ["data"])
        return int(json.loads(model.read("data"))["num_timesteps"])
    planned = planned_steps(folder)
    return planned if abs(logged - planned) <= 0.05 * planned else logged


def _evaluation(path: Path, notes: list[str]) -> dict[str, Any]:
    try:
        if path.exists() and path.stat().st_size > MAX_EXTRA_BYTES:
            raise ValueError(f"it is over {MAX_EXTRA_BYTES // 10**6} MB")
        stored = json.loads(path.read_bytes()) if path.exists() else None
        return {key: float(stored[key]) for key in ("mean", "std", "episodes", "steps")} if stored else {}
    except (OSError, ValueError, KeyError, TypeError, RecursionError) as error:
        notes.append(f"Cannot read {path}: {error!r}.")
        return {}


def _eval_curve(path: Path, notes: list[str]) -> list[list[float]]:
    if not path.exists():
        return []
    try:
        with zipfile.ZipFile(path) as file:
            _check_unpacked_size(file, file.namelist())
        with np.load(path, allow_pickle=False) as arrays:
            curve = np.column_stack([arrays["timesteps"], arrays["results"].mean(axis=1)]).astype(float)
        if not np.isfinite(curve).all():
            raise ValueError("some of its scores are not numbers")
        return curve.tolist()
    except (OSError, ValueError, KeyError, TypeError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        notes.append(f"Cannot read {path}: {error}.")
        return []
