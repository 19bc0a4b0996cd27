"""The arrays that describe one step of an episode."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

import numpy as np

from sb3_attention.errors import InputError

# Beyond these a picture cannot be read.
MAX_ACTIONS, MAX_INPUTS = 64, 512


@dataclass(frozen=True)
class About:
    """
    What holds for one agent throughout an episode.

    :param action: The action to explain. ``None`` is the likeliest.
    :param rows: If the method gives whole rows of the observation one weight, their names.
    :param unit: Whether ``preferences`` are probabilities, Q-values or the means of continuous actions.
    :param gates: If the method draws a gate's weights: whether each action has its own.
    :param fits_screen: Whether the observation shows the same view as the screen, so that a map may be drawn on that.
    """

    label: str
    method: str
    target: str
    action: int | None
    actions: list[str]
    inputs: list[str]
    rows: list[str]
    unit: Literal["p", "Q", "mean"]
    is_image: bool
    is_discrete: bool
    gates: Literal["each", "shared"] | None
    per_frame: bool
    difference: bool
    fits_screen: bool
    colour: bool

    def check_legible(self) -> None:
        """For the pictures that show every action and input."""
        if len(self.actions) > MAX_ACTIONS or len(self.rows or self.inputs) > MAX_INPUTS:
            raise InputError(f"A picture holds at most {MAX_ACTIONS} actions and {MAX_INPUTS} inputs. Write an .npz file.")


class Explained(Protocol):
    """One agent at one step."""

    @property
    def observation(self) -> np.ndarray: ...

    @property
    def frames(self) -> np.ndarray | None:
        """An image's stacked frames in grey, oldest first."""

    @property
    def preferences(self) -> np.ndarray: ...

    @property
    def value(self) -> float: ...

    @property
    def saliency(self) -> np.ndarray: ...

    @property
    def attention(self) -> dict[str, np.ndarray]: ...

    @property
    def blocks(self) -> dict[str, np.ndarray]:
        """[h, w, h, w] for each self-attention over a map: what each position attends to."""

    @property
    def methods(self) -> dict[str, list[str]]:
        """By target, the methods that :meth:`maps` takes."""

    @property
    def quick_methods(self) -> dict[str, list[str]]:
        """Those that are chosen, or cost little."""

    def maps(self, target: str, method: str) -> np.ndarray:
        """A map for each action, or one for the value, at the method's own size and unscaled."""


@dataclass
class Seen:
    """An :class:`Explained` that no longer needs the model."""

    observation: np.ndarray
    frames: np.ndarray | None
    preferences: np.ndarray
    value: float
    saliency: np.ndarray
    attention: dict[str, np.ndarray]
    blocks: dict[str, np.ndarray]
    methods: dict[str, list[str]]
    stored: dict[tuple[str, str], np.ndarray]

    @classmethod
    def kept(cls, live: Explained) -> "Seen":
        methods = live.quick_methods
        stored = {(target, method): live.maps(target, method) for target in methods for method in methods[target]}
        shown = (live.observation, live.frames, live.preferences, live.value, live.saliency)
        return cls(*shown, live.attention, live.blocks, methods, stored)

    @property
    def quick_methods(self) -> dict[str, list[str]]:
        return self.methods

    def maps(self, target: str, method: str) -> np.ndarray:
        return self.stored[target, method]


@dataclass
class Moment:
    """The screen and what each agent made of it, then the action that the first took and what came of it."""

    index: int
    screen: np.ndarray | None
    action: np.ndarray
    reward: float
    game_over: bool
    agents: Sequence[Explained]


def arrays_of(moment: Moment, agents: Sequence[About]) -> dict[str, np.ndarray]:
    """One step of each array in the NPZ file."""
    found = {"screen": moment.screen, "action": moment.action, "reward": moment.reward, "game_over": moment.game_over}
    for index, (about, seen) in enumerate(zip(agents, moment.agents, strict=True)):
        own = seen.attention | {"observation": seen.observation, "saliency": seen.saliency, "value": np.array(seen.value)}
        own[{"p": "probabilities", "Q": "q_values", "mean": "means"}[about.unit]] = seen.preferences
        found |= {f"{name}_{index}" if len(agents) > 1 else name: values for name, values in own.items()}
    return {name: np.asarray(values) for name, values in found.items() if values is not None}
