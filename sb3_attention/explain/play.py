"""Playing, while keeping what an explanation of each step needs."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch as th
from sb3_contrib.common.recurrent.type_aliases import RNNStates
from stable_baselines3.common.vec_env import VecEnv

from sb3_attention.errors import InputError
from sb3_attention.explain.probe import Probe
from sb3_attention.policies.heads import is_recurrent
from sb3_attention.zoo.agent import Agent


@dataclass
class Sight:
    """What one agent was given at one step: the arguments of its ``predict``."""

    model: Any
    obs: Any
    context: dict[str, Any]

    def probe(self, target: str = "action", key: str | None = None) -> Probe:
        return Probe(self.model, self.obs, target, key=key, **self.context)


@dataclass
class Step:
    """The screen and each agent's sight of it, then the action that the first agent took and what came of it."""

    index: int
    screen: np.ndarray | None
    sights: list[Sight]
    action: np.ndarray
    reward: float
    game_over: bool


class _Seat:
    """An agent in an environment of its own, since runs can differ in normalisation and frame stack."""

    def __init__(self, agent: Agent, env: VecEnv) -> None:
        self.agent, self.env = agent, env
        self.obs: Any = env.reset()
        self.starts = np.ones(1, dtype=bool)
        self.state: Any = None
        policy: Any = agent.model.policy
        if is_recurrent(policy):
            zeros = (th.zeros(policy.lstm_hidden_state_shape),) * 2
            self.state = RNNStates(zeros, zeros)

    def sight(self) -> Sight:
        context = {"state": self.state, "episode_start": self.starts, **self.agent.masks(self.env)}
        return Sight(self.agent.model, self.obs, context)

    def act(self) -> np.ndarray:
        state = self.state and tuple(part.numpy() for part in self.state.pi)
        return self.agent.model.predict(self.obs, state, self.starts, self.agent.deterministic, **self.agent.masks(self.env))[
            0
        ]

    def step(self, action: np.ndarray) -> tuple[float, bool]:
        if self.state is not None:
            # `predict` keeps the actor's state only, and the value needs the critic's. No action is sampled.
            policy = self.agent.model.policy
            with th.no_grad():
                self.state = policy(policy.obs_to_tensor(self.obs)[0], self.state, th.as_tensor(self.starts).float(), True)[3]
        self.obs, rewards, self.starts, infos = self.env.step(action)
        return float(rewards[0]), "episode" in infos[0]


def play(agents: Sequence[Agent], seed: int, render: bool = True) -> Iterator[Step]:
    """The first agent plays without end, and the others watch the same frames. Close the iterator when done."""
    with contextlib.ExitStack() as stack:
        seats = [
            _Seat(agent, stack.enter_context(contextlib.closing(agent.make_env(seed, render=render)))) for agent in agents
        ]
        th.manual_seed(seed)
        for index in itertools.count():
            screens = [seat.env.get_images()[0] if render and _renders(seat.env) else None for seat in seats]
            for seat, screen in zip(seats[1:], screens[1:], strict=True):
                if seat.env.action_space != seats[0].env.action_space or not np.array_equal(screen, screens[0]):  # type: ignore[arg-type]
                    raise InputError(
                        f"{seat.agent.path} and {agents[0].path} do not see the same game. "
                        "Runs side by side need one environment, with the same actions and frame skip."
                    )
            sights, action = [seat.sight() for seat in seats], seats[0].act()
            outcomes = [seat.step(action) for seat in seats]
            yield Step(index, screens[0], sights, action[0], *outcomes[0])


def _renders(env: VecEnv) -> bool:
    return env.render_mode == "rgb_array"
