"""Building the environment that a saved model plays in."""

import contextlib
import importlib
import pickle
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import gymnasium as gym
import rl_zoo3.import_envs  # noqa: F401
from rl_zoo3.utils import get_wrapper_class
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecEnv, VecFrameStack, VecNormalize, unwrap_vec_normalize
from stable_baselines3.common.vec_env.patch_gym import _convert_space

from sb3_attention.errors import InputError, did_you_mean
from sb3_attention.loading.models import what_to_install
from sb3_attention.padding import check_padded
from sb3_attention.policies.dotted import import_from_current_folder
from sb3_attention.policies.spaces import observation_of, parts_of, space_of
from sb3_attention.typed_values import hints_of, read_arguments

# How Gymnasium, SB3 and users' classes report arguments that they cannot use.
_BUILD_ERRORS = (ValueError, TypeError, ImportError, OSError, AssertionError, AttributeError, gym.error.Error)


@dataclass
class EnvRecipe:
    """The layers of an environment, innermost first, under the zoo's names. A ``VecNormalize`` goes where it fits."""

    env: str | gym.Env | VecEnv | Callable[..., gym.Env]
    env_kwargs: dict[str, Any] = field(default_factory=dict)
    env_wrapper: Sequence[Any] | str | None = None
    vec_env_wrapper: Sequence[Any] | str | None = None
    frame_stack: int | None = None
    vecnormalize: Path | None = None
    #: Whether the ``Monitor`` lies under the wrappers, as in the zoo, or over them, as in ``PPO(policy, Wrapper(env))``.
    scores_unwrapped: bool = False

    def build(self, n_envs: int, seed: int, render: bool) -> VecEnv:
        """As the zoo's ``enjoy`` builds it, so that the statistics stay fixed and rewards are raw."""
        statistics = self.vecnormalize and _read_statistics(self.vecnormalize)
        try:
            env = self._vectorised(n_envs, seed, render)
            if wrap := get_wrapper_class({"env_wrapper": self.vec_env_wrapper}):
                env = wrap(env)  # type: ignore[arg-type, assignment]  # The zoo types both kinds of wrapper alike.
            # The zoo normalises before it stacks. A script may do either.
            if statistics and (not self.frame_stack or _shapes(statistics) == _shapes(env)):
                env, statistics = _normalised(env, statistics), None
            env = VecFrameStack(env, self.frame_stack) if self.frame_stack else env
            return _normalised(env, statistics) if statistics else env
        except InputError:
            raise
        except _BUILD_ERRORS as error:
            raise InputError(f"Cannot build {self.env}: {str(error).rstrip('.')}.") from error

    def _vectorised(self, n_envs: int, seed: int, render: bool) -> VecEnv:
        given, wrap = self.env, get_wrapper_class({"env_wrapper": self.env_wrapper})
        if isinstance(given, gym.Env | VecEnv) and (self.env_kwargs or n_envs > 1 or (wrap and isinstance(given, VecEnv))):
            raise InputError(
                "This environment is already built, so env_kwargs, n_envs and a VecEnv's env_wrapper come too late."
            )
        if isinstance(given, VecEnv):
            return given
        make = _maker(given) if isinstance(given, str) else (lambda **_: given) if isinstance(given, gym.Env) else given

        def make_one() -> gym.Env:
            if render and "render_mode" not in self.env_kwargs:
                # An environment need not take this argument. Any other mistake shows again below.
                with contextlib.suppress(TypeError, gym.error.Error):
                    return make(render_mode="rgb_array", **self.env_kwargs)
            return make(**self.env_kwargs)

        if wrap and not self.scores_unwrapped:
            return make_vec_env(lambda: checking_padding(wrap)(make_one()), n_envs, seed)
        return make_vec_env(make_one, n_envs, seed, wrapper_class=checking_padding(wrap))


def checking_padding(wrap: Callable[[gym.Env], gym.Env] | None) -> Callable[[gym.Env], gym.Env]:
    """The same wrappers, and then a check that is the last chance to name ``PadEntities``: SB3's ``VecEnv`` fails next."""

    def checked(env: gym.Env) -> gym.Env:
        env = wrap(env) if wrap else env
        check_padded(env.observation_space)
        return env

    return checked


def _maker(name: str) -> Callable[..., gym.Env]:
    """For ``Id``, ``module:Id``, or ``module:Class`` if the class is not registered."""
    module, _, env_id = name.rpartition(":")
    import_packages([module] if module else [])
    if env_id in gym.registry:
        return gym.spec(env_id).make
    known = vars(importlib.import_module(module)) if module else {}
    if not callable(known.get(env_id)):
        advice = "" if module else " If a module of yours registers it, use --env module:Id."
        raise InputError(f"Unknown environment {env_id!r}.{did_you_mean(env_id, [*gym.registry, *known])}{advice}")
    return known[env_id]


def _read_statistics(path: Path) -> VecNormalize:
    try:
        statistics = pickle.loads(path.read_bytes())
    except (OSError, EOFError, pickle.UnpicklingError, ImportError, AttributeError, ValueError) as error:
        reason = what_to_install(error) if isinstance(error, ModuleNotFoundError) else error
        raise InputError(f"Cannot read the normalisation statistics {path}: {reason}") from error
    if not isinstance(statistics, VecNormalize):
        raise InputError(f"{path} holds a {type(statistics).__name__}. Give the file that VecNormalize.save wrote.")
    statistics.observation_space = _convert_space(statistics.observation_space)
    return statistics


def _shapes(env: VecEnv) -> Any:
    return observation_of({key: part.shape for key, part in parts_of(env.observation_space).items()})


def _normalised(env: VecEnv, statistics: VecNormalize) -> VecEnv:
    if unwrap_vec_normalize(env) is not None:
        raise InputError("This environment has a VecNormalize already. Leave vecnormalize out.")
    own, given = parts_of(statistics.observation_space), parts_of(env.observation_space)
    # The other parts may differ, as in their number of entities. An early SB3's statistics have no norm_obs_keys.
    kept = {key: own[key] for key in vars(statistics).get("norm_obs_keys") or own} if statistics.norm_obs else {}
    if any(key not in given or given[key].shape != part.shape for key, part in kept.items()):
        raise InputError(f"The statistics are for observations of shape {_shapes(statistics)}, and these have {_shapes(env)}.")
    statistics.observation_space = space_of(given | kept)
    statistics.set_venv(env)
    statistics.action_space = env.action_space
    statistics.training = statistics.norm_reward = False
    return statistics


def import_packages(names: Iterable[str]) -> None:
    """Import ``--gym-packages``, so that their environments are registered."""
    import_from_current_folder()
    for name in names:
        try:
            importlib.import_module(name)
        except ImportError as error:
            raise InputError(f"Cannot import {name!r} of --gym-packages: {error}. Install it, or set PYTHONPATH.") from error


def read_env_kwargs(kwargs: dict[str, Any] | None, env_id: str) -> dict[str, Any]:
    """Each argument as the type that the registered environment expects."""
    if not kwargs:
        return {}
    entry_point = gym.spec(env_id).entry_point
    creator = gym.envs.registration.load_env_creator(entry_point) if isinstance(entry_point, str) else entry_point
    return read_arguments("env_kwargs.", kwargs, hints_of(creator) | {"max_episode_steps": int | None})
