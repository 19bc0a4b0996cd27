"""One Atari agent's scores on SB3's wrappers and on the native environment, and random play's: native_scores.py RUN"""

import sys
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch as th
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecEnv

from sb3_attention import NativeAtariVecEnv
from sb3_attention.report.tables import mean_of_seeds
from sb3_attention.zoo.agent import Agent

GAMES, ENVS = 96, 8


def blind(agent: Agent, mix: np.ndarray | None = None) -> Any:
    """A player that draws the agent's actions with these probabilities, or evenly, whatever it sees."""
    random = np.random.default_rng(0)
    return SimpleNamespace(predict=lambda obs, **_: (random.choice(agent.model.action_space.n, len(obs), p=mix), None))


def score(player: Any, env: VecEnv) -> str:
    return mean_of_seeds(np.array(evaluate_policy(player, env, GAMES, deterministic=False, return_episode_rewards=True)[0]))


if __name__ == "__main__":
    agent = Agent.load(sys.argv[1])
    th.manual_seed(0)
    for name, player, env in [
        ("stock wrappers", agent.model, agent.make_env(1, ENVS)),
        ("native", agent.model, NativeAtariVecEnv(agent.env_id, ENVS, seed=1)),
        ("random play", blind(agent), agent.make_env(1, ENVS)),
    ]:
        print(f"{name}: {score(player, env)}", flush=True)
