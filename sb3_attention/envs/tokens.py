"""
Small tasks in which one known row of the observation decides the best action.

Each gives that row's index as ``deciding_row``, against which ``check`` tests the maps. Perfect play returns 1.
"""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from PIL import Image, ImageDraw

from sb3_attention.errors import InputError

KINDS = 4
# For each kind, from the colour-blind palette of Okabe and Ito.
_COLOURS = ("#E69F00", "#56B4E9", "#009E73", "#CC79A7")
_SIDE, _FONT = 480, 20


def _middles(count: int) -> np.ndarray:
    """Of so many equal strips of the frame."""
    return (np.arange(count) + 0.5) * _SIDE / count


class _RowTask(gym.Env[np.ndarray, np.int64]):
    column_names: tuple[str, ...]
    deciding_row = 0
    metadata = {"render_modes": ["rgb_array"], "render_fps": 2}  # noqa: RUF012

    def __init__(self, rows: int, low: float, actions: int, steps: int, render_mode: str | None) -> None:
        if not 2 <= rows <= 10_000:
            raise InputError(f"rows must be from 2 to 10,000, not {rows}.")
        self.table = np.zeros((rows, len(self.column_names)), np.float32)
        self.observation_space = spaces.Box(low, 1, self.table.shape, np.float32)
        self.action_space = spaces.Discrete(actions)
        self.steps, self.render_mode = steps, render_mode

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self.steps_left = self.steps
        self._start()
        return self.table.copy(), {}

    def step(self, action: np.int64) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        reward = self._play(int(action))
        self.steps_left -= 1
        return self.table.copy(), reward, self.steps_left == 0, False, {}

    def get_action_meanings(self) -> list[str]:
        return [f"kind {kind}" for kind in range(KINDS)]

    def render(self) -> Any:
        picture = Image.new("RGB", (_SIDE, _SIDE), "white")
        self._draw(ImageDraw.Draw(picture))
        return np.array(picture)

    def row_pixels(self) -> np.ndarray:
        """Each row's (x, y) on the rendered frame, or NaN if it is empty."""
        return np.where(self.table.any(axis=1, keepdims=True), self._places(), np.nan)

    def _places(self) -> np.ndarray:
        raise NotImplementedError

    def _draw(self, draw: ImageDraw.ImageDraw) -> None:
        raise NotImplementedError

    def _start(self) -> None:
        raise NotImplementedError

    def _play(self, action: int) -> float:
        raise NotImplementedError


class NearestKind(_RowTask):
    """
    A set: name the kind of the thing nearest to the origin. Each of an episode's ten steps draws a new set.

    :param rows: A set has from two to this many things, shuffled among rows of zeros.
    """

    column_names = ("x", "y", *(f"kind {kind}" for kind in range(KINDS)))

    def __init__(self, rows: int = 12, render_mode: str | None = None) -> None:
        super().__init__(rows, -1, KINDS, 10, render_mode)

    def _start(self) -> None:
        random = self.np_random
        rows = random.permutation(len(self.table))[: random.integers(2, len(self.table) + 1)]
        self.table[:] = 0
        self.table[rows, :2] = random.uniform(-1, 1, (len(rows), 2))
        self.table[rows, 2 + random.integers(KINDS, size=len(rows))] = 1
        self.deciding_row = int(rows[np.square(self.table[rows, :2]).sum(axis=1).argmin()])

    def _play(self, action: int) -> float:
        reward = float(self.table[self.deciding_row, 2 + action]) / self.steps
        self._start()
        return reward

    def _places(self) -> np.ndarray:
        return _SIDE / 2 + 0.44 * _SIDE * self.table[:, :2] * [1, -1]

    def _draw(self, draw: ImageDraw.ImageDraw) -> None:
        """Each thing is a dot with its kind's colour and number, and two lines cross at the origin."""
        draw.line((0, _SIDE / 2, _SIDE, _SIDE / 2), "#999999", 2)
        draw.line((_SIDE / 2, 0, _SIDE / 2, _SIDE), "#999999", 2)
        present = self.table.any(axis=1)
        for (x, y), kind in zip(self._places()[present], self.table[present, 2:].argmax(axis=1), strict=True):
            draw.ellipse((x - 15, y - 15, x + 15, y + 15), _COLOURS[kind])
            draw.text((x, y), str(kind), "black", anchor="mm", font_size=_FONT)


class JobOrder(_RowTask):
    """
    A pointer task: run jobs one at a time, so that the sum of each job's weight times its finishing time is least.

    Action i runs job i, whose row then becomes zeros. The best job has the most weight for its duration (Smith 1956).
    The worst order returns 0, and a random one 0.5. Choosing a finished job runs the worst that is left.
    """

    column_names = ("weight", "duration")

    def __init__(self, rows: int = 10, render_mode: str | None = None) -> None:
        super().__init__(rows, 0, rows, rows, render_mode)

    def get_action_meanings(self) -> list[str]:
        return [f"run {row}" for row in range(len(self.table))]

    def action_masks(self) -> np.ndarray:
        return self.table[:, 1] > 0

    def _start(self) -> None:
        self.table[:] = self.np_random.uniform(0.1, 1, self.table.shape)
        self.worst_excess = sum(map(self._excess, range(self.steps)))
        self.deciding_row = int(np.nanargmax(self._urgency()))

    def _play(self, action: int) -> float:
        job = action if self.action_masks()[action] else int(np.nanargmin(self._urgency()))
        reward = 1 / self.steps - self._excess(job) / self.worst_excess
        self.table[job] = 0
        self.deciding_row = int(np.nan_to_num(self._urgency()).argmax())
        return reward

    def _places(self) -> np.ndarray:
        """The middle of each job's bar."""
        return np.column_stack([50 + (_SIDE - 60) * self.table[:, 1] / 2, _middles(len(self.table))])

    def _draw(self, draw: ImageDraw.ImageDraw) -> None:
        """Each job is as long as its duration, and as thick as its weight."""
        pitch, places = _SIDE / len(self.table), self._places()
        for row in np.flatnonzero(self.action_masks()):
            (x, y), half = places[row], 0.45 * pitch * self.table[row, 0]
            draw.rectangle((50, y - half, 2 * x - 50, y + half), _COLOURS[1])
            draw.text((25, y), str(row), "black", anchor="mm", font_size=max(min(_FONT, pitch), 1))

    def _urgency(self) -> np.ndarray:
        return self.table[:, 0] / np.where(self.action_masks(), self.table[:, 1], np.nan)

    def _excess(self, job: int) -> float:
        """What running it now costs beyond the best order: a term for each more urgent job that it delays."""
        weights, durations = self.table.T.astype(float)
        return float((weights * durations[job] - weights[job] * durations).clip(0).sum())


class LastCue(_RowTask):
    """
    A history: each step shows a kind, and some steps are cues. Name the kind of the latest cue, for twenty steps.

    :param rows: How many steps the observation holds, oldest first. One of them is always a cue.
    """

    column_names = ("cue", *(f"kind {kind}" for kind in range(KINDS)))

    def __init__(self, rows: int = 16, render_mode: str | None = None) -> None:
        super().__init__(rows, 0, KINDS, 20, render_mode)

    def _start(self) -> None:
        self.table[:] = 0
        for _ in range(2 * len(self.table)):
            self._show()

    def _play(self, action: int) -> float:
        reward = float(self.table[self.deciding_row, 1 + action]) / self.steps
        self._show()
        return reward

    def _places(self) -> np.ndarray:
        """The cues stand higher."""
        return np.column_stack([_middles(len(self.table)), _SIDE * (0.6 - 0.2 * self.table[:, 0])])

    def _draw(self, draw: ImageDraw.ImageDraw) -> None:
        """Oldest first, each with its kind's colour and number."""
        half = min(0.45 * _SIDE / len(self.table), 15)
        for (x, y), kind in zip(self._places(), self.table[:, 1:].argmax(axis=1), strict=True):
            draw.rectangle((x - half, y - half, x + half, y + half), _COLOURS[kind])
            draw.text((x, y), str(kind), "black", anchor="mm", font_size=max(min(_FONT, 2 * half), 1))

    def _show(self) -> None:
        self.table[:-1], self.table[-1] = self.table[1:], 0
        self.table[-1, 0] = self.np_random.random() < 0.2 or not self.table[:, 0].any()
        self.table[-1, 1 + self.np_random.integers(KINDS)] = 1
        self.deciding_row = int(np.flatnonzero(self.table[:, 0])[-1])
