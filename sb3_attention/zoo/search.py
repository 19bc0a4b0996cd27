"""``-optimize``: the options of an attention network, and from a trial back to hyperparameters."""

import argparse
import shlex
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import optuna
import yaml
from rl_zoo3.exp_manager import ExperimentManager
from rl_zoo3.hyperparams_opt import HYPERPARAMS_CONVERTER
from stable_baselines3.common.policies import BasePolicy

from sb3_attention.errors import InputError
from sb3_attention.files import write_text
from sb3_attention.policies.resolve import network_of, users_class
from sb3_attention.registry import ALGORITHMS, NETWORKS, OPTIONS, Option
from sb3_attention.zoo.expressions import add_kwargs


def open_options(policy: BasePolicy, algo: str, policy_kwargs: dict[str, Any]) -> tuple[Option, ...]:
    """The options of this network that are searched, and that its ``policy_kwargs`` leave open."""
    network, own = NETWORKS.get(network_of(policy)), users_class(policy)
    # A user's class need not take the options of ours.
    if network is None or own is type(policy):
        return ()
    fixed = {*policy_kwargs, *(policy_kwargs.get("features_extractor_kwargs") or {})}
    if getattr(policy, "gate_over", None) != "positions":
        fixed.add("gate_over")
    if not (getattr(policy, "n_outputs", 0) > 1 and ALGORITHMS[algo].diversity):
        fixed.add("diversity_coef")
    if own:
        fixed |= {option.name for option in network.options if option.of_extractor}
    return tuple(option for option in network.options if option.searched and option.name not in fixed)


def sample_options(trial: optuna.Trial, options: Iterable[Option]) -> dict[str, Any]:
    """A choice of each, as ``policy_kwargs``."""
    return _as_policy_kwargs({each.name: trial.suggest_categorical(each.name, each.searched) for each in options})


def _as_policy_kwargs(params: dict[str, Any]) -> dict[str, Any]:
    ours = {key: params[key] for key in OPTIONS if key in params}
    block = {key: ours.pop(key) for key in list(ours) if OPTIONS[key].of_extractor}
    return ours | ({"features_extractor_kwargs": block} if block else {})


def load_trial(flags: argparse.Namespace, number: int | None) -> dict[str, Any]:
    """What a trial of the search in ``--storage`` sampled. ``None`` stands for the best."""
    try:
        return ExperimentManager(flags, flags.algo, flags.env, "").load_trial(flags.storage, flags.study_name, number, False)
    except LookupError as error:
        raise InputError(f"{flags.storage} has no trial {number} of {flags.study_name}.") from error


class _Source(str):
    """Stands in a dictionary for the Python expression that it spells."""

    __repr__ = str.__str__


def with_trial(hyperparams: dict[str, Any], params: dict[str, Any], algo: str) -> dict[str, Any]:
    """The hyperparameters with which a trial trained, from those that its search began with and its ``params``."""
    hindsight: dict[str, Any] = {key: params[key] for key in ("n_sampled_goal", "goal_selection_strategy") if key in params}
    # A trial that drew no noise kept the file's.
    no_noise = ("noise_type", "noise_std") if params.get("noise_type") is None else ()
    apart = {*OPTIONS, *hindsight, *no_noise}
    sampled = HYPERPARAMS_CONVERTER[algo]({key: value for key, value in params.items() if key not in apart})
    if kwargs := sampled.get("policy_kwargs", {}) | _as_policy_kwargs(params):
        if "activation_fn" in kwargs:
            kwargs["activation_fn"] = _Source(f"nn.{kwargs['activation_fn'].__name__}")
        sampled["policy_kwargs"] = add_kwargs(hyperparams.get("policy_kwargs"), repr(kwargs))
    if hindsight:
        sampled["replay_buffer_kwargs"] = add_kwargs(hyperparams.get("replay_buffer_kwargs"), hindsight)
    return hyperparams | sampled


def save_best(path: Path, env_id: str, hyperparams: dict[str, Any]) -> None:
    """Write them as a file for ``-conf``, and say how to use it."""
    try:
        write_text(path, yaml.safe_dump({env_id: hyperparams}))
    except yaml.representer.RepresenterError:
        print("YAML cannot hold this -conf's objects. To train from a trial, search with --storage and then give --trial-id.")
    else:
        print(f"To train from the best trial, put -conf {shlex.quote(str(path))} in place of -optimize, -conf and -params.")
