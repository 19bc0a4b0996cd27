"""A folder's monitor files, merged into the episodes of one run."""

import itertools
import re
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd

from sb3_attention.errors import InputError
from sb3_attention.runs.folder import RunFolder, is_monitor_file
from sb3_attention.runs.folder_names import names_evaluations
from sb3_attention.runs.monitor import Monitor, read_monitor
from sb3_attention.runs.records import frame_skip_of
from sb3_attention.runs.run import MONITOR, Run, Series


def evaluation_files(folder: Path) -> list[Path]:
    """Such as eval.monitor.csv."""
    return sorted(path for path in folder.iterdir() if is_monitor_file(path.name) and names_evaluations(path.name))


def training_files(folder: Path, notes: list[str]) -> list[Path]:
    """A run's monitor files, which are named alike but for numbers."""
    by_name = defaultdict(list)
    for path in sorted(folder.iterdir()):
        if is_monitor_file(path.name) and not names_evaluations(path.name):
            by_name[re.sub(r"^until-|monitor\.csv$|[\W\d_]", "", path.name.lower())].append(path)
    if len(by_name) < 2:
        return next(iter(by_name.values()), [])
    files = by_name.pop("", None) or by_name.pop("train", None)
    others = ", ".join(paths[0].name for paths in by_name.values())
    if files is None:
        raise InputError(f"{folder} holds {others}, which look like different runs. Give each run a folder")
    notes.append(f"{folder}: left out {others}, whose name is unlike the training files'.")
    return files


def read_episodes(folder: RunFolder, files: list[Path], env: str, notes: list[str]) -> Run:
    """
    The episodes of these files in the order in which they ended, as a run without records.

    :param env: The environment, if the files do not name it.
    """
    monitors = _read_monitors(folder.path, files, notes)
    if not folder.records:
        _check_side_by_side(monitors, notes)
    env_ids = {monitor.env_id for monitor in monitors.values() if monitor.env_id}
    if len(env_ids) > 1:
        raise InputError(f"{folder.path} mixes the monitor files of {' and '.join(sorted(env_ids))}. Give each run a folder")
    env = str(folder.args.get("env") or next(iter(env_ids), env))
    started = min(monitor.t_start for monitor in monitors.values())
    ends = np.concatenate([monitor.t_start + monitor.times for monitor in monitors.values()])
    resumes = [_resumed_at(file) for file in monitors]
    segments = np.repeat(resumes, [len(monitor.scores) for monitor in monitors.values()])
    order = np.lexsort((ends, segments))
    table = pd.concat(pd.DataFrame(monitor.columns) for monitor in monitors.values()).iloc[order]
    scores = table.pop("r").to_numpy(copy=True)
    played = table["l"].to_numpy(np.int64).cumsum() // frame_skip_of(folder, env, notes)
    # A resume drops the games under way. Without their steps, a run would seem quicker each time it was interrupted.
    steps = played.copy()
    for step in set(resumes) - {np.inf}:
        count = np.count_nonzero(segments <= step)
        steps[count:] = np.maximum(steps[count:], int(step) + played[count:] - (played[count - 1] if count else 0))
    first_end, times = round(float(ends.min() - started), 6), np.empty(0) if folder.records else ends[order]
    run = Run(str(folder.path), steps, scores, int(steps[-1]), env=env, started=started, first_end=first_end, times=times)
    run.metrics = {str(name): Series(steps, column.to_numpy(), MONITOR).finite() for name, column in table.items()}
    return run


def is_real_time(t_start: float) -> bool:
    """A start in whole seconds comes from a script that converted other logs, and all its files may share it."""
    return not float(t_start).is_integer()


def _read_monitors(folder: Path, files: list[Path], notes: list[str]) -> dict[Path, Monitor]:
    """Those that can be read, without second copies."""
    monitors, errors = {}, []
    for file in files:
        try:
            monitors[file] = read_monitor(file, notes)
        except InputError as error:
            errors.append(str(error))
    if not any(len(monitor.scores) for monitor in monitors.values()):
        raise InputError(errors[0] if errors else f"{folder} has no finished episodes")
    notes += [f"Warning: {error}. Its run goes on without it, and so counts too few steps." for error in errors]
    for file, other in itertools.permutations(sorted(monitors, key=lambda file: -len(file.name)), 2):
        if file in monitors and other in monitors and _is_start_of(monitors[file], monitors[other]):
            notes.append(f"{file} is a copy of {other.name}. It is left out.")
            del monitors[file]
    return monitors


def _is_start_of(one: Monitor, other: Monitor) -> bool:
    count = len(one.times)
    same_start = count > 0 and one.t_start == other.t_start and is_real_time(one.t_start)
    return same_start and np.array_equal([one.times, one.scores], [other.times[:count], other.scores[:count]])


def _check_side_by_side(monitors: dict[Path, Monitor], notes: list[str]) -> None:
    """A run's environments play at the same time. Files that follow each other are its parts, or else other runs."""
    spans = sorted(tuple(each.t_start + each.times[[0, -1]]) for each in monitors.values() if len(each.times) > 2)
    if len(spans) < 2 or any(later[0] <= earlier[1] for earlier, later in itertools.pairwise(spans)):
        return
    first, second, *_ = monitors
    found = f"{first.parent} holds {first.name} and {second.name}, which were written one after another"
    if re.search(r"(?<![a-z])(seed|s|run)[-_= ]?\d", first.name.lower()):
        raise InputError(f"{found}, and look like different runs. Give each run a folder")
    notes.append(f"Warning: {found}. They are read as parts of one run. If they are not, give each run a folder.")


def _resumed_at(path: Path) -> float:
    """The step at which a resumed study set this file aside. Its latest files have no such end."""
    match = re.match(r"until-(\d{1,15})\.", path.name)
    return int(match[1]) if match else np.inf
