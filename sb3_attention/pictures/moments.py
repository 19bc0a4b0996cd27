"""The arrays that describe one step of an episode."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

import numpy as np

from sb3_attention.errors import InputError

# Beyond these a picture cannot be read.
MAX_ACTIONS, MAX_INPUTS = 64, 512


class Kind(NamedTuple):
    """
    What a method's maps are, for one agent and target.

    :param name: Their key in ``LEGENDS``.
    :param by_action: Whether each action has its own.
    :param by_row: Whether they give each row of the observation one weight.
    """

    name: str
    by_action: bool
    by_row: bool = False


@dataclass(frozen=True)
class About:
    """
    What holds for one agent, and one key of a Dict observation, throughout an episode.

    :param action: The action to explain. ``None`` is the likeliest.
    :param rows: Their names, like ``columns``, if the observation is a table.
    :param unit: Whether ``preferences`` are probabilities, Q-values or the means of continuous actions.
    :param kinds: By target and method, the maps that can be drawn.
    :param fits_screen: Whether the observation shows the same view as the screen, so that a map may be drawn on that.
    :param agent: Its number among agents side by side. The first plays.
    :param is_further_key: Whether another key of the same agent comes before it.
    """

    label: str
    method: str
    target: str
    action: int | None
    actions: list[str]
    inputs: list[str]
    rows: list[str]
    columns: list[str]
    unit: Literal["p", "Q", "mean"]
    is_image: bool
    is_grid: bool
    is_discrete: bool
    kinds: dict[tuple[str, str], Kind]
    per_frame: bool
    difference: bool
    fits_screen: bool
    colour: bool
    agent: int = 0
    key: str | None = None
    is_further_key: bool = False

    @property
    def title(self) -> str:
        return self.label + ", shown the same steps" * (self.agent > 0) + f", key '{self.key}'" * (self.key is not None)

    @property
    def kind(self) -> Kind:
        return self.kinds[self.target, self.method]

    def array_name(self, name: str, agents: Sequence["About"]) -> str:
        """In the NPZ file, where agents side by side have numbers."""
        return f"{name}_{self.agent}" if agents[-1].agent else name

    def name_of(self, action: np.ndarray) -> str:
        if self.is_discrete:
            return self.actions[int(action)]
        parts = [f"{float(part):.3g}" for part in np.ravel(action)]
        is_named = len(parts) == len(self.actions)
        return (
            ", ".join(f"{name}: {part}" for name, part in zip(self.actions, parts, strict=True))
            if is_named
            else ", ".join(parts)
        )

    @property
    def is_legible(self) -> bool:
        """Whether a picture can show every input."""
        return max(len(self.rows or self.inputs), len(self.columns)) <= MAX_INPUTS

    def check_legible(self) -> None:
        """For the pictures that show every action and input."""
        if len(self.actions) > MAX_ACTIONS or not self.is_legible:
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
    def saliency(self) -> np.ndarray:
        """The chosen map, at the size of the input and unscaled."""

    @property
    def padding(self) -> np.ndarray | None:
        """Which rows of a table the attention takes for padding, if it says."""

    @property
    def attention(self) -> dict[str, np.ndarray]: ...

    @property
    def blocks(self) -> dict[str, np.ndarray]:
        """[h, w, h, w] for each self-attention over a map: what each position attends to."""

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
    padding: np.ndarray | None
    attention: dict[str, np.ndarray]
    blocks: dict[str, np.ndarray]
    stored: dict[tuple[str, str], np.ndarray]

    @classmethod
    def kept(cls, about: About, live: Explained) -> "Seen":
        shown = (live.observation, live.frames, live.preferences, live.value, live.saliency, live.padding)
        return cls(*shown, live.attention, live.blocks, {key: live.maps(*key) for key in about.kinds})

    def maps(self, target: str, method: str) -> np.ndarray:
        return self.stored[target, method]


@dataclass
class Moment:
    """The screen and what each agent made of it, then the action that the first took and what came of it."""

    index: int
    screen: np.ndarray | None
    action: np.ndarray
    reward: float
    return_so_far: float
    game_over: bool
    agents: Sequence[Explained]


def arrays_of(moment: Moment, agents: Sequence[About]) -> dict[str, np.ndarray]:
    """One step of each array in the NPZ file."""
    found = {"screen": moment.screen, "action": moment.action, "reward": moment.reward, "game_over": moment.game_over}
    found["return_so_far"] = moment.return_so_far
    for about, seen in zip(agents, moment.agents, strict=True):
        saliency = (unscaled := seen.saliency) / unscaled.max().clip(np.float32(1e-30))
        key = f".{about.key}" * about.is_further_key
        own = seen.attention | {f"observation{key}": seen.observation, f"saliency{key}": saliency}
        if not about.is_further_key:
            own["value"] = np.array(seen.value)
            own[{"p": "probabilities", "Q": "q_values", "mean": "means"}[about.unit]] = seen.preferences
        for name, values in own.items():
            found.setdefault(about.array_name(name, agents), values)
    return {name: np.asarray(values) for name, values in found.items() if values is not None}
