"""``-optimize``: the options of an attention network, and from a trial back to hyperparameters."""

import shlex
from pathlib import Path
from typing import Any

import optuna
import yaml
from rl_zoo3.hyperparams_opt import HYPERPARAMS_CONVERTER
from stable_baselines3.common.policies import BasePolicy

from sb3_attention.files import write_text
from sb3_attention.policies.extractors import VARIANTS
from sb3_attention.policies.focus import FocusPolicy
from sb3_attention.policies.resolve import policy_name
from sb3_attention.registry import ALGORITHMS, NETWORKS
from sb3_attention.zoo.hyperparams import added

# Each has the papers' own choice among its values.
GATE_OPTIONS: dict[str, list[Any]] = {
    "gate_activation": ["softmax", "sigmoid"],
    "gate_over": ["positions", "features"],
    "diversity_coef": [0.0, 0.01, 0.1, 1.0],
}
BLOCK_OPTIONS: dict[str, list[Any]] = {"inner_channels": [None, 8, 32], "scale": [1.0, 0.5, 0.25], "zero_init": [False, True]}


def open_options(policy: BasePolicy, algo: str, policy_kwargs: dict[str, Any]) -> dict[str, list[Any]]:
    """The options of this network that its ``policy_kwargs`` leave open, with their values."""
    network = NETWORKS.get(policy_name(policy))
    options: dict[str, list[Any]] = {}
    if network and isinstance(policy, FocusPolicy):
        options |= GATE_OPTIONS
        if policy.gate_over != "positions":
            del options["gate_over"]
        if not (policy.per_action and policy.n_outputs > 1 and ALGORITHMS[algo].diversity):
            del options["diversity_coef"]
    if network and network.variant:
        options |= {
            key: values for key, values in BLOCK_OPTIONS.items() if key != "zero_init" or VARIANTS[network.variant].residual
        }
    fixed = {*policy_kwargs, *(policy_kwargs.get("features_extractor_kwargs") or {})}
    return {key: values for key, values in options.items() if key not in fixed}


def sample_options(trial: optuna.Trial, options: dict[str, list[Any]]) -> dict[str, Any]:
    """A choice of each, as ``policy_kwargs``."""
    return _as_policy_kwargs({key: trial.suggest_categorical(key, values) for key, values in options.items()})


def _as_policy_kwargs(params: dict[str, Any]) -> dict[str, Any]:
    block = {key: params[key] for key in BLOCK_OPTIONS if key in params}
    return {key: params[key] for key in GATE_OPTIONS if key in params} | (
        {"features_extractor_kwargs": block} if block else {}
    )


class _Source(str):
    """Stands in a dictionary for the Python expression that it spells."""

    __repr__ = str.__str__


def with_trial(hyperparams: dict[str, Any], params: dict[str, Any], algo: str) -> dict[str, Any]:
    """The hyperparameters with which a trial trained, from those that its search began with and its ``params``."""
    hindsight: dict[str, Any] = {key: params[key] for key in ("n_sampled_goal", "goal_selection_strategy") if key in params}
    # A trial that drew no noise kept the file's.
    no_noise = ("noise_type", "noise_std") if params.get("noise_type") is None else ()
    apart = {*GATE_OPTIONS, *BLOCK_OPTIONS, *hindsight, *no_noise}
    sampled = HYPERPARAMS_CONVERTER[algo]({key: value for key, value in params.items() if key not in apart})
    if kwargs := sampled.get("policy_kwargs", {}) | _as_policy_kwargs(params):
        if "activation_fn" in kwargs:
            kwargs["activation_fn"] = _Source(f"nn.{kwargs['activation_fn'].__name__}")
        sampled["policy_kwargs"] = added(hyperparams.get("policy_kwargs"), repr(kwargs))
    if hindsight:
        sampled["replay_buffer_kwargs"] = added(hyperparams.get("replay_buffer_kwargs"), hindsight)
    return hyperparams | sampled


def save_best(path: Path, env_id: str, hyperparams: dict[str, Any]) -> None:
    try:
        write_text(path, yaml.safe_dump({env_id: hyperparams}))
    except yaml.representer.RepresenterError:
        print("YAML cannot hold this -conf's objects. To train from a trial, search with --storage and then give --trial-id.")
    else:
        print(f"To train from the best trial, put -conf {shlex.quote(str(path))} in place of -optimize, -conf and -params.")
