"""The papers' scores of a run, and the step at which runs are compared."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from sb3_attention.report.labels import group_by
from sb3_attention.runs.run import Run

WINDOW = 100
# Algorithms finish their last rollout, so runs of one planned length end slightly apart.
SAME_LENGTH = 0.98


def final_score(run: Run) -> float:
    return float(run.scores[-_window(run) :].mean())


def learning_speed(run: Run) -> float | None:
    """``None`` without episodes: running means do not say how many each one stands for."""
    return float(run.scores.mean()) if run.has_episodes else None


def _window(run: Run) -> int:
    """How many of its scores make a point of its curve. Logged means are points already."""
    return WINDOW if run.has_episodes else 1


def running_mean(run: Run) -> np.ndarray:
    """After each episode, the mean of the last 100, or of all so far."""
    if not run.has_episodes:
        return run.scores
    sums = np.concatenate([[0.0], run.scores.cumsum()])
    ends = np.arange(1, len(sums))
    starts = (ends - WINDOW).clip(0)
    return (sums[ends] - sums[starts]) / (ends - starts)


def curves(runs: Sequence[Run], steps: np.ndarray) -> np.ndarray:
    """[runs, steps]: each run's running mean as it stood at these steps, none of which precedes its first episode."""
    return np.stack([running_mean(run)[np.searchsorted(run.steps, steps, side="right") - 1] for run in runs])


def at_peak(runs: Sequence[Run]) -> np.ndarray:
    """Each run's running mean where their mean is highest. Only full windows count, or one lucky game would win."""
    start = max(run.steps[min(_window(run), len(run.steps)) - 1] for run in runs)
    # The sum of the curves, from its changes. Every run's value at every run's steps would take gigabytes.
    steps, which = np.unique(np.concatenate([run.steps for run in runs]), return_inverse=True)
    changes = np.concatenate([np.diff(running_mean(run), prepend=0) for run in runs])
    total = np.bincount(which, changes).cumsum()[steps >= start]
    # The first of equal peaks, whatever the rounding.
    peak = np.argmax(total >= total.max() - 1e-10 * np.abs(total).max())
    return curves(runs, steps[steps >= start][[peak]])[:, 0]


def at_common_step(runs: Sequence[Run], steps: int | None, notes: list[str]) -> tuple[list[Run], dict[str, int]]:
    """
    Cut each environment's runs at ``steps``, or at the shortest of them if their lengths differ.

    :return: The runs that can be compared, and each environment's step.
    """
    too_short = [run for run in runs if steps and run.length < SAME_LENGTH * steps]
    notes += [f"{run.path} ends at step {run.length:,}, before {steps:,}. It is left out." for run in too_short]
    kept, common = [], {}
    for env, group in group_by((run for run in runs if run not in too_short), lambda run: run.env).items():
        shortest, longest = min(group, key=lambda run: run.length), max(run.length for run in group)
        step, unequal = steps or shortest.length, shortest.length < SAME_LENGTH * longest
        if unequal and not steps:
            notes.append(
                f"The runs on {env} last up to {longest:,} steps, and are compared at step {step:,}, "
                f"where {shortest.path} ends. --steps sets another."
            )
        for run in group:
            is_cut = steps or SAME_LENGTH * run.length > step
            last = step if is_cut else np.inf
            count = np.count_nonzero(run.steps <= last)
            if not count:
                lack = "finishes no episode" if run.has_episodes else "logs no score"
                notes.append(f"{run.path} {lack} by step {step:,}. It is left out.")
                continue
            metrics = {name: series.until(last) for name, series in run.metrics.items()}
            curve = [point for point in run.eval_curve if point[0] <= last]
            kept.append(
                dataclasses.replace(run, steps=run.steps[:count], scores=run.scores[:count], metrics=metrics, eval_curve=curve)
            )
            common[env] = step
            if len(run.parts) > 1 and min(last, run.steps[count - 1]) <= run.length - run.parts[-1].length:
                notes.append(
                    f"Warning: at step {step:,}, {run.path} has only its parent's episodes. --steps sets a later one."
                )
    if early := [run for run in kept if not run.has_episodes and run.steps[-1] < SAME_LENGTH * common[run.env]]:
        notes.append(
            f"{len(early)} run(s) logged no score at the step of the comparison, so an earlier one counts: "
            f"for {early[0].path}, that of step {early[0].steps[-1]:,}."
        )
    if few := [run for run in kept if len(run.scores) < _window(run)]:
        example = f"{len(few)} run(s), such as {few[0].path},"
        notes.append(f"{example} have fewer than {WINDOW} episodes. Their scores use all they have.")
    return kept, common
