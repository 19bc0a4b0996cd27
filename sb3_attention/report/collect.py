"""Finding the runs under some paths, each one once."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from sb3_attention.errors import InputError
from sb3_attention.report.labels import label_methods, name_after_folder
from sb3_attention.runs.archive import ARCHIVE, read_archive
from sb3_attention.runs.folder import find_run_folders
from sb3_attention.runs.run import UNKNOWN, Run, read_run


def collect(sources: Sequence[str], notes: list[str], ignore: Path | None = None) -> list[Run]:
    """
    :param sources: Each is ``PATH`` or ``LABEL=PATH``.
    :param notes: Gets a line for whatever is left out.
    :param ignore: An archive that counts only if it is named: the one that this report replaces.
    """
    # Labelled paths go first, so that they keep a run that a wider path holds too.
    parsed = sorted(map(_parse, sources), key=lambda source: not source[0])
    seen: set[Path] = set()
    from_folders: list[list[Run]] = []
    from_archives: list[list[Run]] = []
    for label, root in parsed:
        archives = (
            [root]
            if root.is_file()
            else [path for path in sorted(root.rglob(ARCHIVE)) if path.resolve() != ignore or path.parent == root]
        )
        found = [*find_run_folders(root), *archives]
        if not found:
            notes.append(f"{root} holds no monitor files and no {ARCHIVE}.")
        beside: list[Run] = []
        for path in found:
            if path.resolve() in seen:
                notes.append(f"{path} was given more than once, and counts once.")
                continue
            seen.add(path.resolve())
            try:
                runs = read_archive(path) if path.is_file() else [read_run(path, notes)]
            except InputError as error:
                notes.append(f"{error}. It is left out.")
                continue
            for run in runs:
                if run.policy == UNKNOWN and path.is_dir():
                    name_after_folder(run, root, bool(label or run.label), notes)
                run.label = label or run.label
            if path.is_file() and not root.is_file():
                # A study keeps its report beside its runs. Nobody gave those twice, so they need no note.
                runs = _new(runs, beside)
            elif path.is_dir():
                beside += runs
            (from_archives if path.is_file() else from_folders).append(runs)
    logged = [run for runs in from_folders for run in runs]
    runs = _without_copies([logged, *from_archives], notes)
    if logged and len(runs) > len(logged):
        notes.append(f"Warning: {len(runs) - len(logged)} run(s), such as {runs[-1].path}, come from an {ARCHIVE} alone.")
    label_methods(runs, notes)
    return _without_copied_seeds(runs, notes)


def _parse(source: str) -> tuple[str, Path]:
    if source.endswith("monitor.csv"):
        raise InputError(f"{source} is one file of a run. Give its folder.")
    if Path(source).exists():
        return "", Path(source)
    # Both the label and the path may hold an equals sign.
    for match in re.finditer("=", source):
        path = Path(source[match.end() :]).expanduser()
        if source[match.end() :] and path.exists():
            return source[: match.start()].strip(), path
    raise InputError(f"{source} does not exist. Give a folder of logs or an {ARCHIVE}, optionally as LABEL=PATH.")


def _new(runs: list[Run], kept: list[Run]) -> list[Run]:
    def identity(run: Run) -> tuple:
        return run.env, run.algo, run.policy, run.seed, run.started, Path(run.path).name, run.scores[0]

    known = set(map(identity, kept))
    return [run for run in runs if identity(run) not in known]


def _without_copies(groups: Iterable[list[Run]], notes: list[str]) -> list[Run]:
    """An archive may hold a run that is also there as a folder, or in another archive."""
    kept: list[Run] = []
    for runs in groups:
        new = _new(runs, kept)
        if len(new) < len(runs):
            notes.append(f"{len(runs) - len(new)} archived run(s) were already found elsewhere, and count once.")
        kept += new
    return kept


def _without_copied_seeds(runs: list[Run], notes: list[str]) -> list[Run]:
    kept = []
    first: dict[tuple, Run] = {}
    for run in runs:
        twin = first.setdefault((run.label, run.env, f"since {run.started}" if run.seed is None else run.seed), run)
        if twin is run or (run.seed is None and not (np.array_equal(twin.scores, run.scores) and np.ptp(run.scores))):
            kept.append(run)
        elif np.array_equal(twin.scores[: len(run.scores)], run.scores):
            notes.append(f"{run.path} repeats the episodes of {twin.path}. It is left out.")
        else:
            notes.append(f"{run.path} and {twin.path} share seed {run.seed}, so they may not be independent.")
            kept.append(run)
    return kept
