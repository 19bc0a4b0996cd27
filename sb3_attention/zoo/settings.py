"""Where a run's settings come from, and which of those places a mistake is in."""

import contextlib
import io
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gymnasium as gym
import yaml
from rl_zoo3.exp_manager import ExperimentManager

from sb3_attention.bounded_yaml import load_yaml
from sb3_attention.errors import InputError
from sb3_attention.loading.environment import read_env_kwargs
from sb3_attention.registry import NETWORKS, QUERY_OPTIONS, is_dotted, network_of_class, short_name
from sb3_attention.runs.folder import MAX_RECORD_BYTES, MAX_RECORD_VALUES
from sb3_attention.runs.records import without_options
from sb3_attention.typed_numbers import TypedLoader
from sb3_attention.typed_values import BadValue, entries
from sb3_attention.zoo.classes import is_extractor, read_policy
from sb3_attention.zoo.hyperparams import added
from sb3_attention.zoo.seam import MASKABLE
from sb3_attention.zoo.search import with_trial

# How the zoo, SB3 and gymnasium report settings that they cannot use.
_SETTINGS_ERRORS = (
    *(
        ValueError,
        TypeError,
        AssertionError,
        LookupError,
        ArithmeticError,
        AttributeError,
        NameError,
        SyntaxError,
        ImportError,
        OSError,
    ),
    *(NotImplementedError, yaml.YAMLError, gym.error.Error),
)


def _for_policy(entry: dict[str, Any], policy: str | None) -> dict[str, Any]:
    """An entry for one of our networks serves any other ``--policy`` too, without the options that only the first has."""
    written_for = network_of_class(short_name(str(entry.get("policy"))))
    if policy is None or written_for is None or not isinstance(entry.get("policy_kwargs"), dict):
        return entry
    network = NETWORKS.get(policy) or network_of_class(short_name(policy))
    return without_options(
        entry, {option.name for option in set(written_for.options) - set(network.options if network else ())}
    )


def _warn_of_dropped_options(old: Any, new: Any) -> None:
    """Without ``tokens`` or ``diversity_coef`` it still trains, but as another method. Either may be a string of Python."""
    if dropped := [key for key in (*QUERY_OPTIONS, "diversity_coef") if key in str(old) and key not in str(new)]:
        warnings.warn(
            f"policy_kwargs replace the file's whole, which drops {', '.join(dropped)}. Repeat any that you want.",
            stacklevel=2,
        )


class SettingsManager(ExperimentManager):
    """Gathers the hyperparameters from the file, a trial and the flags."""

    #: What a message calls the hyperparameters that replace those of the file.
    params_source = "-params"

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        # The zoo is left to read its file. It would let these replace policy_kwargs whole, and skip trial 0.
        self.params, self.custom_hyperparams = dict(self.custom_hyperparams or {}), None
        self.start_from_trial, self.trial_id = self.trial_id, None
        if self.algo == MASKABLE and not self.args.conf_file:
            # The zoo has no file for it, and PPO's settings suit it.
            self.config = str(Path(self.config).with_name("ppo.yml"))

    def _typed_hyperparams(self) -> dict[str, Any]:
        """The file's entry, then a trial's values, then ``-params``."""
        typed: dict[str, Any] = {}
        names = (self.env_name.gym_id, "atari" if self._is_atari else "default")
        if self.args.conf_file and self.config.endswith((".yml", ".yaml")):
            # The zoo's reading has no limits, and takes 010 for eight.
            typed = load_yaml(Path(self.config), TypedLoader, MAX_RECORD_BYTES, MAX_RECORD_VALUES) or {}
            if not isinstance(typed, dict) or any(not isinstance(typed.get(name, {}), dict) for name in names):
                raise ValueError("it must give each environment's id, with 'key: value' lines indented under it")
        with contextlib.redirect_stdout(io.StringIO()):
            hyperparams = super().read_hyperparameters()[0]
        hyperparams = next((typed[name] for name in names if name in typed), hyperparams)
        hyperparams, params = _for_policy(hyperparams, self.args.policy), dict(entries("", self.params))
        if self.start_from_trial is None and "policy_kwargs" in params:
            _warn_of_dropped_options(hyperparams.get("policy_kwargs"), params["policy_kwargs"])
        hyperparams = hyperparams | params
        if self.start_from_trial is not None:
            print(f"Loading trial {self.start_from_trial} of {self.study_name}")
            try:
                trial = self.load_trial(self.args.storage, self.args.study_name, self.start_from_trial, convert=False)
            except LookupError as error:
                raise InputError(f"{self.storage} has no trial {self.start_from_trial} of {self.study_name}.") from error
            hyperparams = with_trial(hyperparams, trial, self.algo)
            kwargs = added(hyperparams.get("policy_kwargs"), self.params.get("policy_kwargs"))
            hyperparams |= self.params | ({"policy_kwargs": kwargs} if kwargs else {})
        # With -i the model's file decides, but the zoo still imports a dotted name.
        policy = hyperparams.get("policy")
        if not self.args.policy and isinstance(policy, str) and (is_dotted(policy) or not self.continue_training):
            hyperparams["policy"] = name = read_policy(policy, self.algo)
            if is_extractor(name) and not self.continue_training:
                # The zoo would take it for a policy class.
                self.args.policy = name
        if self.args.policy:
            hyperparams.pop("policy", None)
        return hyperparams

    def _settle_env_kwargs(self, hyperparams: dict[str, Any]) -> None:
        """The flag's replace the hyperparameters', as in the zoo. Unlike there, evaluation gets either."""
        for flag in ("env_kwargs", "eval_env_kwargs"):
            if given := getattr(self.args, flag):
                setattr(self.args, flag, read_env_kwargs(given, self.env_name.gym_id))
        self.env_kwargs = self.args.env_kwargs or hyperparams.get("env_kwargs") or {}
        self.eval_env_kwargs = self.args.eval_env_kwargs or self.env_kwargs
        if "env_kwargs" in hyperparams:
            hyperparams["env_kwargs"] = self.env_kwargs

    @contextlib.contextmanager
    def _blaming_the_settings(self) -> Iterator[None]:
        try:
            yield
        except BadValue as error:
            key = error.key.split(".")[0]
            flag = "--env-kwargs" if key == "env_kwargs" and (self.args.env_kwargs or self.args.eval_env_kwargs) else ""
            source = flag or (self.params_source if key in self.params else self.config)
            raise InputError(f"Cannot train on {self.env_name.gym_id}. In {source}, {error}") from error
        except InputError:
            raise
        except _SETTINGS_ERRORS as error:
            raise InputError(
                f"Cannot train on {self.env_name.gym_id} with the settings from {self.config} and the command line: "
                f"{type(error).__name__}: {error}"
            ) from error
