"""What the zoo's hyperparameters mean: the type and range of each."""

import inspect
import math
import re
from typing import Any

import torch as th
from rl_zoo3.utils import get_class_by_name
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import VecNormalize

from sb3_attention.errors import InputError, did_you_mean
from sb3_attention.loading.environment import read_env_kwargs
from sb3_attention.loading.models import ALGOS
from sb3_attention.policies.dotted import import_class, import_extractor, with_module
from sb3_attention.policies.torsos.cnn import SelfAttentionCNN, TunedCombinedExtractor
from sb3_attention.registry import OPTIONS, find_policy, is_dotted, is_users
from sb3_attention.runs.records import LINEAR_SCHEDULE
from sb3_attention.typed_numbers import number
from sb3_attention.typed_values import BadValue, Hints, entries, hints_of, read_arguments, read_value
from sb3_attention.zoo.expressions import as_dict, evaluate

_EXTRACTOR = "features_extractor_class"
_TORCH_CLASSES = {"activation_fn": "nn.ReLU", "optimizer_class": "th.optim.RMSprop"}
_WRAPPERS = ("env_wrapper", "vec_env_wrapper", "callback")
# The zoo takes these for itself, or in other forms than the algorithm does. It evaluates a string as Python.
_ZOO_HINTS: Hints = {
    **dict.fromkeys(("policy", "replay_buffer_class", *_WRAPPERS), Any),
    **dict.fromkeys(("policy_kwargs", "replay_buffer_kwargs", "monitor_kwargs"), dict | str | None),
    "n_timesteps": int,
    "n_envs": int,
    "frame_stack": int | None,
    "normalize": bool | dict | str,
    "env_kwargs": dict | None,
    "noise_type": str | None,
    "noise_std": float | list[float],
}
_FROM_FLAGS = {"seed": "--seed", "device": "--device", "verbose": "--verbose", "tensorboard_log": "-tb", "env": "--env"}
_SCHEDULES = ("learning_rate", "clip_range", "clip_range_vf", "delta_std")

_COUNTS = ("n_timesteps", "n_envs", "frame_stack", "n_steps", "batch_size", "n_epochs", "train_freq")
_RANGES: dict[str, tuple[float, float, str]] = {
    **dict.fromkeys((*_COUNTS, "target_update_interval", "policy_delay", "sub_sampling_factor"), (1, math.inf, "at least 1")),
    **dict.fromkeys(("gamma", "gae_lambda", "tau", "exploration_initial_eps", "exploration_final_eps"), (0, 1, "from 0 to 1")),
    **dict.fromkeys(("clip_range", "clip_range_vf", "max_grad_norm", "target_kl"), (math.ulp(0), math.inf, "above 0")),
    **dict.fromkeys(("learning_rate", "vf_coef", "noise_std", "exploration_fraction"), (0, math.inf, "at least 0")),
    **dict.fromkeys(("stats_window_size", "n_critic_updates", "top_quantiles_to_drop_per_net"), (0, math.inf, "at least 0")),
    **dict.fromkeys(("target_policy_noise", "target_noise_clip"), (0, math.inf, "at least 0")),
    "buffer_size": (1, 1e10, "from 1 to 1e10"),
    "gradient_steps": (-1, math.inf, "at least -1"),
}


def read_hyperparams(
    hyperparams: dict[str, Any], algo: str, env_id: str, for_loading: bool = False, policy: str | None = None
) -> dict[str, Any]:
    """
    A copy in which each value is what was meant, and of the type that the zoo or SB3 needs.

    :param for_loading: ``load`` takes any attribute of a model, so that no key is unknown.
    :param policy: The ``--policy`` that replaces theirs.
    :raises BadValue: For whatever a run would crash on or misread.
    """
    hints = hints_of(ALGOS[algo]) | _ZOO_HINTS
    takes = [*inspect.signature(ALGOS[algo]).parameters, *_ZOO_HINTS]
    read = {}
    for key, value in entries("", hyperparams):
        if key in _FROM_FLAGS:
            raise BadValue(key, value, f"is no hyperparameter. The flag {_FROM_FLAGS[key]} sets it")
        if "extractor" in str(key) and not for_loading:
            raise BadValue(key, value, f"belongs under policy_kwargs, as in policy_kwargs: {{{_EXTRACTOR}: my_nets.CBAM}}")
        if key not in takes and "kwargs" not in takes and not for_loading:
            raise BadValue(key, value, f"is no hyperparameter of {algo}.{did_you_mean(str(key), takes)}")
        read[key] = _read(key, value, hints.get(key, Any))
    for key, function in (("normalize", VecNormalize), ("monitor_kwargs", Monitor), ("replay_buffer_kwargs", HerReplayBuffer)):
        if isinstance(read.get(key), dict | str):
            typed = as_dict(hyperparams[key])
            meant = read_arguments(f"{key}.", typed, hints_of(function))
            _check_range("gamma", meant.get("gamma"), meant.get("gamma"))
            # A string of Python stays one, unless it would be misread.
            read[key] = hyperparams[key] if meant == typed else meant
    if isinstance(hyperparams.get("policy_kwargs"), dict):
        read["policy_kwargs"] = read_policy_kwargs(hyperparams["policy_kwargs"], algo, policy or read.get("policy"))
    if read.get("env_kwargs"):
        read["env_kwargs"] = read_env_kwargs(hyperparams["env_kwargs"], env_id)
    if isinstance(frequency := read.get("train_freq"), list | tuple):
        read["train_freq"] = _read_train_freq(frequency, read.get("n_envs", 1))
    if read.get("normalize_advantage") and read.get("n_steps") == read.get("n_envs", 1) == 1:
        raise BadValue("normalize_advantage", True, "needs more than one sample, so raise n_steps or n_envs")
    # The zoo takes no None for these, which means the same as leaving them out.
    unset = ("clip_range_vf", "frame_stack", "noise_type", "monitor_kwargs", "env_kwargs")
    dropped = {key for key in unset if key in read and read[key] is None}
    if "noise_type" in dropped:
        dropped.add("noise_std")
    return {key: value for key, value in read.items() if key not in dropped}


def _read(key: str, value: Any, hint: Any) -> Any:
    if key in _WRAPPERS and value not in (None, "None"):
        return [_read_wrapper(key, each) for each in value] if isinstance(value, list) else _read_wrapper(key, value)
    if key in ("policy_kwargs", "env_kwargs") and isinstance(value, dict):
        return value
    if isinstance(value, str):
        if key in _SCHEDULES and (schedule := re.fullmatch(rf"{LINEAR_SCHEDULE}(.*)", value)):
            if not isinstance(start := number(schedule[1].removesuffix(".000")), int | float) or "_" in schedule[1]:
                raise BadValue(key, value, "must end in the number that it starts from, as lin_0.001 does")
            _check_range(key, start, value)
            return value
        if key in _SCHEDULES and re.match(r"[A-Za-z]+_", value):
            raise BadValue(key, value, "is no schedule. The zoo has only the linear one, as in lin_0.001")
        if key in ("ent_coef", "target_entropy") and not re.fullmatch(r"auto(_[\d.e-]+)?", value):
            hint = float
        if key == "noise_type" and not re.search("normal|ornstein-uhlenbeck|^None$", value):
            raise BadValue(key, value, "must be normal or ornstein-uhlenbeck")
    # The zoo has always rounded this one.
    read = int(value) if key == "n_timesteps" and isinstance(value, float) and 1000 <= value < math.inf else value
    read = read_value(key, read, hint, strict=True)
    _check_range(key, read, value)
    return read


def _check_range(key: str, read: Any, value: Any) -> None:
    if isinstance(read, float) and math.isinf(read) and not re.search("clip|max_grad_norm|target_kl", key):
        raise BadValue(key, value, "must be finite")
    if key in _RANGES and isinstance(read, int | float) and not _RANGES[key][0] <= read <= _RANGES[key][1]:
        raise BadValue(key, value, f"must be {_RANGES[key][2]}")


def _read_train_freq(value: list | tuple, n_envs: int) -> list:
    if len(value) != 2 or value[1] not in ("step", "episode"):
        raise BadValue("train_freq", value, "must be a number of steps, or a pair such as [1, episode]")
    if value[1] == "episode" and n_envs > 1:
        raise BadValue("train_freq", value, f"needs n_envs: 1, not {n_envs}")
    return [_read("train_freq", value[0], int), value[1]]


def _read_wrapper(key: str, entry: Any) -> Any:
    """A wrapper or a callback, which has arguments only in the form ``{name: arguments}``."""
    if not (isinstance(entry, dict) and len(entry) == 1):
        return entry
    ((name, arguments),) = entry.items()
    hints = hints_of(get_class_by_name(name) if isinstance(name, str) else name)
    return {name: read_arguments(f"{key}.{str(name).split('.')[-1]}.", arguments, hints)}


def read_policy_kwargs(kwargs: dict[str, Any], algo: str, policy: Any) -> dict[str, Any]:
    """
    Each argument as its type. A class's name stays text, which a run's records can hold.

    :param policy: A policy's class, or the name of one or of an extractor.
    """
    own = (import_class(policy) if is_dotted(policy) else None) if isinstance(policy, str) else policy
    resolved = with_classes(kwargs)
    extractor = resolved.get(_EXTRACTOR)
    if isinstance(own, type) and issubclass(own, BaseFeaturesExtractor):
        own, extractor = None, own
    extractors = [extractor] if callable(extractor) else [SelfAttentionCNN, TunedCombinedExtractor]
    nested = {
        "features_extractor_kwargs": hints_of(*extractors),
        "optimizer_kwargs": hints_of(th.optim.Adam, th.optim.RMSprop),
    }
    inner = {
        key: read_arguments(f"policy_kwargs.{key}.", kwargs[key], hints, strict=key != "optimizer_kwargs" and not extractor)
        for key, hints in nested.items()
        if isinstance(kwargs.get(key), dict)
    }
    strict = own is None or not is_users(own.__module__)
    hints = {name: option.hint for name, option in OPTIONS.items() if not option.of_extractor}
    hints |= hints_of(own, *ALGOS[algo].policy_aliases.values())
    for key in kwargs if strict else ():
        if key in _TORCH_CLASSES and isinstance(resolved[key], str) and resolved[key] != "None":
            raise BadValue(
                f"policy_kwargs.{key}", kwargs[key], f"must name one of torch's classes, like {_TORCH_CLASSES[key]}"
            )
        if "extractor" in str(key) and key not in hints:
            meant = did_you_mean(key, hints) or f" Did you mean {_EXTRACTOR!r}?"
            raise BadValue(f"policy_kwargs.{key}", kwargs[key], f"is no argument of the policy.{meant}")
    hints |= dict.fromkeys(inner, object)
    # SB3 still takes a list with a dictionary in it.
    if isinstance(kwargs.get("net_arch"), list) and any(isinstance(each, dict) for each in kwargs["net_arch"]):
        hints["net_arch"] = object
    return read_arguments("policy_kwargs.", kwargs, hints, strict=strict) | inner


def read_policy(policy: str, algo: str) -> str:
    """The hyperparameter ``policy``: one of the algorithm's aliases, or a dotted name that can be imported."""
    aliases = ALGOS[algo].policy_aliases
    if policy in aliases:
        return policy
    try:
        name = find_policy(policy) if is_dotted(policy) else with_module(policy)
        import_class(name)
    except InputError as error:
        meant = "" if is_dotted(policy) else did_you_mean(policy, aliases)
        raise BadValue("policy", policy, f"cannot be used.{meant or f' {error}'}") from error
    return name


def with_classes(policy_kwargs: dict[str, Any]) -> dict[str, Any]:
    """The same, with the class in place of an extractor's name, or of one such as ``nn.ReLU``."""
    classes = {}
    for key, name in policy_kwargs.items():
        try:
            if isinstance(name, str) and key == _EXTRACTOR:
                classes[key] = import_extractor(name)
            elif isinstance(name, str) and key in _TORCH_CLASSES and re.fullmatch(r"(nn|th)(\.\w+)+", name):
                classes[key] = evaluate(name)
        except (InputError, AttributeError) as error:
            raise BadValue(f"policy_kwargs.{key}", name, f"cannot be used. {error}") from error
    return policy_kwargs | classes
