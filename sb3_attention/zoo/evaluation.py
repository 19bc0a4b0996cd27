"""Playing a trained agent for its score."""

import contextlib
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch as th
from stable_baselines3.common.vec_env import VecEnv

from sb3_attention.errors import InputError
from sb3_attention.files import write_text
from sb3_attention.runs.folder import EVALUATION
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


def evaluate(agent: Agent, steps: int, seed: int, on_progress: Callable[[int, int], None]) -> dict[str, Any]:
    """The protocol of the zoo's ``benchmark``: one environment, a number of steps, and every episode that finishes."""
    returns = []
    with contextlib.closing(agent.make_env(seed)) as env:
        for step, (info,) in zip(range(1, steps + 1), _steps(agent, env, seed), strict=False):
            if "episode" in info:
                returns.append(float(info["episode"]["r"]))
            if step % 100 == 0:
                on_progress(step, steps)
    if not returns:
        raise InputError(f"{agent.path} finished no episode in {steps:,} steps. Raise --steps.")
    summary = {"mean": float(np.mean(returns)), "std": float(np.std(returns)), "episodes": len(returns), "steps": steps}
    return summary | {"env": agent.env_id, "seed": seed, "deterministic": agent.deterministic, "returns": returns}


def store(agent: Agent, result: dict[str, Any]) -> Path:
    """Beside the model. Only the final model's score on its own environment gets the name that reports read."""
    is_final = agent.path == agent.run.final_model and agent.env_id == agent.run.args.get("env")
    path = agent.path.with_name(EVALUATION if is_final else f"{agent.path.stem}.{agent.env_id.replace('/', '-')}.{EVALUATION}")
    write_text(path, json.dumps(result) + "\n")
    return path
