"""A script may log one training to three folders: monitor files, TensorBoard and evaluations. It counts once."""

from pathlib import Path

import numpy as np

from sb3_attention.report.scores import smoothed
from sb3_attention.runs.records import UNKNOWN
from sb3_attention.runs.run import Run
from sb3_attention.runs.sources import EVALUATIONS, MONITOR, SOURCES

# Running means that agree in this many different values come from the same episodes.
_BEYOND_CHANCE = 5
_SAME_START_SECONDS = 60


def best_sources(runs: list[Run], notes: list[str]) -> list[Run]:
    """Of each training, the run with the best source. It takes over the evaluations of the others."""
    kept = [run for run in runs if run.source == MONITOR]
    for source in list(SOURCES)[1:]:
        better, twins = list(kept), []
        for run in (run for run in runs if run.source == source):
            if twin := _twin(run, better):
                evaluations = np.column_stack([run.steps, run.scores]).tolist() if source == EVALUATIONS else run.eval_curve
                twin.eval_curve = twin.eval_curve or evaluations
                twins.append((run, twin))
            else:
                kept.append(run)
        if twins:
            run, twin = twins[0]
            notes.append(
                f"{len(twins)} folder(s) of {SOURCES[source]} belong to runs with a better source, and count as no further "
                f"seeds. For example, {run.path} belongs to {twin.path}."
            )
    return kept


def _twin(run: Run, better: list[Run]) -> Run | None:
    possible = [
        other
        for other in better
        if (run.env == other.env or UNKNOWN in (run.env, other.env))
        and (run.seed == other.seed or None in (run.seed, other.seed))
    ]
    if run.source == EVALUATIONS:
        found = [other for other in possible if _same_name(run, other) or _lies_in(run, other) or _same_curve(run, other)]
    else:
        found = [other for other in possible if _same_name(run, other) or _same_means(run, other)]
    return min(found, key=lambda other: (not _lies_in(run, other), not _same_name(run, other)), default=None)


def _same_name(run: Run, other: Run) -> bool:
    if run.seed is not None:
        return (run.label, run.seed) == (other.label, other.seed)
    # Without a seed, event files are known by their means. Evaluations have only their name.
    return run.source == EVALUATIONS and "folder" in run.settings and run.settings["folder"] == other.settings.get("folder")


def _lies_in(run: Run, other: Run) -> bool:
    return run.seed in (None, other.seed) and Path(run.path).parent == Path(other.path)


def _same_curve(run: Run, other: Run) -> bool:
    """``EvalCallback`` logs its means to TensorBoard too."""
    theirs = [score for _, score in other.eval_curve]
    return len(theirs) == len(run.scores) and len(set(theirs)) > 2 and np.allclose(theirs, run.scores, rtol=1e-6)


def _same_means(run: Run, monitored: Run) -> bool:
    """Whether TensorBoard's first running means follow from the monitor's episodes."""
    steps, means = run.steps[:20], run.scores[:20]
    if len(np.unique(means)) < _BEYOND_CHANCE and abs(run.started - monitored.started) > _SAME_START_SECONDS:
        return False
    # A monitor's steps leave out unfinished episodes, and episodes that end together may be logged in either order.
    count = int(np.searchsorted(monitored.steps, 1.5 * steps[-1])) + 1
    found = np.isclose(means[:, None], smoothed(monitored, count), rtol=1e-6, atol=1e-6).any(axis=1)
    return bool(found.mean() >= 0.8)
