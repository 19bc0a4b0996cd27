"""Joining a run to its past. The zoo logs a run continued with ``-i`` in a new folder, from step 0, as if it had none."""

import dataclasses
import re
from collections.abc import Mapping, Sequence
from pathlib import PureWindowsPath

import numpy as np

from sb3_attention.runs.run import Run

# What says nothing about how the training went on. The zoo takes the network from the model's file.
_NOT_CHANGES = ("pretrained", "n_timesteps", "policy_kwargs", "folder", "then")


def with_histories(runs: Sequence[Run], parents: Mapping[Run, Run | None], notes: list[str]) -> list[Run]:
    """The runs, each continued one joined to its parent. A parent that lives on in such a run is left out."""
    wholes: dict[Run, Run] = {}
    absorbed: set[Run] = set()
    changed: set[Run] = set()
    for run in sorted(runs, key=lambda run: run.started):
        wholes[run] = dataclasses.replace(run, parts=(run,))
        if (parent := parents.get(run)) is None or (step := _fork_step(run, parent)) is None:
            if run.lacks_history:
                notes.append(
                    f"Warning: {run.path} continues {run.parent.get('model', 'a trained model')}, whose earlier episodes "
                    "cannot be found. Its steps count from its own start. If you have both folders, give them."
                )
            continue
        past = wholes[parent]
        # The parent may have parents of its own.
        whole = wholes[run] = joined(past, run, step + past.length - parent.length)
        if step >= parent.length and past.label in ("", whole.label):
            (absorbed if whole.settings == past.settings else changed).add(parent)
        notes.append(f"{run.path} continues {parent.path} from step {whole.length - run.length:,}, and its episodes follow.")
    # A parent that went on as another method is still a seed of its own, if that has others.
    methods = [whole.method for run, whole in wholes.items() if run not in absorbed | changed]
    absorbed |= {run for run in changed if wholes[run].method not in methods}
    return [wholes[run] for run in runs if run not in absorbed]


def _fork_step(child: Run, parent: Run) -> int | None:
    """The parent's step at which it saved the model."""
    name = PureWindowsPath(child.parent["model"]).stem
    if name == parent.env.replace("/", "-"):
        return max(parent.length, int(child.parent.get("steps", 0)))
    if "steps" in child.parent:
        return int(child.parent["steps"])
    if numbered := re.fullmatch(r".*_(\d+)_steps", name):
        return int(numbered[1])
    if name == "best_model" and parent.eval_curve:
        return int(max(parent.eval_curve, key=lambda point: point[1])[0])
    return None


def joined(past: Run, child: Run, step: int) -> Run:
    """``past`` up to ``step``, and then ``child``, whose steps count from there."""
    count = len(past.steps) if step >= past.length else int(np.searchsorted(past.steps, step, side="right"))
    # Logged steps include Atari's no-op starts, and so can be ahead of the model's count.
    offset = max([step, *past.steps[:count][-1:]])
    keys = sorted(key for key in {*past.settings, *child.settings} if key not in _NOT_CHANGES)
    changes = {key: child.settings.get(key) for key in keys if child.settings.get(key) != past.settings.get(key)}
    if child.algo != past.algo:
        changes["algo"] = child.algo
    then = [*past.settings.get("then", []), *[changes] * bool(changes)]
    return dataclasses.replace(
        past,
        label=child.label or past.label,
        path=child.path,
        steps=np.concatenate([past.steps[:count], offset + child.steps]),
        scores=np.concatenate([past.scores[:count], child.scores]),
        times=np.concatenate([past.times[:count], child.times]),
        length=step + child.length,
        settings=past.settings | ({"then": then} if then else {}),
        evaluation=child.evaluation,
        eval_curve=[point for point in past.eval_curve if point[0] <= step] + [[step + x, y] for x, y in child.eval_curve],
        lost_replay_buffer=past.lost_replay_buffer or child.lost_replay_buffer,
        parts=(*past.parts, child),
    )
