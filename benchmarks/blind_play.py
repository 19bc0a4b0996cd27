"""Atari scores without looking: at random, and with each agent's average mix of actions: blind_play.py RUN..."""

import contextlib
import itertools
import sys
from types import SimpleNamespace

import numpy as np
import torch as th
from stable_baselines3.common.evaluation import evaluate_policy

from sb3_attention import NativeAtariVecEnv
from sb3_attention.explain.play import play
from sb3_attention.report.tables import mean_of_seeds
from sb3_attention.zoo.agent import Agent

GAMES, ENVS, SAMPLES = 96, 8, 2000


def mix_of(agent: Agent) -> np.ndarray:
    """Each action's mean probability in the agent's own play."""
    with contextlib.closing(play([agent], seed=0, render=False)) as steps:
        seen = [step.sights[0].obs for step in itertools.islice(steps, 0, SAMPLES, 10)]
    policy = agent.model.policy
    with th.no_grad():
        mix = policy.get_distribution(policy.obs_to_tensor(np.concatenate(seen))[0]).distribution.probs.double().mean(dim=0)
    return (mix / mix.sum()).numpy()


def score(env_id: str, mix: np.ndarray | None) -> str:
    env, random = NativeAtariVecEnv(env_id, ENVS, seed=1), np.random.default_rng(0)
    player = SimpleNamespace(predict=lambda obs, **_: (random.choice(env.action_space.n, size=len(obs), p=mix), None))
    return mean_of_seeds(np.array(evaluate_policy(player, env, GAMES, return_episode_rewards=True)[0]))


if __name__ == "__main__":
    agents = [Agent.load(path) for path in sys.argv[1:]]
    print(f"random play: {score(agents[0].env_id, None)}", flush=True)
    for agent in agents:
        print(f"{agent.path}: {score(agent.env_id, mix_of(agent))}", flush=True)
