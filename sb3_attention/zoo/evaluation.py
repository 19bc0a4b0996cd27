"""Playing a trained agent for its score."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch as th
from stable_baselines3.common.vec_env import VecEnv

from sb3_attention.zoo.agent import Agent


def _steps(agent: Agent, env: VecEnv, seed: int) -> Iterator[list[dict[str, Any]]]:
    """The ``infos`` of each step."""
    th.manual_seed(seed)
    np.random.seed(seed)  # DQN explores with numpy.
    obs: Any = env.reset()
    state, starts = None, np.ones(env.num_envs, dtype=bool)
    while True:
        actions, state = agent.model.predict(obs, state, starts, agent.deterministic, **agent.masks(env))
        obs, _, starts, infos = env.step(actions)
        yield infos


def play_episodes(agent: Agent, count: int, seed: int, max_steps: int) -> list[float]:
    """The raw return of the first episode in each of ``count`` environments, or of its first ``max_steps`` steps."""
    returns: dict[int, float] = {}
    with contextlib.closing(agent.make_env(seed, count)) as env:
        for _, infos in zip(range(max_steps), _steps(agent, env, seed), strict=False):
            returns = {index: float(info["episode"]["r"]) for index, info in enumerate(infos) if "episode" in info} | returns
            if len(returns) == count:
                break
        # The monitor holds the raw rewards of an unfinished episode.
        return [returns.get(index, float(sum(rewards))) for index, rewards in enumerate(env.get_attr("rewards"))]
