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
    The runs, each continued one joined to its parent. A parent that lives on in such a run is left out.

    A run's ``parent`` gains what is found out about it, so that an archive no longer depends on the paths.
    """
    joined: dict[int, Run] = {}
    absorbed: set[int] = set()
    changed: set[int] = set()
    for run in sorted(runs, key=lambda run: run.started):
        joined[id(run)] = dataclasses.replace(run, parts=(run,))
        parent = _find_parent(run, runs)
        step = None if parent is None else _fork_step(run, parent)
        if parent is None or step is None:
            if run.lacks_history:
                notes.append(
                    f"Warning: {run.path} continues {run.parent.get('model', 'a trained model')}, whose earlier episodes "
                    "cannot be found. Its steps count from its own start. If you have both folders, give them."
                )
            continue
        if "started" in run.parent or _lie_as_written(run, parent):
            run.parent |= {"started": parent.started, "steps": step}
        else:
            notes.append(f"Warning: only its name shows that {parent.path} is the parent of {run.path}. If not, leave it out.")
        past = joined[id(parent)]
        # The parent may have parents of its own.
        whole = joined[id(run)] = _joined(past, run, step + past.length - parent.length)
        if step >= parent.length and past.label in ("", whole.label):
            (absorbed if whole.settings == past.settings else changed).add(id(parent))
        notes.append(f"{run.path} continues {parent.path} from step {whole.length - run.length:,}, and its episodes follow.")
    # A parent that went on as another method is still a seed of its own, if that has others.
    methods = [_method(run) for key, run in joined.items() if key not in absorbed | changed]
    absorbed |= {key for key in changed if _method(joined[key]) not in methods}
    return [joined[id(run)] for run in runs if id(run) not in absorbed]


def _method(run: Run) -> tuple:
    return run.label, run.env, run.algo, run.policy, run.settings


def _find_parent(child: Run, runs: Sequence[Run]) -> Run | None:
    if not child.parent:
        return None
    earlier = [run for run in runs if (run.env, run.source) == (child.env, child.source) and run.started < child.started]
    if "started" in child.parent:
        return next((run for run in earlier if run.started == child.parent["started"]), None)
    # The zoo's own command leaves only a path. The model may lie in a subfolder of its run.
    folder = _parts(child.parent["model"])[:-1]
    for named in (folder, folder[:-1]):
        if found := [run for run in earlier if any(_could_be(named, _parts(path)) for path in (run.path, *run.aliases))]:
            # Each experiment may have a logs/ppo/CartPole-v1_1, and a deleted run's number is given out again.
            best = max(found, key=lambda run: (_nearness(run.path, child.path), run.started))
            rivals = [
                run
                for run in found
                if run.path != best.path and _nearness(run.path, child.path) == _nearness(best.path, child.path)
            ]
            return best if not rivals and (_lie_as_written(child, best) or child.policy == best.policy) else None
    return None


def _lie_as_written(child: Run, parent: Run) -> bool:
    """Whether the two folders are as near each other as the child's records say they were."""
    written = next(iter(child.aliases), child.path)
    levels = len(_parts(written)) - _nearness(written, child.parent["model"])
    return any(_nearness(path, child.path) >= len(_parts(child.path)) - levels for path in (parent.path, *parent.aliases[1:]))


def _nearness(one: str, other: str) -> int:
    """How many folders two paths begin with alike."""
    return sum(itertools.takewhile(bool, map(str.__eq__, _parts(one), _parts(other))))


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
