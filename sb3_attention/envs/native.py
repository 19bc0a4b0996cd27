"""Atari games stepped in ALE's own threads."""

import functools
import math
import os
import time
from typing import Any

import ale_py
import cv2
import gymnasium as gym
import numpy as np
import torch as th
from ale_py.vector_env import AtariVectorEnv
from stable_baselines3.common.monitor import Monitor, ResultsWriter
from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvIndices, VecEnvStepReturn

from sb3_attention.errors import InputError

_ALE_SETTINGS = ("game", "repeat_action_probability", "full_action_space", "max_num_frames_per_episode")


def frames_per_step(env_id: str) -> Any:
    """How many frames an Atari id plays for each action, under any wrapper. A pair stands for a random choice."""
    return gym.spec(env_id).kwargs.get("frameskip", 4)


def ale_settings(env_id: str, env_kwargs: dict[str, Any] | None = None) -> dict[str, Any]:
    """What ``AtariVectorEnv`` must be told to play ``env_id``: it reads nothing from an id."""
    spec = gym.registry.get(env_id)
    if spec is None or "AtariEnv" not in str(spec.entry_point) or not env_id.endswith(("NoFrameskip-v4", "-v5")):
        raise InputError(f"The native environment plays ids like PongNoFrameskip-v4 and ALE/Pong-v5, not {env_id}.")
    for key, value in (env_kwargs or {}).items():
        if key not in _ALE_SETTINGS and (key, value) != ("frameskip", 1):
            raise InputError(f"The native environment cannot set {key}={value!r}. It takes {', '.join(_ALE_SETTINGS[1:])}.")
    return {key: value for key, value in {**spec.kwargs, **(env_kwargs or {})}.items() if key in _ALE_SETTINGS}


@functools.cache
def _screen_shape(game: str) -> tuple[int, int]:
    return ale_py.AtariEnv(game).ale.getScreenDims()


class NativeAtariVecEnv(VecEnv):
    """
    A faster stand-in for ``make_atari_env``, ``VecFrameStack`` and ``VecTransposeImage`` together.

    The learner sees clipped rewards, and an episode for each life. ``info["episode"]`` and the monitor
    files hold whole games, with raw scores and lengths in frames. It cannot render.

    :param env_id: A ``NoFrameskip-v4`` or ``ALE/...-v5`` id. Either steps ``frame_skip`` frames at a time.
    :param seed: Any non-negative integer.
    :param monitor_dir: Where to write a monitor file for each environment.
    :param env_kwargs: ``repeat_action_probability``, ``full_action_space`` or ``max_num_frames_per_episode``.
    :param num_threads: The default is torch's number of threads.
    :param env_frame_skip: Frames that pass under the wrapper for each of its own, as an id's ``frameskip`` makes them.
        Monitor files then count those steps, as SB3's would.

    The other arguments are ``AtariWrapper``'s.
    """

    def __init__(
        self,
        env_id: str,
        n_envs: int = 1,
        seed: int | None = None,
        monitor_dir: str | os.PathLike | None = None,
        frame_stack: int = 4,
        env_kwargs: dict[str, Any] | None = None,
        num_threads: int | None = None,
        *,
        noop_max: int = 30,
        frame_skip: int = 4,
        screen_size: int = 84,
        terminal_on_life_loss: bool = True,
        clip_reward: bool = True,
        action_repeat_probability: float = 0.0,
        env_frame_skip: int = 1,
    ) -> None:
        settings = ale_settings(env_id, env_kwargs)
        if min(n_envs, frame_stack, frame_skip, env_frame_skip, screen_size) < 1:
            raise InputError("n_envs, frame_stack, frame_skip, env_frame_skip and screen_size must each be at least 1.")
        settings["repeat_action_probability"] += (1 - settings["repeat_action_probability"]) * action_repeat_probability
        height, width = _screen_shape(settings["game"])
        # ALE's own handling of lives restarts the whole game, so lives and the frame stack are handled here.
        self.games = AtariVectorEnv(
            num_envs=n_envs,
            num_threads=min(n_envs, num_threads or th.get_num_threads()),
            autoreset_mode=gym.vector.AutoresetMode.SAME_STEP,
            # ALE's grey frames are not SB3's: it turns them grey before it takes the maximum of two.
            grayscale=False,
            img_height=height,
            img_width=width,
            stack_num=1,
            frameskip=frame_skip * env_frame_skip,
            maxpool=frame_skip > 1,
            noop_max=noop_max * env_frame_skip,
            reward_clipping=False,
            use_fire_reset=False,
            **settings,
        )
        self.spec, self.render_mode = gym.spec(env_id), None
        self.frame_skip, self.terminal_on_life_loss, self.clip_reward = frame_skip, terminal_on_life_loss, clip_reward
        self.env_frame_skip, self.screen_size = env_frame_skip, screen_size
        actions = self.games.ale.get_action_set()
        # As in SB3's FireResetEnv: FIRE, then action 2, since BeamRider and others wait for the joystick too.
        self._openings = [actions.index(ale_py.Action.FIRE), 2] if ale_py.Action.FIRE in actions else []
        observation_space = gym.spaces.Box(0, 255, (frame_stack, screen_size, screen_size), np.uint8)
        super().__init__(n_envs, observation_space, gym.spaces.Discrete(len(actions)))
        self.env_id, self._t_start = env_id, time.time()
        self._writers = [
            ResultsWriter(os.path.join(monitor_dir, f"{index}.{Monitor.EXT}"), {"t_start": self._t_start, "env_id": env_id})
            for index in range(n_envs)
            if monitor_dir is not None
        ]
        self.seed(seed)

    def reset(self) -> np.ndarray:
        # ALE takes seeds below 2^31, and -1 for none.
        seeds = [-1 if seed is None else int(np.random.SeedSequence(seed).generate_state(1)[0]) >> 1 for seed in self._seeds]
        screens, self._state = self.games.reset(seed=np.array(seeds))
        self._reset_seeds()
        self._reset_options()
        self.scores = np.zeros(self.num_envs)
        self._age = np.zeros(self.num_envs, dtype=int)
        self._stack = np.zeros((self.num_envs, *self.observation_space.shape), np.uint8)  # type: ignore[misc]
        self._stack[:, -1] = [self._warp(screen) for screen in screens]
        return self._stack

    def step_async(self, actions: np.ndarray) -> None:
        actions = np.array(actions, dtype=np.int64).reshape(self.num_envs)
        if actions.min() < 0 or actions.max() >= self.games.single_action_space.n:  # type: ignore[attr-defined]
            # ALE would wait for ever.
            raise ValueError(f"The actions {actions.tolist()} are not all in {self.action_space}.")
        # SB3 takes extra steps for these. ALE steps all games together, so they replace the agent's first actions.
        for age, opening in enumerate(self._openings):
            actions[self._age == age] = opening
        self.games.send(actions)

    def step_wait(self) -> VecEnvStepReturn:
        screens, rewards, game_over, truncated, state = self.games.recv()
        self.scores += rewards
        ended = game_over | truncated
        life_lost = (state["lives"] > 0) & (state["lives"] < self._state["lives"]) & ~ended & self.terminal_on_life_loss
        dones = ended | life_lost
        stack = np.concatenate([self._stack[:, 1:], [[self._warp(screen)] for screen in screens]], axis=1)
        infos: list[dict[str, Any]] = [
            {"lives": int(lives), "TimeLimit.truncated": bool(cut)}
            for lives, cut in zip(state["lives"], truncated & ~game_over, strict=True)
        ]
        for index in np.flatnonzero(dones):
            terminal = infos[index]["terminal_observation"] = stack[index].copy()
            stack[index, :-1] = 0
            if ended[index]:
                # ALE has already started the next game.
                terminal[-1] = self._warp(state["final_obs"][index])
                infos[index]["lives"] = 0 if game_over[index] else int(self._state["lives"][index])
                infos[index]["episode"] = self._log_game(index, state)
        self._stack, self._state, self._age = stack, state, np.where(dones, 0, self._age + 1)
        return stack, (np.sign(rewards) if self.clip_reward else rewards).astype(np.float32), dones, infos

    def _warp(self, screen: np.ndarray) -> np.ndarray:
        """[1, height, width, 3] -> the frame that SB3's ``WarpFrame`` makes of it."""
        grey = cv2.cvtColor(screen[0], cv2.COLOR_RGB2GRAY)
        return cv2.resize(grey, (self.screen_size, self.screen_size), interpolation=cv2.INTER_AREA)

    def _log_game(self, index: Any, state: dict[str, np.ndarray]) -> dict[str, float]:
        # A game can end within a step. The counter of all frames says where.
        last_step = state["frame_number"][index] - state["episode_frame_number"][index] - self._state["frame_number"][index]
        frames = self._state["episode_frame_number"][index] + np.clip(last_step, 1, self.frame_skip * self.env_frame_skip)
        length = math.ceil(frames / self.env_frame_skip)
        episode = {"r": float(self.scores[index]), "l": length, "t": round(time.time() - self._t_start, 6)}
        self.scores[index] = 0
        if self._writers:
            self._writers[index].write_row(episode)
        return episode

    def close(self) -> None:
        for writer in self._writers:
            writer.close()
        self.games.close()

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return [getattr(self, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        raise NotImplementedError("The native environment has no Python object for each game. Use make_atari_env.")

    def env_method(self, method_name: str, *method_args: Any, indices: VecEnvIndices = None, **method_kwargs: Any) -> list:
        raise NotImplementedError("The native environment has no Python object for each game. Use make_atari_env.")

    def env_is_wrapped(self, wrapper_class: type[gym.Wrapper], indices: VecEnvIndices = None) -> list[bool]:
        # `evaluate_policy` then reads whole games from info["episode"].
        return [wrapper_class is Monitor for _ in self._get_indices(indices)]
