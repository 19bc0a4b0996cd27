"""Atari scores without looking: at random, and with each agent's average mix of actions: blind_play.py RUN..."""

import contextlib
import itertools
import sys

import numpy as np
import torch as th
from native_scores import ENVS, blind, score

from sb3_attention import NativeAtariVecEnv
from sb3_attention.explain.play import play
from sb3_attention.zoo.agent import Agent

STEPS = 2000


def mix_of(agent: Agent) -> np.ndarray:
    """Each action's mean probability in the agent's own play."""
    with contextlib.closing(play([agent], seed=0, render=False)) as steps:
        seen = [step.sights[0].obs for step in itertools.islice(steps, 0, STEPS, 10)]
    policy = agent.model.policy
    with th.no_grad():
        mix = policy.get_distribution(policy.obs_to_tensor(np.concatenate(seen))[0]).distribution.probs.double().mean(dim=0)
    return (mix / mix.sum()).numpy()


if __name__ == "__main__":
    agents = [Agent.load(path) for path in sys.argv[1:]]
    for name, agent, mix in [("random play", agents[0], None), *((agent.path, agent, mix_of(agent)) for agent in agents)]:
        print(f"{name}: {score(blind(agent, mix), NativeAtariVecEnv(agent.env_id, ENVS, seed=1))}", flush=True)
