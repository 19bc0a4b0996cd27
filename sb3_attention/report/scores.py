"""The papers' scores of a run, and the step at which runs are compared."""

import dataclasses
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from sb3_attention.runs.run import Run

WINDOW = 100
# Algorithms finish their last rollout, so runs of one planned length end slightly apart.
SAME_LENGTH = 0.98


def final_score(run: Run) -> float:
    return float(run.scores[-WINDOW:].mean())


def learning_speed(run: Run) -> float:
    return float(run.scores.mean())


def smoothed(run: Run) -> np.ndarray:
    """After each episode, the mean of the last 100, or of all so far."""
    sums = np.concatenate([[0.0], run.scores.cumsum()])
    ends = np.arange(1, len(sums))
    starts = (ends - WINDOW).clip(0)
    return (sums[ends] - sums[starts]) / (ends - starts)


def curves(runs: Sequence[Run], steps: np.ndarray) -> np.ndarray:
    """[runs, steps]: each run's smoothed score as it stood at these steps, none of which precedes its first episode."""
    return np.stack([smoothed(run)[np.searchsorted(run.steps, steps, side="right") - 1] for run in runs])


def at_peak(runs: Sequence[Run]) -> np.ndarray:
    """Each run's smoothed score where their mean is highest. Only full windows count, or one lucky game would win."""
    start = max(run.steps[min(WINDOW, len(run.steps)) - 1] for run in runs)
    values = curves(runs, np.concatenate([run.steps[run.steps >= start] for run in runs]))
    return values[:, values.mean(axis=0).argmax()]


def at_common_step(runs: Sequence[Run], steps: int | None, notes: list[str]) -> tuple[list[Run], dict[str, int]]:
    """
    Cut each environment's runs at ``steps``, or at the shortest of them if their lengths differ.

    :return: The runs that can be compared, and each environment's step.
    """
    by_env = defaultdict(list)
    for run in runs:
        if steps and run.length < SAME_LENGTH * steps:
            notes.append(f"{run.path} ends at step {run.length:,}, before {steps:,}. It is left out.")
        else:
            by_env[run.env].append(run)
    kept, common = [], {}
    for env, group in by_env.items():
        shortest, longest = min(group, key=lambda run: run.length), max(run.length for run in group)
        step, unequal = steps or shortest.length, shortest.length < SAME_LENGTH * longest
        if unequal and not steps:
            notes.append(
                f"The runs on {env} last up to {longest:,} steps, and are compared at step {step:,}, "
                f"where {shortest.path} ends. --steps sets another."
            )
        for run in group:
            count = (
                int(np.searchsorted(run.steps, step, side="right"))
                if steps or SAME_LENGTH * run.length > step
                else len(run.steps)
            )
            if count:
                kept.append(dataclasses.replace(run, steps=run.steps[:count], scores=run.scores[:count]))
                common[env] = step
                if len(run.parts) > 1 and count <= len(run.scores) - len(run.parts[-1].scores):
                    notes.append(
                        f"Warning: at step {step:,}, {run.path} has only its parent's episodes. --steps sets a later one."
                    )
            else:
                notes.append(f"{run.path} finishes no episode by step {step:,}. It is left out.")
    if few := [run for run in kept if len(run.scores) < WINDOW]:
        notes.append(
            f"{len(few)} run(s), such as {few[0].path}, have fewer than {WINDOW} episodes. Their scores use all they have."
        )
    return kept, common
