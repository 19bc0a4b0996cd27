"""Atari scores without looking: at random, and with each agent's average mix of actions: blind_play.py RUN..."""

import sys
from typing import Any

import numpy as np
import torch as th
from native_scores import ENVS, blind, score

from sb3_attention import NativeAtariVecEnv, load_agent
from sb3_attention.explain.environment import id_of
from sb3_attention.explain.play import playing

STEPS = 2000


def mix_of(model: Any, env: Any) -> np.ndarray:
    """Each action's mean probability in the agent's own play."""
    seen = []
    with playing(model, env, deterministic=False) as player:
        player.reset(0)
        for step in range(STEPS):
            if step % 10 == 0:
                seen.append(player.first_input().obs)
            player.step(player.act())
    policy = model.policy
    with th.no_grad():
        mix = policy.get_distribution(policy.obs_to_tensor(np.concatenate(seen))[0]).distribution.probs.double().mean(dim=0)
    return (mix / mix.sum()).numpy()


if __name__ == "__main__":
    agents = {path: load_agent(path) for path in sys.argv[1:]}
    model, env = agents[sys.argv[1]]
    for name, mix in [("random play", None), *((path, mix_of(*agent)) for path, agent in agents.items())]:
        print(f"{name}: {score(blind(model, mix), NativeAtariVecEnv(id_of(env), ENVS, seed=1))}", flush=True)
