"""Writing a report's archive over an earlier one, which may be all that is left of some runs."""

import filecmp
import itertools
import shutil
from collections.abc import Sequence
from pathlib import Path

from sb3_attention.errors import InputError
from sb3_attention.files import atomic
from sb3_attention.runs.archive import read_archive, write_archive
from sb3_attention.runs.identity import RunIndex, holds
from sb3_attention.runs.run import Run, read_run


def replace_archive(path: Path, logged: Sequence[Run], labelled: Sequence[Run], notes: list[str]) -> None:
    """
    :param logged: The runs as they were logged.
    :param labelled: The same, joined to their parents and labelled.
    """
    labels = {id(part): run.label for run in sorted(labelled, key=lambda run: -len(run.parts)) for part in run.parts}
    in_order = sorted(logged, key=lambda run: (labels[id(run)], run.env, run.seed or 0, run.started, run.path))
    with atomic(path) as partial:
        write_archive(partial, [(run, labels[id(run)]) for run in in_order])
        if path.exists() and not filecmp.cmp(path, partial, shallow=False) and (reason := _why_keep(path, RunIndex(logged))):
            names = (path.with_name(f"earlier-{number}.csv.gz") for number in itertools.count(1))
            with atomic(kept := next(name for name in names if not name.exists())) as copy:
                shutil.copy(path, copy)
            notes.append(f"The archive that this report replaces {reason}. It is kept as {kept}.")


def _why_keep(path: Path, new: RunIndex) -> str:
    try:
        runs = read_archive(path)
    except InputError:
        return "cannot be read"
    gone = [run for run in runs if not any(holds(other, run) for other in new.begun_with(run)) and not _is_still_logged(run)]
    return f"held {len(gone)} run(s) whose logs are gone" if gone else ""


def _is_still_logged(run: Run) -> bool:
    try:
        return holds(read_run(Path(run.path), [], run.env), run)
    except (InputError, OSError):
        return False
