"""A small task with an ego and a varying list of objects, in which one known object decides the best action."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from PIL import Image, ImageDraw

# From the colour-blind palette of Okabe and Ito.
_COLOURS = {"orange": "#E69F00", "blue": "#0072B2", "green": "#009E73", "pink": "#CC79A7", "yellow": "#F0E442"}
_MOVES = {"left": (-1, 0), "right": (1, 0), "down": (0, -1), "up": (0, 1)}
# The town's cells run this far from its centre, and each has this many pixels a side.
_REACH, _CELL = 2, 64


class Delivery(gym.Env[dict[str, Any], np.int64]):
    """
    A courier in a town of 5x5 cells takes each parcel to the house of its colour. That house then leaves the list.

    ``"ego"`` is the courier's position and its parcel's colour, and ``"houses"`` is a ``Sequence`` of up to five.
    A step towards the right house pays, and a step away costs as much. Perfect play returns 1, and random play about 0.
    ``deciding_row`` is that house's place in the list.
    """

    input_names = ("x", "y", *_COLOURS)
    column_names = input_names
    metadata = {"render_modes": ["rgb_array"], "render_fps": 2}  # noqa: RUF012

    def __init__(self, render_mode: str | None = None) -> None:
        self.render_mode = render_mode
        thing = spaces.Box(-1, 1, (len(self.input_names),), np.float32)
        self.observation_space = spaces.Dict(ego=thing, houses=spaces.Sequence(thing))
        self.action_space = spaces.Discrete(len(_MOVES))

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[dict[str, Any], dict]:
        super().reset(seed=seed)
        random, side = self.np_random, 2 * _REACH + 1
        count = random.integers(2, len(_COLOURS) + 1)
        route = np.column_stack(np.divmod(random.permutation(side**2)[: count + 1], side)) - _REACH
        # The colours in the order of delivery, and each one's house in another order.
        self.parcels = random.permutation(len(_COLOURS))[:count].tolist()
        self.houses = {self.parcels[stop]: route[1 + stop] for stop in random.permutation(count)}
        self.courier, self.shortest = route[0], int(np.abs(np.diff(route, axis=0)).sum())
        self.steps_left = 2 * self.shortest
        return self._observe(), {}

    def step(self, action: np.int64) -> tuple[dict[str, Any], float, bool, bool, dict[str, Any]]:
        before = self._distance()
        self.courier = (self.courier + list(_MOVES.values())[action]).clip(-_REACH, _REACH)
        reward = (before - self._distance()) / self.shortest
        if self._distance() == 0:
            del self.houses[self.parcels.pop(0)]
        self.steps_left -= 1
        return self._observe(), reward, not self.parcels, self.steps_left == 0, {}

    @property
    def deciding_row(self) -> int | None:
        return list(self.houses).index(self.parcels[0]) if self.parcels else None

    def get_action_meanings(self) -> list[str]:
        return list(_MOVES)

    def row_pixels(self) -> np.ndarray:
        """Each house's (x, y) on the rendered frame."""
        return _pixels(np.reshape(list(self.houses.values()), (-1, 2)))

    def render(self) -> Any:
        """The courier is a disc of its parcel's colour."""
        picture = Image.new("RGB", ((2 * _REACH + 1) * _CELL,) * 2, "white")
        draw, colours = ImageDraw.Draw(picture), list(_COLOURS.values())
        for edge in range(_CELL, picture.width, _CELL):
            draw.line((edge, 0, edge, picture.height), "#DDDDDD")
            draw.line((0, edge, picture.width, edge), "#DDDDDD")
        for colour, (x, y) in zip(self.houses, self.row_pixels(), strict=True):
            outline = [(x - 14, y + 14), (x - 14, y - 4), (x, y - 17), (x + 14, y - 4), (x + 14, y + 14)]
            draw.polygon(outline, colours[colour], "black")
        x, y = _pixels(self.courier)
        draw.ellipse((x - 11, y - 11, x + 11, y + 11), colours[self.parcels[0]] if self.parcels else "white", "black", 3)
        return np.array(picture)

    def _distance(self) -> int:
        return int(np.abs(self.houses[self.parcels[0]] - self.courier).sum())

    def _observe(self) -> dict[str, Any]:
        houses = tuple(_numbers(cell, [colour]) for colour, cell in self.houses.items())
        return {"ego": _numbers(self.courier, self.parcels[:1]), "houses": houses}


def _numbers(cell: np.ndarray, colours: list[int]) -> np.ndarray:
    return np.array([*cell / _REACH, *(colour in colours for colour in range(len(_COLOURS)))], np.float32)


def _pixels(cells: np.ndarray) -> np.ndarray:
    return (cells * [1, -1] + _REACH + 0.5) * _CELL
