"""Joining a run to its parent. The zoo logs a run continued with ``-i`` in a new folder, from step 0, as if it had none."""

import dataclasses
import os
import re
from collections.abc import Sequence
from pathlib import PureWindowsPath

import numpy as np

from sb3_attention.runs.run import MONITOR, Run

# What says nothing about how the training went on. The zoo takes the network from the model's file.
_NOT_CHANGES = ("pretrained", "n_timesteps", "policy_kwargs", "folder", "then")


def with_histories(runs: Sequence[Run], notes: list[str]) -> list[Run]:
    """The runs, each continued one joined to its parent. A parent that lives on in such a run is left out."""
    wholes: dict[Run, Run] = {}
    absorbed: set[Run] = set()
    changed: set[Run] = set()
    for run in sorted(runs, key=lambda run: run.started):
        wholes[run] = dataclasses.replace(run, parts=(run,))
        parent = _find_parent(run, runs, notes) if run.parent else None
        if parent and (step := _fork_step(run, parent)) is not None:
            past = wholes[parent]
            # The parent may have parents of its own.
            whole = wholes[run] = concatenate(past, run, step + past.length - parent.length)
            if step >= parent.length and past.label in ("", whole.label):
                (absorbed if whole.settings == past.settings else changed).add(parent)
            start = whole.length - run.length
            notes.append(f"{run.path} continues {parent.path} from step {start:,}, and its episodes follow.")
        elif run.lacks_history:
            notes.append(
                f"Warning: {run.path} continues {run.parent.get('model', 'a trained model')}, whose earlier episodes "
                "cannot be found. Its steps count from its own start. If you have both folders, give them."
            )
    # A parent that went on as another method is still a seed of its own, if that has others.
    methods = [whole.method for run, whole in wholes.items() if run not in absorbed | changed]
    absorbed |= {run for run in changed if wholes[run].method not in methods}
    return [wholes[run] for run in runs if run not in absorbed]


def _find_parent(child: Run, runs: Sequence[Run], notes: list[str]) -> Run | None:
    """The run whose model ``-i`` was given. A sure find goes into ``child.parent``, so that an archive needs no paths."""
    earlier = [run for run in runs if (run.env, run.source) == (child.env, child.source) and run.started < child.started]
    if "started" in child.parent:
        known = (run for run in earlier if run.id == child.parent.get("id") or run.started == child.parent["started"])
        return next(known, None)
    # The stock zoo leaves only the model's path, and each experiment may have a logs/ppo/CartPole-v1_1.
    model, written = (PureWindowsPath(path) for path in (child.parent["model"], next(iter(child.aliases), child.path)))
    folders = [folder.as_posix() for folder in model.parents[:2]]
    moved = [os.path.join(child.path, os.path.relpath(folder, written.as_posix())) for folder in folders]
    places = {os.path.abspath(path) for path in [*moved, *filter(os.path.isabs, folders)]}
    if in_place := [run for run in earlier if places & set(map(os.path.abspath, [run.path, *run.aliases[1:]]))]:
        parent = max(in_place, key=lambda run: run.started)
        child.parent["started"] = parent.started
        return parent
    names = {folder.name for folder in model.parents[:2]}
    namesakes = [run for run in earlier if names & {PureWindowsPath(path).name for path in (run.path, *run.aliases)}]
    if len(namesakes := [run for run in namesakes if run.policy == child.policy]) != 1:
        return None
    notes.append(f"Warning: only its name shows that {namesakes[0].path} is the parent of {child.path}. If not, leave it out.")
    return namesakes[0]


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


def concatenate(past: Run, child: Run, step: int) -> Run:
    """``past`` up to ``step``, and then ``child``, whose steps count from there."""
    count = len(past.steps) if step >= past.length else int(np.searchsorted(past.steps, step, side="right"))
    # Logged steps include Atari's no-op starts, and so can be ahead of the model's count.
    offset = max([step, *past.steps[:count][-1:]])
    keys = sorted(key for key in {*past.settings, *child.settings} if key not in _NOT_CHANGES)
    changes = {key: child.settings.get(key) for key in keys if child.settings.get(key) != past.settings.get(key)}
    if child.algo != past.algo:
        changes["algo"] = child.algo
    settings = past.settings | ({"then": [*past.settings.get("then", []), changes]} if changes else {})
    metrics = {name: own.until(offset if own.source == MONITOR else step) for name, own in past.metrics.items()}
    for name, own in child.metrics.items():
        before, start = metrics.get(name, own.until(-1)), offset if own.source == MONITOR else step
        metrics[name] = own._replace(
            steps=np.append(before.steps, start + own.steps), values=np.append(before.values, own.values)
        )
    return dataclasses.replace(
        past,
        label=child.label or past.label,
        path=child.path,
        steps=np.concatenate([past.steps[:count], offset + child.steps]),
        scores=np.concatenate([past.scores[:count], child.scores]),
        times=np.concatenate([past.times[:count], child.times]),
        length=step + child.length,
        settings=settings,
        metrics=metrics,
        evaluation=child.evaluation,
        eval_curve=[point for point in past.eval_curve if point[0] <= step] + [[step + x, y] for x, y in child.eval_curve],
        lost_replay_buffer=past.lost_replay_buffer or child.lost_replay_buffer,
        parts=(*past.parts, child),
    )
