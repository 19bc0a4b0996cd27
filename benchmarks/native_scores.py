"""One Atari agent's scores on SB3's wrappers and on the native environment, and random play's: native_scores.py RUN"""

import sys
from types import SimpleNamespace

import numpy as np
import torch as th
from stable_baselines3.common.evaluation import evaluate_policy

from sb3_attention import NativeAtariVecEnv
from sb3_attention.report.tables import mean_of_seeds
from sb3_attention.zoo.agent import Agent

GAMES, ENVS = 96, 8

if __name__ == "__main__":
    agent, random = Agent.load(sys.argv[1]), np.random.default_rng(0)
    th.manual_seed(0)
    chance = SimpleNamespace(predict=lambda obs, **_: (random.integers(agent.model.action_space.n, size=len(obs)), None))
    for name, player, env in [
        ("stock wrappers", agent.model, agent.make_env(1, ENVS)),
        ("native", agent.model, NativeAtariVecEnv(agent.env_id, ENVS, seed=1)),
        ("random play", chance, agent.make_env(1, ENVS)),
    ]:
        scores, _ = evaluate_policy(player, env, GAMES, deterministic=False, return_episode_rewards=True)
        print(f"{name}: {mean_of_seeds(np.array(scores))}", flush=True)
