"""Finding the runs under some paths."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from sb3_attention.errors import InputError
from sb3_attention.report.identity import is_copy, one_run_each
from sb3_attention.runs.archive import ARCHIVE, read_archive
from sb3_attention.runs.episodes import evaluation_files, read_episodes
from sb3_attention.runs.errors import noting_errors
from sb3_attention.runs.folder import RunFolder, find_run_folders, is_log_file, is_monitor_file
from sb3_attention.runs.folder_names import env_in_path, name_after_folder
from sb3_attention.runs.reading import read_run
from sb3_attention.runs.run import UNKNOWN, Run


def collect_runs(
    sources: Sequence[str], notes: list[str], ignore: Path | None = None, envs: Sequence[str] = (), label: str = ""
) -> list[Run]:
    """
    Each run once, as it was logged. A run has a label only if the user, a study or a bare folder's name gave one.

    :param sources: Each is ``PATH`` or ``LABEL=PATH``.
    :param notes: Gets a line for whatever is left out.
    :param ignore: An archive that counts only if it is named: the one that this report replaces.
    :param envs: For runs that do not name their environment. Each is ``ID`` or ``ID=PATH``.
    :param label: For runs that have no records, and lie under no ``LABEL=PATH``.
    """
    env_under = _parse_envs(envs)
    seen: set[Path] = set()
    found: list[Run] = []
    beside_logs: list[Path] = []
    naming_notes: dict[str, list[str]] = defaultdict(list)
    # Labelled paths go first, so that they keep a run that a wider path holds too.
    for given, root in sorted(map(_parse_source, sources), key=lambda source: not source[0]):
        folders = list(find_run_folders(root, is_log_file))
        archives = [root] if root.is_file() else sorted(root.rglob(ARCHIVE))
        archives = [path for path in archives if path.resolve() != ignore or root in (path, path.parent)]
        if any(is_log_file(file.name) for folder in folders for file in folder.iterdir()):
            # An earlier report among the logs would bring back every run that has been deleted since.
            beside_logs, archives = [*beside_logs, *archives], []
        if not (folders or archives):
            notes.append(f"{root} holds no monitor files, event files, progress.csv, evaluations.npz or {ARCHIVE}.")
        for path in [*folders, *archives]:
            if path.resolve() in seen:
                notes.append(f"{path} was given more than once, and counts once.")
                continue
            seen.add(path.resolve())
            named = (env_under[folder] for folder in (path.resolve(), *path.resolve().parents) if folder in env_under)
            for_all = env_under.get(None)
            env = next(named, None) or (env_in_path(path, for_all) if path.is_dir() else for_all) or UNKNOWN
            for run in _read(path, env, notes):
                run.env = env if run.env == UNKNOWN else run.env
                if run.policy == UNKNOWN and not run.archived:
                    run.label = run.label or label
                    name_after_folder(run, root, bool(given or run.label), naming_notes[run.path])
                run.label, run.labelled = given or run.label, bool(given)
                found.append(run)
    runs = one_run_each(found, notes)
    # The name of a log that has become part of another's run does not matter.
    notes += [note for run in runs for note in naming_notes[run.path]]
    if 0 < len(archived := [run for run in runs if run.archived]) < len(runs):
        notes.append(f"Warning: {len(archived)} run(s), such as {archived[-1].path}, come from an {ARCHIVE} alone.")
    for path in dict.fromkeys(path for path in beside_logs if path.resolve() not in seen | {ignore}):
        if gone := [stored for stored in _read(path, UNKNOWN, notes) if not any(is_copy(stored, run) for run in runs)]:
            notes.append(f"{path} holds {len(gone)} run(s) whose logs are not here. They count only if you name that file.")
    if nameless := [run for run in runs if run.env == UNKNOWN]:
        notes.append(
            f"Warning: {len(nameless)} run(s), such as {nameless[0].path}, do not name their environment, and are all taken "
            "to be from the same one. --env names it."
        )
    return runs


def _parse_envs(envs: Sequence[str]) -> dict[Path | None, str]:
    """The environment of the runs under each path, and under ``None`` that of all others."""
    found: dict[Path | None, str] = {}
    for text in envs:
        env, path = _split_name(text) or (text.strip(), None)
        if not env or (path is None and "=" in env[1:]):
            raise InputError(f"The environment {text!r} must be an ID, or ID=PATH with a path that exists.")
        if found.setdefault(path and _folder_of(path).resolve(), env) != env:
            raise InputError(f"{env} is a second environment for the same runs. Give each as ID=PATH.")
    return found


def _parse_source(source: str) -> tuple[str, Path]:
    if is_monitor_file(Path(source).name):
        raise InputError(f"{source} is one file of a run. Give its folder.")
    for path in (Path(source), Path(os.path.expanduser(source))):
        if path.exists():
            return "", _folder_of(path)
    if labelled := _split_name(source):
        return labelled[0], _folder_of(labelled[1])
    raise InputError(f"{source} does not exist. Give a folder of logs or an {ARCHIVE}, optionally as LABEL=PATH.")


def _split_name(text: str) -> tuple[str, Path] | None:
    """``NAME=PATH``, where both the name and the path may hold an equals sign."""
    for match in re.finditer("=", text):
        path = Path(text[match.end() :]).expanduser()
        if text[match.end() :] and path.exists():
            return text[: match.start()].strip(), path
    return None


def _folder_of(path: Path) -> Path:
    """An event file, a progress.csv or an evaluations.npz stands for its run's folder."""
    if path.suffix == ".npz" and not is_log_file(path.name) and path.is_file():
        raise InputError(f"{path} must keep the name evaluations.npz, in a folder for its run.")
    return path.parent if is_log_file(path.name) and path.is_file() else path


def _read(path: Path, env: str, notes: list[str]) -> list[Run]:
    """An archive's runs, or a folder's. Files such as eval.monitor.csv are read as if they lay in a subfolder named eval."""
    runs = []
    with noting_errors(notes):
        if path.is_file():
            return read_archive(path)
        evaluations = evaluation_files(path)
        if not evaluations or any(is_log_file(file.name) and file not in evaluations for file in path.iterdir()):
            runs.append(read_run(path, notes, env))
        if evaluations:
            runs.append(read_episodes(RunFolder(path / "eval"), evaluations, env, notes))
    return runs
