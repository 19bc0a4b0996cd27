"""One Atari agent's scores on SB3's wrappers and on the native environment, and random play's: native_scores.py RUN"""

import sys
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch as th
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecEnv

from sb3_attention import NativeAtariVecEnv, load_agent
from sb3_attention.explain.environment import id_of
from sb3_attention.report.tables import mean_of_seeds

GAMES, ENVS = 96, 8


def blind(model: Any, mix: np.ndarray | None = None) -> Any:
    """A player that draws the agent's actions with these probabilities, or evenly, whatever it sees."""
    random = np.random.default_rng(0)
    return SimpleNamespace(predict=lambda obs, **_: (random.choice(model.action_space.n, len(obs), p=mix), None))


def score(player: Any, env: VecEnv) -> str:
    return mean_of_seeds(np.array(evaluate_policy(player, env, GAMES, deterministic=False, return_episode_rewards=True)[0]))


if __name__ == "__main__":
    model, stock = load_agent(sys.argv[1], n_envs=ENVS, seed=1)
    th.manual_seed(0)
    for name, player, env in [
        ("stock wrappers", model, stock),
        ("native", model, NativeAtariVecEnv(id_of(stock), ENVS, seed=1)),
        ("random play", blind(model), load_agent(sys.argv[1], n_envs=ENVS, seed=1)[1]),
    ]:
        print(f"{name}: {score(player, env)}", flush=True)
