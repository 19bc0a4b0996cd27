"""From the command's flags to the description of a run."""

import argparse
import contextlib
import importlib
import os
import sys
import uuid
import warnings
from collections.abc import Container, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rl_zoo3.exp_manager import ExperimentManager
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor

from sb3_attention.bounded_yaml import load_yaml
from sb3_attention.envs.native import frames_per_step
from sb3_attention.errors import InputError
from sb3_attention.hyperparams_path import CONFS, named_conf
from sb3_attention.loading.environment import read_env_kwargs
from sb3_attention.loading.models import MASKABLE
from sb3_attention.policies.dotted import import_class
from sb3_attention.registry import NETWORKS, OPTIONS, Option, find_algorithm, is_dotted, network_of_class, short_name
from sb3_attention.runs.atari import atari_wrapper_kwargs
from sb3_attention.runs.folder import MAX_RECORD_BYTES, MAX_RECORD_VALUES
from sb3_attention.runs.policy_kwargs import without_options
from sb3_attention.typed_numbers import TypedLoader
from sb3_attention.typed_values import BadValue, entries
from sb3_attention.zoo.continuing import read_parent
from sb3_attention.zoo.expressions import Kwargs, add_kwargs, as_dict
from sb3_attention.zoo.hyperparams import read_hyperparams, read_policy, read_policy_kwargs, with_classes
from sb3_attention.zoo.search import load_trial, with_trial
from sb3_attention.zoo.speed import native_env_kwargs


@dataclass(frozen=True)
class RunDescription:
    """
    What a run trains. :func:`describe_run` reads it from flags and files, and ``try_out`` adds what only a model can tell.

    :param flags: As they were given.
    :param policy: ``--policy``, or the one that ``-i`` or the hyperparameters imply. ``None`` trains as the stock zoo does.
    :param conf: The hyperparameters' file or module.
    :param hyperparams: What ``config.yml`` records.
    :param model_kwargs: Arguments of the algorithm, in place of those that the zoo makes of the hyperparameters.
    :param native_kwargs: Those of ``NativeAtariVecEnv``, or ``None`` for the zoo's own environment.
    :param model_file: The model to go on from, or an empty string.
    :param records: What ``args.yml`` records besides, or in place of, the flags.
    :param searched: The network's options that ``-optimize`` samples.
    """

    flags: argparse.Namespace
    policy: str | None
    conf: str
    hyperparams: dict[str, Any]
    n_timesteps: int
    model_kwargs: dict[str, Any]
    env_kwargs: dict[str, Any]
    eval_env_kwargs: dict[str, Any]
    native_kwargs: dict[str, Any] | None
    model_file: str
    records: dict[str, Any]
    searched: tuple[Option, ...] = ()

    @property
    def n_envs(self) -> int:
        return self.hyperparams.get("n_envs", 1)

    def zoo_args(self) -> argparse.Namespace:
        """A new set of arguments for the zoo, which edits them and writes them to ``args.yml``."""
        resolved = {
            "policy": self.policy,
            "trained_agent": self.model_file,
            "native_env": self.native_kwargs is not None,
            "env_kwargs": dict(self.env_kwargs) or None,
            "eval_env_kwargs": dict(self.eval_env_kwargs) or None,
            "progress": self.flags.progress or sys.stdout.isatty(),
        }
        return argparse.Namespace(**vars(self.flags) | resolved | self.records)


def describe_run(
    flags: argparse.Namespace, policy_kwargs: Kwargs = None, merge_nested: bool = True, skip_frames_once: bool | None = None
) -> RunDescription:
    """
    Read and check a run's settings. Nothing is built or written.

    :param flags: From ``parse_flags``.
    :param policy_kwargs: Added to those of the hyperparameters.
    :param merge_nested: Whether a dictionary among them is added to its namesake, or replaces it.
    :param skip_frames_once: Whether to keep an Atari id from skipping frames under ``AtariWrapper``.
        The default is to do so with a policy or the native environment.
    """
    policy, parent = _choose_policy(flags)
    conf = _find_conf(flags)
    log_folder = flags.log_folder or (os.path.join("logs", short_name(policy)) if policy else "logs")
    # Reports tell a run from its copies by the id.
    records = {"run_id": uuid.uuid4().hex, "conf_file": flags.conf_file and conf, "log_folder": log_folder}
    with settings_errors(flags.env, conf, [*(flags.hyperparams or ()), *(["env_kwargs"] if flags.env_kwargs else [])]):
        chosen = policy or (flags.hyperparams or {}).get("policy")
        typed = _with_flags(_for_policy(_read_entry(conf, flags.env), chosen if isinstance(chosen, str) else None), flags)
        if policy_kwargs:
            typed["policy_kwargs"] = add_kwargs(typed.get("policy_kwargs"), policy_kwargs, merge_nested)
        # With -i the model's file decides, but the zoo still imports a dotted name.
        if not policy and isinstance(name := typed.get("policy"), str) and (is_dotted(name) or not flags.trained_agent):
            typed["policy"] = name = read_policy(name, flags.algo)
            # The zoo would take an extractor for a policy class.
            if is_dotted(name) and issubclass(import_class(name), BaseFeaturesExtractor) and not flags.trained_agent:
                policy = name
        if policy:
            typed.pop("policy", None)
        hyperparams = read_hyperparams(typed, flags.algo, flags.env, bool(flags.trained_agent), policy)
        kwargs = read_policy_kwargs(as_dict(hyperparams.get("policy_kwargs")), flags.algo, policy or typed.get("policy"))

        # The flag's replace the hyperparameters', as in the zoo. Unlike there, evaluation gets either.
        env_kwargs = read_env_kwargs(flags.env_kwargs, flags.env) or hyperparams.get("env_kwargs") or {}
        eval_env_kwargs = read_env_kwargs(flags.eval_env_kwargs, flags.env) or env_kwargs
        native_kwargs = native_env_kwargs(flags, hyperparams, env_kwargs)
        skip_frames_once = bool(policy or native_kwargs) if skip_frames_once is None else skip_frames_once
        if skip_frames_once and _skips_frames_twice(flags.env, hyperparams, env_kwargs):
            print(f"{flags.env} and AtariWrapper would both skip frames. Setting frameskip=1, so that only the wrapper does.")
            env_kwargs, eval_env_kwargs = env_kwargs | {"frameskip": 1}, {"frameskip": 1} | eval_env_kwargs
        return RunDescription(
            flags=flags,
            policy=policy,
            conf=conf,
            hyperparams=hyperparams | ({"env_kwargs": env_kwargs} if "env_kwargs" in hyperparams else {}),
            n_timesteps=flags.n_timesteps if flags.n_timesteps > 0 else int(hyperparams["n_timesteps"]),
            model_kwargs={"policy_kwargs": with_classes(kwargs)},
            env_kwargs=env_kwargs,
            eval_env_kwargs=eval_env_kwargs,
            native_kwargs=native_kwargs,
            model_file=flags.trained_agent,
            records=records | ({"parent": parent} if parent else {}),
        )


@contextlib.contextmanager
def settings_errors(env: str, source: str, from_flags: Container[str] = ()) -> Iterator[None]:
    """
    Turn whatever goes wrong within it into an ``InputError`` that says where the settings came from.

    :param from_flags: The keys that did not come from ``source``.
    """
    try:
        yield
    except BadValue as error:
        place = "" if error.key.split(".")[0] in from_flags else f"In {source}, "
        raise InputError(f"Cannot train on {env}. {place}{error}") from error
    except InputError:
        raise
    except Exception as error:  # Settings reach the zoo, SB3, Gymnasium and users' classes, which can raise anything.
        raise InputError(
            f"Cannot train on {env} with the settings from {source} and the command line: {type(error).__name__}: {error}"
        ) from error


def _choose_policy(flags: argparse.Namespace) -> tuple[str | None, dict[str, Any]]:
    """The ``--policy`` that the flags give or imply, and the record of the run that ``-i`` continues."""
    policy, parent = read_parent(flags) if flags.trained_agent else (flags.policy, {})
    if policy is None and not parent and named_conf(flags.conf_file) == CONFS["action-queries"]:
        # Its entries name the class for PPO, and MaskablePPO has another.
        policy = "action-queries"
    if policy is not None:
        find_algorithm(flags.algo)
    elif flags.precision == "bf16" or flags.cuda_graphs:
        flag = "--cuda-graphs" if flags.cuda_graphs else "--precision bf16"
        raise InputError(f"{flag} needs --policy NAME. For the stock network, that is baseline.")
    return policy, parent


def _find_conf(flags: argparse.Namespace) -> str:
    # The zoo has no file for MaskablePPO, and PPO's settings suit it.
    algo = "ppo" if flags.algo == MASKABLE else flags.algo
    named = named_conf(flags.conf_file)
    meant = find_algorithm("ppo_lstm" if named == CONFS["transformer"] else "ppo")
    if named and algo != meant.name:
        raise InputError(
            f"-conf {flags.conf_file} holds settings for {meant.class_name}. Use --algo {meant.name}, or leave -conf out."
        )
    return str(named or flags.conf_file or ExperimentManager(flags, algo, flags.env, "").config)


def _read_entry(conf: str, env: str) -> dict[str, Any]:
    """The entry that the zoo would take. Its own reading of YAML has no limits, and takes 010 for eight."""
    if conf.endswith((".yml", ".yaml")):
        by_env = load_yaml(Path(conf), TypedLoader, MAX_RECORD_BYTES, MAX_RECORD_VALUES)
    elif conf.endswith(".py"):
        # With the file's name, by which a study finds the source of its functions.
        exec(compile(Path(conf).read_bytes(), conf, "exec"), names := dict[str, Any]())
        by_env = names["hyperparams"]
    else:
        by_env = importlib.import_module(conf).hyperparams
    fallback = "atari" if ExperimentManager.is_atari(env) else "default"
    entry = by_env.get(env, by_env.get(fallback)) if isinstance(by_env, dict) else None
    if not isinstance(entry, dict):
        raise InputError(f"Hyperparameters not found for {env} in {conf}. Give its id, with 'key: value' lines under it.")
    return entry


def _for_policy(entry: dict[str, Any], policy: str | None) -> dict[str, Any]:
    """An entry for one of our networks serves any other policy too, without the options that only the first has."""
    written_for = network_of_class(short_name(str(entry.get("policy"))))
    if policy is None or written_for is None or not isinstance(kwargs := as_dict(entry.get("policy_kwargs")), dict):
        return entry
    # A user's subclass has the options of its nearest base.
    names = [base.__name__ for base in import_class(policy).__mro__] if is_dotted(policy) else [policy]
    network = NETWORKS.get(policy) or next(filter(None, map(network_of_class, names)), None)
    shared = {option.name for option in network.options} if network else set()
    rest = without_options(entry | {"policy_kwargs": kwargs}, {option.name for option in written_for.options} - shared)
    # A string of Python stays one if it can, since it may name classes.
    return entry if rest.get("policy_kwargs", {}) == kwargs else rest


def _with_flags(entry: dict[str, Any], flags: argparse.Namespace) -> dict[str, Any]:
    """The file's entry, under the values of ``--trial-id``, under those of ``-params``."""
    params = dict(entries("", flags.hyperparams or {}))
    if flags.trial_id is not None:
        tried = with_trial(entry | params, load_trial(flags, flags.trial_id), flags.algo)
        kwargs = add_kwargs(tried.get("policy_kwargs"), params.get("policy_kwargs"))
        return tried | params | ({"policy_kwargs": kwargs} if kwargs else {})
    # Either may be Python source. Without an option the network still trains, but as another method.
    old, new = str(entry.get("policy_kwargs")), str((entry | params).get("policy_kwargs"))
    if dropped := ", ".join(name for name in OPTIONS if name in old and name not in new):
        warnings.warn(
            f"policy_kwargs replace the file's whole, which drops {dropped}. Repeat any that you want.", stacklevel=1
        )
    return entry | params


def _skips_frames_twice(env: str, hyperparams: dict[str, Any], env_kwargs: dict[str, Any]) -> bool:
    """Ids like ``ALE/Pong-v5`` and ``Pong-v4`` skip frames, and ``AtariWrapper`` would skip four of those."""
    wrapper = atari_wrapper_kwargs(hyperparams)
    id_skips = ExperimentManager.is_atari(env) and frames_per_step(env) != 1 and "frameskip" not in env_kwargs
    return id_skips and wrapper is not None and wrapper.get("frame_skip", 4) != 1
