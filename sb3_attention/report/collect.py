"""Finding the runs under some paths."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from sb3_attention.errors import InputError
from sb3_attention.report.copies import Found, without_copies
from sb3_attention.report.labels import name_after_folder
from sb3_attention.runs.archive import ARCHIVE, read_archive
from sb3_attention.runs.folder import find_run_folders, is_monitor_file
from sb3_attention.runs.identity import RunIndex, same_run
from sb3_attention.runs.records import UNKNOWN
from sb3_attention.runs.run import Run, read_run


def collect(sources: Sequence[str], notes: list[str], ignore: Path | None = None) -> list[Run]:
    """
    Each run once, as it was logged. A run has a label only if the user, a study or a bare folder's name gave one.

    :param sources: Each is ``PATH`` or ``LABEL=PATH``.
    :param notes: Gets a line for whatever is left out.
    :param ignore: An archive that counts only if it is named: the one that this report replaces.
    """
    seen: set[Path] = set()
    found: list[Found] = []
    beside_logs: list[Path] = []
    # Labelled paths go first, so that they keep a run that a wider path holds too.
    for label, root in sorted(map(_parse, sources), key=lambda source: not source[0]):
        folders = list(find_run_folders(root))
        archives = [root] if root.is_file() else sorted(root.rglob(ARCHIVE))
        archives = [path for path in archives if path.resolve() != ignore or root in (path, path.parent)]
        if any(is_monitor_file(file.name) for folder in folders for file in folder.iterdir()):
            # An earlier report among the logs would bring back every run that has been deleted since.
            beside_logs, archives = [*beside_logs, *archives], []
        if not (folders or archives):
            notes.append(f"{root} holds no monitor files and no {ARCHIVE}.")
        for path in [*folders, *archives]:
            if path.resolve() in seen:
                notes.append(f"{path} was given more than once, and counts once.")
                continue
            seen.add(path.resolve())
            found += _read(path, root, label, notes)
    kept = without_copies(found, notes)
    archived = [each.run for each in kept if each.archived]
    if 0 < len(archived) < len(kept):
        notes.append(f"Warning: {len(archived)} run(s), such as {archived[-1].path}, come from an {ARCHIVE} alone.")
    runs = [each.run for each in kept]
    for path in dict.fromkeys(path for path in beside_logs if path.resolve() not in seen | {ignore}):
        _note_left_out(path, RunIndex(runs), notes)
    return runs


def _parse(source: str) -> tuple[str, Path]:
    if is_monitor_file(Path(source).name):
        raise InputError(f"{source} is one file of a run. Give its folder.")
    for path in (Path(source), Path(os.path.expanduser(source))):
        if path.exists():
            return "", path
    # Both the label and the path may hold an equals sign.
    for match in re.finditer("=", source):
        path = Path(source[match.end() :]).expanduser()
        if source[match.end() :] and path.exists():
            return source[: match.start()].strip(), path
    raise InputError(f"{source} does not exist. Give a folder of logs or an {ARCHIVE}, optionally as LABEL=PATH.")


def _read(path: Path, root: Path, label: str, notes: list[str]) -> list[Found]:
    try:
        runs = read_archive(path) if path.is_file() else [read_run(path, notes)]
    except InputError as error:
        notes.append(f"Warning: {error}. It is left out.")
        return []
    for run in runs:
        if run.policy == UNKNOWN and path.is_dir():
            name_after_folder(run, root, bool(label or run.label), notes)
        run.label = label or run.label
    return [Found(run, archived=path.is_file(), labelled=bool(label)) for run in runs]


def _note_left_out(archive: Path, known: RunIndex, notes: list[str]) -> None:
    stored = [each.run for each in _read(archive, archive, "", notes)]
    if gone := [run for run in stored if not any(same_run(run, other) for other in known.begun_with(run))]:
        notes.append(f"{archive} holds {len(gone)} run(s) whose logs are not here. They count only if you name that file.")
