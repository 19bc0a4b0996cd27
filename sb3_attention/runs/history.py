"""Runs continued with ``-i``. The zoo logs one in a new folder, from step 0, as if it had no past."""

import dataclasses
import itertools
import re
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from sb3_attention.errors import InputError
from sb3_attention.runs.folder import RunFolder
from sb3_attention.runs.run import Run, read_run

# What says nothing about how the training went on. The zoo takes the network from the model's file.
_NOT_CHANGES = ("pretrained", "n_timesteps", "policy_kwargs", "folder", "then")


def describe_parent(model: Path, steps: int) -> dict[str, Any]:
    """What a continued run records, so that its parent is found after either has moved."""
    try:
        return {"steps": steps, "started": read_run(RunFolder.of_model(model).path, []).started}
    except InputError:
        return {"steps": steps}


def with_histories(runs: Sequence[Run], notes: list[str]) -> list[Run]:
    """
    The runs, each continued one joined to its parent. A parent whose every episode is then in another run is left out.

    A run's ``parent`` gains what is found out about it, so that an archive no longer depends on the paths.
    """
    joined: dict[int, Run] = {}
    absorbed = set()
    for run in sorted(runs, key=lambda run: run.started):
        joined[id(run)] = dataclasses.replace(run, parts=(run,))
        parent = _find_parent(run, runs)
        step = None if parent is None else _fork_step(run, parent)
        if parent is None or step is None:
            if run.lacks_history:
                notes.append(
                    f"Warning: {run.path} continues {run.parent.get('model', 'a trained model')}, whose earlier "
                    "episodes are not here. Its steps count from its own start. Give the parent's folder too."
                )
            continue
        run.parent |= {"started": parent.started, "steps": step}
        past = joined[id(parent)]
        if step >= parent.length:
            absorbed.add(id(parent))
        # The parent may have parents of its own.
        step += past.length - parent.length
        joined[id(run)] = _joined(past, run, step)
        notes.append(f"{run.path} continues {parent.path} from step {step:,}, and its episodes follow that run's.")
    return [joined[id(run)] for run in runs if id(run) not in absorbed]


def _find_parent(child: Run, runs: Sequence[Run]) -> Run | None:
    if not child.parent:
        return None
    earlier = [run for run in runs if run.env == child.env and run.started < child.started]
    if "started" in child.parent:
        return next((run for run in earlier if run.started == child.parent["started"]), None)
    # The zoo's own command leaves only a path. The model may lie in a subfolder of its run.
    folder = _parts(child.parent["model"])[:-1]
    for named in (folder, folder[:-1]):
        if found := [run for run in earlier if any(_could_be(named, _parts(path)) for path in (run.path, *run.aliases))]:
            # Each experiment may have a logs/ppo/CartPole-v1_1, and a deleted run's number is given out again.
            best = max(found, key=lambda run: (_nearness(run, child), run.started))
            rivals = [run for run in found if run.path != best.path and _nearness(run, child) == _nearness(best, child)]
            return None if rivals else best
    return None


def _nearness(one: Run, other: Run) -> int:
    """How many folders their paths begin with alike."""
    return sum(itertools.takewhile(bool, map(str.__eq__, _parts(one.path), _parts(other.path))))


def _parts(path: str) -> tuple[str, ...]:
    """A path from any system, without what only says where it starts."""
    return tuple(part for part in PureWindowsPath(path).parts if part not in ("..", "\\"))


def _could_be(one: tuple[str, ...], other: tuple[str, ...]) -> bool:
    """Whether one path ends in the other, as it does when they start from different folders."""
    length = min(len(one), len(other))
    return length > 0 and one[-length:] == other[-length:]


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


def _joined(past: Run, child: Run, step: int) -> Run:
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
        length=step + child.length,
        settings=past.settings | ({"then": then} if then else {}),
        evaluation=child.evaluation,
        eval_curve=[point for point in past.eval_curve if point[0] <= step] + [[step + x, y] for x, y in child.eval_curve],
        parts=(*past.parts, child),
    )
