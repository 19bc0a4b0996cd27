"""Which runs are seeds of one method, and what to call it."""

import json
from collections import defaultdict
from collections.abc import Callable, Container, Iterable
from typing import Any

from sb3_attention.runs.policy_kwargs import without_options
from sb3_attention.runs.run import UNKNOWN, Run

_LONGEST_SUFFIX = 48


def group_by(runs: Iterable[Run], key: Callable[[Run], str]) -> dict[str, list[Run]]:
    """The runs for each key, in the order in which the keys first occur."""
    groups = defaultdict(list)
    for run in runs:
        groups[key(run)].append(run)
    return dict(groups)


def differences(runs: Iterable[Run], ignored_options: Container[str] = ()) -> list[str]:
    """The settings in which runs on one environment differ, apart from these keys of ``policy_kwargs``."""
    keys = []
    for group in group_by(runs, lambda run: run.env).values():
        settings = [without_options(_settings(run), ignored_options) for run in group]
        keys += [key for one in settings for key in one if any(other.get(key) != one[key] for other in settings)]
    return list(dict.fromkeys(keys))


def label_methods(runs: list[Run], notes: list[str]) -> None:
    """Give every run a label, and never the same label to two methods."""
    several_algos = len({run.algo for run in runs} - {UNKNOWN}) > 1
    for run in runs:
        run.label = run.label or (f"{run.algo}/{run.name}" if several_algos else run.name)
    for group in group_by(runs, lambda run: run.label).values():
        _label_apart(group, [key for key in ("algo", "policy") if len({_settings(run)[key] for run in group}) > 1], notes)
    # Hyperparameters may vary from one environment to the next, but not within one.
    for group in group_by(runs, lambda run: run.label).values():
        envs = group_by(group, lambda run: run.env).values()
        mixed = [own for own in envs if differences(own)]
        odd = [run for own in mixed for run in own]
        if len(mixed) < len(envs):
            # The method goes on across its other environments, with the settings that most of its seeds have here.
            odd = [run for own in mixed for run in _all_but_the_majority(own)]
        _label_apart(odd, differences(group), notes)


def _settings(run: Run) -> dict[str, Any]:
    return {"algo": run.algo, "policy": run.policy, **run.settings}


def _all_but_the_majority(runs: list[Run]) -> list[Run]:
    keys = differences(runs)
    variants = sorted(group_by(runs, lambda run: _suffix(run, keys)).values(), key=len, reverse=True)
    return runs if len(variants[0]) == len(variants[1]) else [run for variant in variants[1:] for run in variant]


def _label_apart(runs: list[Run], keys: list[str], notes: list[str]) -> None:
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
    return ", ".join(f"{key}={_format_value(_settings(run).get(key))}" for key in keys)


def _format_value(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return "default" if value is None else value if isinstance(value, str) else json.dumps(value, sort_keys=True)
