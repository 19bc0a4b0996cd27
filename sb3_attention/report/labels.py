"""Which runs are seeds of one method, and what to call it."""

import dataclasses
import json
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

from sb3_attention.registry import OPTIONS
from sb3_attention.runs.records import UNKNOWN, without_options
from sb3_attention.runs.run import Run

_LONGEST_SUFFIX = 48


def described(run: Run) -> dict[str, Any]:
    return {"algo": run.algo, "policy": run.policy, **run.settings}


def without_policy_options(run: Run) -> Run:
    """An option that only an attention network has is part of that policy, not a setting beside it."""
    return dataclasses.replace(run, settings=without_options(run.settings, OPTIONS))


def differences(runs: Iterable[Run]) -> list[str]:
    """The settings in which runs on one environment differ."""
    by_env = defaultdict(list)
    for run in runs:
        by_env[run.env].append(described(run))
    keys = (key for group in by_env.values() for one in group for key in one if any(o.get(key) != one[key] for o in group))
    return list(dict.fromkeys(keys))


def label_methods(runs: list[Run], notes: list[str]) -> None:
    """Give every run a label, and never the same label to two methods."""
    several_algos = len({run.algo for run in runs} - {UNKNOWN}) > 1
    for run in runs:
        run.label = run.label or (f"{run.algo}/{run.name}" if several_algos else run.name)
    for group in _grouped(runs, lambda run: run.label):
        _split(group, [key for key in ("algo", "policy") if len({described(run)[key] for run in group}) > 1], notes)
    # Hyperparameters may vary from one environment to the next, but not within one.
    for group in _grouped(runs, lambda run: run.label):
        envs = _grouped(group, lambda run: run.env)
        mixed = [own for own in envs if differences(own)]
        odd = [run for own in mixed for run in own]
        if len(mixed) < len(envs):
            # The method goes on across its other environments, with the settings that most of its seeds have here.
            odd = [run for own in mixed for run in _all_but_the_majority(own)]
        _split(odd, differences(group), notes)


def _grouped(runs: Iterable[Run], key: Callable[[Run], str]) -> list[list[Run]]:
    groups = defaultdict(list)
    for run in runs:
        groups[key(run)].append(run)
    return list(groups.values())


def _all_but_the_majority(runs: list[Run]) -> list[Run]:
    keys = differences(runs)
    variants = sorted(_grouped(runs, lambda run: _suffix(run, keys)), key=len, reverse=True)
    return [run for variant in variants[len(variants[0]) > len(variants[1]) :] for run in variant]


def _split(runs: list[Run], keys: list[str], notes: list[str]) -> None:
    """Add their values of ``keys`` to the label that these runs share."""
    if not keys:
        return
    label, suffixes = runs[0].label, [_suffix(run, keys) for run in runs]
    numbers = {suffix: number for number, suffix in enumerate(sorted(set(suffixes)), 1)}
    too_long = max(map(len, suffixes)) > _LONGEST_SUFFIX
    for run, suffix in zip(runs, suffixes, strict=True):
        run.label = f"{label} ({f'variant {numbers[suffix]}' if too_long else suffix})"
    notes.append(f"The runs labelled {label} differ in {', '.join(keys)}, so they do not count as one method.")
    if too_long:
        notes += [f"{label} (variant {number}) has {suffix}." for suffix, number in numbers.items()]


def _suffix(run: Run, keys: list[str]) -> str:
    return ", ".join(f"{key}={_shown(described(run).get(key))}" for key in keys)


def _shown(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return "default" if value is None else value if isinstance(value, str) else json.dumps(value, sort_keys=True)
