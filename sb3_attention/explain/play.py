"""Playing a live model in any environment, and leaving the model as it was."""

import contextlib
import copy
import itertools
import random
import warnings
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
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
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecEnv, VecMonitor, VecNormalize, is_vecenv_wrapped

from sb3_attention.envs import NativeAtariVecEnv
from sb3_attention.errors import InputError
from sb3_attention.explain.environment import has, screen_of, shares_with
from sb3_attention.explain.normalisers import frozen_statistics
from sb3_attention.explain.probe import Probe
from sb3_attention.policies.normalisation import has_statistics, is_wrapped, layers_of, refuse_normalised, was_normalised
from sb3_attention.policies.spaces import check_fit
from sb3_attention.policies.torsos.tokens import TokenTorso
from sb3_attention.policies.trained.outputs import evaluating, policy_of
from sb3_attention.seeding import seed_generators

# The steps over which two plays from one seed are compared.
_REPLAY = 10


@dataclass
class Sight:
    """What one agent was given at one step: the arguments of its ``predict``."""

    model: Any
    obs: Any
    context: dict[str, Any]
    #: The row of the observation that decides the best action, if the environment says.
    deciding_row: int | None = None

    def probe(self, target: str = "action", key: str | None = None, layer: str | None = None) -> Probe:
        return Probe(self.model, self.obs, target, key=key, layer=layer, **self.context)


@dataclass
class Step:
    """The screen and each agent's sight of it, then the action that the first agent took and what came of it."""

    index: int
    screen: np.ndarray | None
    sights: list[Sight]
    action: np.ndarray
    reward: float
    return_so_far: float
    game_over: bool


def fitted(model: Any, env: Any) -> VecEnv:
    """The environment as the model's own was wrapped. It is refused if it does not fit."""
    if not isinstance(env, gym.Env | VecEnv):
        raise InputError(f"Expected a Gymnasium environment or a VecEnv, not a {type(env).__name__}. See gymnasium.make.")
    wrapped = BaseAlgorithm._wrap_env(env if isinstance(env, VecEnv) else DummyVecEnv([lambda: env]))
    policy = policy_of(model)
    torsos = [each for each in policy.modules() if isinstance(each, TokenTorso)]
    try:
        check_fit(policy.observation_space, wrapped.observation_space, "observations")
        check_fit(policy.action_space, wrapped.action_space, "actions")
    except InputError as error:
        advice = "Wrap it as it was in training: on the command line, see --env-wrapper and --frame-stack."
        if torsos:
            advice += " The number of rows can change only for tokens='entities' and their mask_key, through load_agent."
        raise InputError(f"The environment does not fit the model. {error}. {advice}") from error
    for torso in torsos:
        refuse_normalised(wrapped, [*(each.key for each in torso.sets if each.kind == "entities"), *torso.masks.values()])
    return wrapped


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
        self._has_monitors = is_wrapped(env, Monitor)
        self._is_monitored = self._has_monitors or is_vecenv_wrapped(env, VecMonitor)

    def reset(self, seed: int) -> None:
        th.manual_seed(seed)
        seed_generators(seed)
        if isinstance(self.env.unwrapped, SubprocVecEnv):
            # Each worker has generators of its own, and runs only what is an attribute of its environment.
            self.env.set_attr("seed_generators", seed_generators)
            for index in range(self.env.num_envs):
                self.env.env_method("seed_generators", seed + index, indices=index)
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

    def sight(self) -> Sight:
        """The first environment's. Its arrays are copies."""
        obs = {key: part[:1].copy() for key, part in self.obs.items()} if isinstance(self.obs, dict) else self.obs[:1].copy()
        state = self.state and RNNStates(*(tuple(half[:, :1] for half in part) for part in self.state))
        masks = {name: masks[:1] for name, masks in self._masks().items()}
        row = self.env.get_attr("deciding_row", 0)[0] if has(self.env, "deciding_row") else None
        return Sight(self.model, obs, {"state": state, "episode_start": self.starts[:1], **masks}, row)

    def act(self) -> np.ndarray:
        state = self.state and tuple(part.cpu().numpy() for part in self.state.pi)
        return self._actor.predict(self.obs, state, self.starts, self.deterministic, **self._masks())[0]

    def step(self, actions: np.ndarray) -> tuple[np.ndarray, dict[int, float]]:
        """The rewards, and by environment the return of each episode that has ended, as ``evaluate_policy`` counts it."""
        if self.state is not None:
            # `predict` keeps the actor's state only, and the value needs the critic's. No action is sampled.
            starts = th.as_tensor(self.starts, device=self.policy.device).float()
            with th.no_grad():
                self.state = self.policy(self.policy.obs_to_tensor(self.obs)[0], self.state, starts, True)[3]
        self.obs, rewards, self.starts, infos = self.env.step(actions)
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

    def opening(self, steps: int, seed: int) -> Iterator[list[bytes]]:
        """Play from a seed. Each step gives its rewards and observations, as bytes so that NaN equals NaN."""
        self.reset(seed)
        for _ in range(steps):
            rewards = self.step(self.act())[0]
            yield [each.tobytes() for each in (rewards, *(self.obs.values() if isinstance(self.obs, dict) else [self.obs]))]

    def repeats(self, seed: int) -> bool:
        """Whether one seed opens the same episode twice. An environment may take a seed and ignore it."""
        return list(self.opening(_REPLAY, seed)) == list(self.opening(_REPLAY, seed)) and self.is_seeded

    def return_so_far(self, index: int) -> float:
        """Of an unfinished episode. Where rewards are clipped or scaled, something further in holds the raw ones."""
        if isinstance(self.env.unwrapped, NativeAtariVecEnv):
            return float(self.env.unwrapped.scores[index])
        has_raw = self._has_monitors and has(self.env, "rewards")
        return float(sum(self.env.get_attr("rewards", index)[0]) if has_raw else self.returns[index])

    def _masks(self) -> dict[str, np.ndarray]:
        return {"action_masks": get_action_masks(self.env)} if self._is_masked else {}


@contextlib.contextmanager
def playing(model: Any, env: Any, deterministic: bool, use_masking: bool = True) -> Iterator[Player]:
    """Afterwards, the model's modes, the normalisation statistics and the global random generators are as they were."""
    env = fitted(model, env)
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
    with (
        evaluating(player.policy),
        own_randomness(player.policy.device),
        frozen_statistics(env, lambda steps: deque(player.opening(steps, 0), 0)),
    ):
        yield player


@contextlib.contextmanager
def own_randomness(device: th.device) -> Iterator[None]:
    numpy_state, python_state = np.random.get_state(), random.getstate()
    try:
        with th.random.fork_rng([device] if device.type == "cuda" else []):
            yield
    finally:
        np.random.set_state(numpy_state)
        random.setstate(python_state)


def watch(players: Sequence[Player], seed: int, render: bool = True) -> Iterator[Step]:
    """The first plays without end. The others get its actions, since their wrappers may differ."""
    for player in reversed(players):
        player.reset(seed)
    if len(players) > 1 and not all(player.is_seeded for player in players):
        raise InputError("Agents side by side must see the same game, and this environment takes no seed. Record each alone.")
    for index in itertools.count():
        screens: list[Any] = [screen_of(player.env) if render else None for player in players]
        for player, screen in zip(players[1:], screens[1:], strict=True):
            if player.env.action_space != players[0].env.action_space or not np.array_equal(screen, screens[0]):
                raise InputError(
                    "These agents do not see the same game. "
                    "Agents side by side need one kind of environment, with the same actions and frame skip."
                )
        sights, actions = [player.sight() for player in players], players[0].act()
        for player in players[1:]:
            # An environment that draws from a global generator must get the first one's numbers.
            with own_randomness(player.policy.device):
                player.step(actions)
        rewards, ended = players[0].step(actions)
        so_far = ended[0] if 0 in ended else players[0].return_so_far(0)
        yield Step(index, screens[0], sights, actions[0], float(rewards[0]), so_far, 0 in ended)
