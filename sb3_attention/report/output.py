"""A report's folder. It may hold an earlier report, the user's own files, and the only copy of some episodes."""

import filecmp
import hashlib
import itertools
import re
import shutil
from collections.abc import Container, Iterable, Mapping, Sequence
from pathlib import Path

from sb3_attention.errors import InputError
from sb3_attention.files import atomic, write_text
from sb3_attention.report.identity import is_copy, same_scores
from sb3_attention.runs.archive import read_archive, write_archive
from sb3_attention.runs.reading import read_run
from sb3_attention.runs.run import Run

# A line for each file that the last report wrote, as sha256sum prints it.
_LIST = ".report-files"
# How to know a report that has no such list.
_MARKS = {
    "report.md": r"# .+\s+## (Verdict\s+\d+ run\(s\) of |Published: )",
    "report.html": r'(?s)<!doctype html>.*<link rel="icon" href="data:,">.*<h2 id="s1">(Verdict<|Published: )',
    "runs.csv": "label,env,algo,policy,seed,steps,episodes,final_score,",
}
# In its Markdown and its HTML, where a plot's PNG goes by the id alone.
_SHOWN_FILE = r'(?:^!\[.*\]\(|<figure id="plot-|<a download=")([\w-]+(?:\.(?:png|pdf|svg|tex))?)'


def own_files(folder: Path) -> set[Path]:
    """The files that an earlier report wrote, and that nobody has changed."""
    present = {path.name: path for path in folder.glob("*") if path.is_file()}
    texts = {name: present[name].read_text(encoding="utf-8", errors="replace") for name in present.keys() & {_LIST, *_MARKS}}
    if _LIST in texts:
        lines = texts[_LIST].splitlines()
        named = present.keys() & {line.partition("  ")[2] for line in lines}
        return {present[name] for name in named if _checksum_line(name, present[name].read_bytes()) in lines}
    ours = {name for name, text in texts.items() if re.match(_MARKS[name], text)}
    shown = {name for own in ours for name in re.findall(_SHOWN_FILE, texts[own], re.MULTILINE)}
    return {present[name] for name in present.keys() & {*ours, *(name if "." in name else f"{name}.png" for name in shown)}}


def free_names(folder: Path, names: Iterable[str], old: set[Path], notes: list[str]) -> dict[str, str]:
    """
    Where to write each file: under its name, or else beside the user's file that has that name.

    :param old: What :func:`own_files` found.
    """
    free = {}
    for name in names:
        choices = ("new-" * count + name for count in itertools.count())
        free[name] = next(choice for choice in choices if folder / choice in old or not (folder / choice).exists())
        if free[name] != name:
            notes.append(f"Warning: {folder / name} is yours or has been edited, so it stays. This report's is {free[name]}.")
    return free


def replace_files(folder: Path, old: set[Path], new: Mapping[str, bytes]) -> None:
    """:param old: What :func:`own_files` found."""
    lines = [_checksum_line(name, content) for name, content in new.items()]
    # Both sets are listed meanwhile, so that an interrupted report can be run again.
    write_text(folder / _LIST, "\n".join([*lines, *(_checksum_line(path.name, path.read_bytes()) for path in old), ""]))
    for name, content in new.items():
        with atomic(folder / name) as partial:
            partial.write_bytes(content)
    for path in old - {folder / name for name in new}:
        path.unlink()
    write_text(folder / _LIST, "\n".join([*lines, ""]))


def _checksum_line(name: str, content: bytes) -> str:
    return f"{hashlib.sha256(content).hexdigest()}  {name}"


def replace_archive(path: Path, runs: Sequence[Run], metrics: Container[str], notes: list[str]) -> None:
    """
    :param runs: Labelled, and joined to their parents. The archive gets their parts, as they were logged.
    :param metrics: The names of those that the report shows.
    """
    labels = {part: run.label for run in sorted(runs, key=lambda run: -len(run.parts)) for part in run.parts}
    logged = sorted(labels, key=lambda run: (labels[run], run.env, run.seed or 0, run.started, run.path))
    with atomic(path) as partial:
        write_archive(partial, {run: labels[run] for run in logged}, metrics)
        if path.exists() and not filecmp.cmp(path, partial, shallow=False) and (reason := _why_keep(path, logged)):
            names = (path.with_name(f"earlier-{number}.csv.gz") for number in itertools.count(1))
            with atomic(kept := next(name for name in names if not name.exists())) as copy:
                shutil.copy(path, copy)
            notes.append(f"The archive that this report replaces {reason}. It is kept as {kept}.")


def _why_keep(path: Path, new: list[Run]) -> str:
    try:
        runs = read_archive(path)
    except InputError:
        return "cannot be read"
    gone = [run for run in runs if not any(_contains(other, run) for other in new) and not _is_still_logged(run)]
    return f"held {len(gone)} run(s) whose logs are gone" if gone else ""


def _contains(run: Run, other: Run) -> bool:
    is_whole = len(run.scores) >= len(other.scores) and run.metrics.keys() >= other.metrics.keys()
    return is_whole and is_copy(run, other) and same_scores(run, other)


def _is_still_logged(run: Run) -> bool:
    try:
        return _contains(read_run(Path(run.path), [], run.env), run)
    except (InputError, OSError):
        return False
