"""A small task of recall by content, in which one known earlier step decides the best action."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from PIL import Image, ImageDraw

KEYS, VALUES, STEPS = "ABCDEF", 4, 40


class KeyRecall(gym.Env[np.ndarray, np.int64]):
    """
    Each step files a value under a key, and asks for a key that has been filed. Name the latest value under that key.

    How long ago that was depends on what was shown, so no fixed lag holds it. ``deciding_age`` gives it in steps, and
    ``check`` tests the attention against that. Perfect play returns 1, and play without memory about 0.42.
    """

    input_names = (*(f"file {key}" for key in KEYS), *(f"value {n}" for n in range(VALUES)), *(f"ask {key}" for key in KEYS))
    deciding_age = 0
    metadata = {"render_modes": ["rgb_array"], "render_fps": 2}  # noqa: RUF012

    def __init__(self, render_mode: str | None = None) -> None:
        self.render_mode = render_mode
        self.observation_space = spaces.Box(0, 1, (len(self.input_names),), np.float32)
        self.action_space = spaces.Discrete(VALUES)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        # By key, the latest value and the step that filed it.
        self.filed: dict[int, tuple[int, int]] = {}
        self.steps = 0
        return self._show(), {}

    def step(self, action: np.int64) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        reward = float(action == self.answer) / STEPS
        self.steps += 1
        return self._show(), reward, self.steps == STEPS, False, {}

    def get_action_meanings(self) -> list[str]:
        return [f"value {value}" for value in range(VALUES)]

    def render(self) -> Any:
        picture = Image.new("RGB", (256, 128), "white")
        ImageDraw.Draw(picture).text((128, 64), self.words, "black", anchor="mm", align="center", font_size=28)
        return np.array(picture)

    def _show(self) -> np.ndarray:
        key, value = map(int, self.np_random.integers([len(KEYS), VALUES]))
        self.filed[key] = value, self.steps
        asked = list(self.filed)[self.np_random.integers(len(self.filed))]
        self.answer, filed_at = self.filed[asked]
        self.deciding_age = self.steps - filed_at
        self.words = f"{KEYS[key]} is now {value}.\nWhat is {KEYS[asked]}?"
        obs = np.zeros(len(self.input_names), np.float32)
        obs[[key, len(KEYS) + value, len(KEYS) + VALUES + asked]] = 1
        return obs
