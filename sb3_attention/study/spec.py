"""A study's file, as people type it."""

import contextlib
import re
import shlex
import unicodedata
from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import yaml

from sb3_attention.bounded_yaml import load_yaml
from sb3_attention.errors import InputError, did_you_mean
from sb3_attention.hyperparams_path import HYPERPARAMS
from sb3_attention.registry import find_algorithm, find_policy, normalise_name, short_name
from sb3_attention.typed_numbers import TypedLoader, may_be_thousands

STUDIES = {path.stem: path for path in sorted((HYPERPARAMS / "studies").glob("*.yml"))}
# The largest study in the papers has 522 runs, and its file about 100 values.
MAX_FILE_BYTES, MAX_VALUES, MAX_RUNS = 200_000, 20_000, 20_000
_LABEL = r"\w[\w .,+=()-]{0,79}(?<![ .])"


@dataclass(frozen=True)
class Method:
    """
    :param policy: A policy's name, or the dotted name of a policy class or a features extractor.
    :param policy_kwargs: Added to those of the hyperparameters. A string is Python, as in the zoo.
    """

    label: str
    policy: str
    policy_kwargs: dict[str, Any] | str = field(default_factory=dict)
    hyperparams: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Study:
    policies: list[Method]
    envs: list[str]
    seeds: list[int]
    algo: str
    conf: str | None
    n_timesteps: int | None
    hyperparams: dict[str, Any]
    zoo_args: list[str]
    stop_at: int | None = None


def find_study(name: str) -> Path:
    if Path(name).is_file():
        return Path(name)
    if normalise_name(name) not in STUDIES:
        raise InputError(
            f"{name} is neither a file nor a study.{did_you_mean(name, STUDIES)} The studies are: {', '.join(STUDIES)}."
        )
    return STUDIES[normalise_name(name)]


def load_study(path: Path, **flags: Any) -> Study:
    """:param flags: Replace the file's keys, unless ``None``. ``policies`` may name the file's labels."""
    try:
        data = _mapping(load_yaml(path, _Loader, MAX_FILE_BYTES, MAX_VALUES), "the file", Study)
        methods = [_method(entry) for entry in _list(data.get("policies"))]
        own = {normalise_name(method.label): method for method in methods}
        if flags.get("policies"):
            methods = [own.get(normalise_name(name)) or _method(name, own) for name in _list(flags["policies"])]
        if flags.get("n_timesteps") and path in STUDIES.values():
            # A shipped study's stop belongs to its paper's length.
            data.pop("stop_at", None)
        data |= {key: value for key, value in flags.items() if value is not None}
        conf = data.get("conf")
        if conf is not None and (path.parent / str(conf)).is_file():
            conf = path.parent / str(conf)
        zoo_args = data.get("zoo_args") or []
        study = Study(
            policies=unique(methods, "policies", lambda method: normalise_name(method.label)),
            envs=unique([str(env) for env in _list(data.get("envs"))], "envs"),
            seeds=unique([_whole(seed, "seeds", 0, 2**32 - 1) for seed in _list(data.get("seeds", 0))], "seeds"),
            algo=find_algorithm(str(data.get("algo") or "ppo")).name,
            conf=None if conf is None else str(conf),
            n_timesteps=_steps(data, "n_timesteps"),
            stop_at=_steps(data, "stop_at"),
            hyperparams=_mapping(data.get("hyperparams"), "hyperparams"),
            zoo_args=[str(word) for word in zoo_args] if isinstance(zoo_args, list) else shlex.split(str(zoo_args)),
        )
        if len(study.policies) * len(study.envs) * len(study.seeds) > MAX_RUNS:
            raise InputError(f"A study holds at most {MAX_RUNS:,} runs. Split it.")
    except (ValueError, OSError, yaml.YAMLError) as error:
        raise InputError(f"{path}: {error}") from error
    return study


class _Loader(TypedLoader):
    """Refuses a repeated key, of which PyYAML would silently keep the last."""

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        keys = [key.value for key, _ in node.value if isinstance(key, yaml.ScalarNode)]
        unique(keys or [""], f"The mapping on line {node.start_mark.line + 1}")
        return node


def _method(entry: Any, labels: Iterable[str] = ()) -> Method:
    entry = _mapping(entry if isinstance(entry, dict) else {"policy": entry}, "a policy's entry", Method)
    if not isinstance(policy := entry.get("policy"), str):
        raise InputError(f"Each of the policies needs a name or a dotted class as its 'policy', and {entry} has none.")
    try:
        policy = find_policy(policy)
    except InputError as error:
        raise InputError(f"{error}{' The study has: ' + ', '.join(labels) + '.' if labels else ''}") from error
    if not isinstance(label := entry.get("label", short_name(policy)), str):
        raise InputError(f"YAML reads the label of {policy} as {label!r}, not as text. Put it in quotes.")
    if not re.fullmatch(_LABEL, label):
        # A Mac may store an accent apart from its letter, and a web page has no-break spaces.
        label = unicodedata.normalize("NFC", label).replace("\N{NO-BREAK SPACE}", " ")
    if not re.fullmatch(_LABEL, label) or label.lower() == "report":
        raise InputError(
            f"The label {label!r} cannot name a folder. Use up to 80 letters, digits, spaces and .,+=()-_, and not 'report'."
        )
    kwargs = entry.get("policy_kwargs")
    kwargs = kwargs if isinstance(kwargs, str) else _mapping(kwargs, "policy_kwargs")
    return Method(label, policy, kwargs, _mapping(entry.get("hyperparams"), "hyperparams"))


def _mapping(value: Any, what: str, schema: Any = None) -> dict[str, Any]:
    """:param schema: A dataclass whose fields are the only keys allowed."""
    keys = [each.name for each in fields(schema)] if schema else []
    if not isinstance(value, dict | None):
        raise InputError(f"Expected 'key: value' pairs for {what}, with a space after each colon, not {str(value)[:60]!r}.")
    for key in value or {}:
        if keys and key not in keys:
            raise InputError(f"Unknown key {key!r} in {what}.{did_you_mean(str(key), keys)} The keys are: {', '.join(keys)}.")
    return dict(value or {})


def _list(value: Any) -> list[Any]:
    """One value stands for a list of one, and so does ``a, b`` for a list of two."""
    items = value if isinstance(value, list) else [] if value is None else [value]
    split = ([part.strip() for part in item.split(",") if part.strip()] if isinstance(item, str) else [item] for item in items)
    return [part for parts in split for part in parts]


def _steps(data: dict[str, Any], key: str) -> int | None:
    return None if data.get(key) is None else _whole(data[key], key, 1, 10**12)


def _whole(value: Any, what: str, low: int, high: int) -> int:
    with contextlib.suppress(ValueError, TypeError, OverflowError):
        if not (isinstance(value, bool) or may_be_thousands(value)) and low <= float(value) == int(float(value)) <= high:
            return int(float(value))
    raise InputError(f"{what} takes whole numbers from {low} to {high:,}, such as 3, 1e6 or 1_000_000, not {value!r}.")


def unique(items: list[Any], what: str, key: Callable[[Any], Hashable] = lambda item: item) -> list[Any]:
    """The items, of which there must be some, and no two alike."""
    if not items:
        raise InputError(f"A study needs at least one entry under {what!r}.")
    repeated, count = Counter(map(key, items)).most_common(1)[0]
    if count > 1:
        advice = " Give each variant a label of its own." if what == "policies" else ""
        raise InputError(f"{what} has {repeated!r} more than once.{advice}")
    return items
