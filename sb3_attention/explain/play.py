"""Playing a live model in any environment, and leaving the model as it was. Every tool plays through ``Player``."""

import contextlib
import copy
import random
import warnings
import weakref
import zlib
from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import numpy as np
import torch as th
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from sb3_contrib.common.maskable.utils import EXPECTED_METHOD_NAME, get_action_masks
from sb3_contrib.common.recurrent.policies import RecurrentActorCriticPolicy
from sb3_contrib.common.recurrent.type_aliases import RNNStates
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.utils import set_random_seed
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecEnv, VecMonitor, VecNormalize, is_vecenv_wrapped

from sb3_attention.envs import NativeAtariVecEnv
from sb3_attention.errors import InputError
from sb3_attention.explain.environment import attribute, has, shares_with
from sb3_attention.explain.probe import PolicyInput
from sb3_attention.explain.statistics import frozen_statistics
from sb3_attention.nn.modes import evaluating
from sb3_attention.padding import check_padded
from sb3_attention.policies.normalisation import has_statistics, is_wrapped, layers_of, refuse_normalised, was_normalised
from sb3_attention.policies.spaces import by_key, check_fit, observation_of
from sb3_attention.policies.torsos.tokens import masks_read, token_sets
from sb3_attention.policies.trained.outputs import policy_of

# Neighbouring steps are nearly the same observation.
SAMPLE_EVERY = 10
# By policy. Kept apart from the model, which would try to save it.
_LATEST_ENV: weakref.WeakKeyDictionary[Any, VecEnv] = weakref.WeakKeyDictionary()


def wrap_as_trained(model: Any, env: Any) -> VecEnv:
    """The environment as the model's own was wrapped. It is refused if it does not fit."""
    if not isinstance(env, gym.Env | VecEnv):
        raise InputError(f"Expected a Gymnasium environment or a VecEnv, not a {type(env).__name__}. See gymnasium.make.")
    check_padded(env.observation_space)
    wrapped = BaseAlgorithm._wrap_env(env if isinstance(env, VecEnv) else DummyVecEnv([lambda: env]))
    policy = policy_of(model)
    sets = token_sets(policy)
    try:
        check_fit(policy.observation_space, wrapped.observation_space, "observations")
        check_fit(policy.action_space, wrapped.action_space, "actions")
    except InputError as error:
        advice = "Wrap it as it was in training: on the command line, see --env-wrapper and --frame-stack."
        if sets:
            advice += " The number of rows can change only for tokens='entities' and their mask_key, through load_agent."
        raise InputError(f"The environment does not fit the model. {error}. {advice}") from error
    if sets:
        refuse_normalised(wrapped, [*(key for key in sets if sets[key].kind == "entities"), *masks_read(policy).values()])
    _LATEST_ENV[policy] = wrapped
    return wrapped


def spare_environment(model: Any) -> VecEnv | None:
    """The one with which the model was last loaded or played, or else its own. Never one in which it has begun to train."""
    own = getattr(model, "env", None)
    env = _LATEST_ENV.get(policy_of(model), own)
    return None if env is None or (shares_with(env, own) and model._last_obs is not None) else env


class Player:
    """A model in an environment, with its recurrent state. Get one from :func:`playing`."""

    def __init__(self, model: Any, env: VecEnv, deterministic: bool, use_masking: bool) -> None:
        self.model, self.policy, self.env, self.deterministic = model, policy_of(model), env, deterministic
        # DQN explores by sampling its action space, which has a generator of its own.
        self._actor = copy.copy(model)
        self._actor.action_space = copy.deepcopy(model.action_space)
        self._is_masked = use_masking and isinstance(self.policy, MaskableActorCriticPolicy)
        if self._is_masked and not has(env, EXPECTED_METHOD_NAME):
            raise InputError(
                "This is a MaskablePPO agent, and its environment has no action_masks(), so it would take forbidden actions. "
                "Wrap the environment as in training, such as in ActionMasker (see --env-wrapper). "
                "If the agent was trained without masks, give --no-masking or use_masking=False."
            )
        self._is_monitored = is_wrapped(env, Monitor) or is_vecenv_wrapped(env, VecMonitor)

    def reset(self, seed: int) -> None:
        # Many environments draw from the global generators in place of their own.
        set_random_seed(int(seed) % 2**32)
        if isinstance(self.env.unwrapped, SubprocVecEnv):
            # Each worker has generators of its own, and runs only what is an attribute of its environment.
            self.env.set_attr("set_random_seed", set_random_seed)
            for index in range(self.env.num_envs):
                self.env.env_method("set_random_seed", int(seed + index) % 2**32, indices=index)
        self._actor.action_space.seed(seed)
        try:
            self.env.seed(seed)
            self.is_seeded = True
        except Exception:  # Each library that has no seeds raises something else.
            self.is_seeded = False
        if has(self.env, "was_real_done"):
            # Otherwise AtariWrapper goes on with the last game, whatever the seed.
            self.env.env_method("set_wrapper_attr", "was_real_done", True)
        self.obs: Any = self.env.reset()
        self.starts, self.returns = np.ones(self.env.num_envs, dtype=bool), np.zeros(self.env.num_envs)
        self.state: Any = None
        if isinstance(self.policy, RecurrentActorCriticPolicy):
            layers, _, width = self.policy.lstm_hidden_state_shape
            zeros = (th.zeros(layers, self.env.num_envs, width, device=self.policy.device),) * 2
            self.state = RNNStates(zeros, zeros)

    def first_input(self) -> PolicyInput:
        """What the policy is given for the first environment. Its arrays are copies."""
        obs = {key: part[:1].copy() for key, part in by_key(self.obs).items()}
        state = self.state and RNNStates(*(tuple(half[:, :1] for half in part) for part in self.state))
        masks = self.action_masks()
        return PolicyInput(observation_of(obs), state, self.starts[:1], None if masks is None else masks[:1])

    def action_masks(self) -> np.ndarray | None:
        return get_action_masks(self.env) if self._is_masked else None

    def act(self) -> np.ndarray:
        state = self.state and tuple(part.cpu().numpy() for part in self.state.pi)
        masks = {"action_masks": self.action_masks()} if self._is_masked else {}
        return self._actor.predict(self.obs, state, self.starts, self.deterministic, **masks)[0]

    def step(self, actions: np.ndarray) -> tuple[np.ndarray, dict[int, float]]:
        """The rewards, and by environment the return of each episode that has ended, as ``evaluate_policy`` counts it."""
        if self.state is not None:
            # `predict` keeps the actor's state only, and the value needs the critic's. No action is sampled.
            starts = th.as_tensor(self.starts, device=self.policy.device).float()
            with th.no_grad():
                self.state = self.policy(self.policy.obs_to_tensor(self.obs)[0], self.state, starts, True)[3]
        self.obs, rewards, self.starts, infos = self.env.step(actions)
        self.infos = infos
        self.returns += rewards
        ended = {
            index: float(info["episode"]["r"]) for index, info in enumerate(infos) if self._is_monitored and "episode" in info
        }
        for index in map(int, np.flatnonzero(self.starts)):
            # A monitor misses an end that a wrapper outside it makes. An Atari game goes on after a lost life.
            if not (self._is_monitored and "lives" in infos[index] and not infos[index].get("TimeLimit.truncated")):
                ended.setdefault(index, float(self.returns[index]))
        self.returns[list(ended)] = 0
        return rewards, ended

    def sample(self, count: int, seed: int) -> tuple[PolicyInput, list[int | None], list[int | None]]:
        """A batch from its own play, and for each step in it the row and the age that decide, if the environment says."""
        self.reset(seed)
        kept, deciding_rows, deciding_ages = [], [], []
        # One step at random from each stretch. A fixed stride would see only one moment of an episode that it divides.
        for chosen in np.random.default_rng(seed).integers(SAMPLE_EVERY, size=count):
            for step in range(SAMPLE_EVERY):
                if step == chosen:
                    kept.append(self.first_input())
                    deciding_rows.append(attribute(self.env, "deciding_row"))
                    deciding_ages.append(attribute(self.env, "deciding_age"))
                self.step(self.act())
        observations, states, starts, masks = zip(*kept, strict=True)
        obs = {key: np.concatenate([by_key(each)[key] for each in observations]) for key in by_key(observations[0])}
        # The actor's state, whose second axis is the batch.
        state = states[0] and tuple(th.cat(parts, dim=1) for parts in zip(*(each.pi for each in states), strict=True))
        mask = None if masks[0] is None else np.concatenate(masks)
        return PolicyInput(observation_of(obs), state, np.concatenate(starts), mask), deciding_rows, deciding_ages

    def fingerprint(self, steps: int, seed: int = 0) -> int:
        """Play from a seed, for a checksum of the rewards and observations. Their bytes count, so NaN equals NaN."""
        self.reset(seed)
        checksum = 0
        for _ in range(steps):
            for values in (self.step(self.act())[0], *by_key(self.obs).values()):
                checksum = zlib.crc32(values.tobytes(), checksum)
        return checksum

    def return_so_far(self, index: int) -> float:
        """Of an unfinished episode. Where rewards are clipped or scaled, something further in holds the raw ones."""
        if isinstance(self.env.unwrapped, NativeAtariVecEnv):
            return float(self.env.unwrapped.scores[index])
        if is_wrapped(self.env, Monitor) and has(self.env, "rewards"):
            return float(sum(self.env.get_attr("rewards", index)[0]))
        return float(self.returns[index])


@contextlib.contextmanager
def playing(model: Any, env: Any, deterministic: bool, use_masking: bool = True) -> Iterator[Player]:
    """Afterwards, the model's modes, the normalisation statistics and the global random generators are as they were."""
    env = wrap_as_trained(model, env)
    normalisers = [layer for layer in layers_of(env) if isinstance(layer, VecNormalize)]
    if shares_with(env, getattr(model, "env", None)):
        warnings.warn(
            "This is the model's own training environment. Playing resets and reseeds it, and adds episodes to its "
            "logs. To go on training undisturbed, play in a second environment.",
            stacklevel=2,
        )
    if was_normalised(model) and not any(map(has_statistics, normalisers)):
        warnings.warn(
            "This agent was trained under VecNormalize, and this environment lacks its statistics. If those normalised "
            "its observations, it may play far worse. Give them: --vecnormalize FILE, load_agent(..., vecnormalize=FILE) "
            "or VecNormalize.load(FILE, env).",
            stacklevel=2,
        )
    player = Player(model, env, deterministic, use_masking)
    with evaluating(player.policy), restoring_randomness(player.policy.device), frozen_statistics(env, player.fingerprint):
        yield player


@contextlib.contextmanager
def restoring_randomness(device: th.device) -> Iterator[None]:
    """Afterwards, the global generators of Python, NumPy and torch are as they were."""
    numpy_state, python_state = np.random.get_state(), random.getstate()
    try:
        with th.random.fork_rng([device] if device.type == "cuda" else []):
            yield
    finally:
        np.random.set_state(numpy_state)
        random.setstate(python_state)
