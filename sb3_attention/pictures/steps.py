"""What an episode is made of: a panel for each agent, and for each step the arrays to draw in it."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Literal, NamedTuple

import numpy as np

from sb3_attention.errors import InputError

# Beyond these a table cannot be read.
MAX_ACTIONS, MAX_INPUTS = 64, 512


class MapKind(NamedTuple):
    """
    What a method's maps are, for one agent and target.

    :param name: Their key in ``LEGENDS``.
    :param by_action: Whether each action has its own.
    :param by_row: Whether they give each row of the observation one weight.
    :param head: The one head of an attention that they show, in place of the heads' mean.
    """

    name: str
    by_action: bool
    by_row: bool = False
    head: int | None = None


@dataclass(frozen=True)
class Panel:
    """
    What holds for one agent, and one key of a Dict observation, throughout an episode.

    :param agent: Its number among agents side by side. The first plays.
    :param action: The action to explain. ``None`` is the likeliest.
    :param picked: The actions that a figure is to show side by side, if the user has named any.
    :param kinds: By target and method, the maps that can be drawn. Each head of an attention counts as a method.
    :param actions: Their names, as are ``inputs``, and a table's ``rows`` and ``columns``.
    :param unit: Whether ``preferences`` are probabilities, Q-values or the means of continuous actions.
    :param fits_screen: Whether the observation shows the same view as the screen, so that a map may be drawn on that.
    :param table: Whether a figure shows the table of rows beside a scene.
    :param has_memory: Whether it shows the agent's attention to earlier steps. If so, ``kinds`` may be empty.
    :param fps: The frames a second of a video, by default.
    :param has_scene: Whether the rows are objects, to be marked on the screen.
    :param is_further_key: Whether another key of the same agent comes before it.
    """

    agent: int
    label: str
    key: str | None
    method: str
    target: str
    layer: str | None
    action: int | Literal["taken"] | None
    picked: list[int]
    kinds: dict[tuple[str, str], MapKind]
    actions: list[str]
    inputs: list[str]
    rows: list[str]
    columns: list[str]
    unit: Literal["p", "Q", "mean"]
    is_image: bool
    is_grid: bool
    is_discrete: bool
    n_frames: int
    per_frame: bool
    difference: bool
    fits_screen: bool
    colour: bool
    table: bool
    has_memory: bool
    fps: float
    has_scene: bool = False
    is_further_key: bool = False

    @property
    def title(self) -> str:
        return self.label + (", shown the same steps" if self.agent else "") + (f", key '{self.key}'" if self.key else "")

    @property
    def memory_owner(self) -> str:
        return self.label + (", its critic" if self.target == "value" else "")

    @property
    def kind(self) -> MapKind:
        return self.kinds[self.target, self.method]

    def name_of(self, action: np.ndarray) -> str:
        if self.is_discrete:
            return self.actions[int(action)]
        parts = [f"{float(part):.3g}" for part in np.ravel(action)]
        if len(parts) == len(self.actions):
            parts = [f"{name}: {part}" for name, part in zip(self.actions, parts, strict=True)]
        return ", ".join(parts)

    @property
    def is_legible(self) -> bool:
        """Whether a picture can show every input."""
        return max(len(self.rows or self.inputs), len(self.columns)) <= MAX_INPUTS

    def check_legible(self) -> None:
        """For the pictures that show every input."""
        if not self.is_legible:
            raise InputError(f"A table holds at most {MAX_INPUTS} inputs or rows. Write an .npz file.")


@dataclass(frozen=True, repr=False, eq=False)
class Explanation:
    """
    One panel at one step. No map is scaled.

    :param frames: An image's stacked frames in grey, oldest first.
    :param saliency: The chosen map, at the size of the input.
    :param action_maps: The chosen method's map for each action, or one for the value, at the method's own size.
    :param all_maps: The same for each of the panel's ``kinds``.
    :param padding: Which rows of a table the attention takes for padding, if it says.
    :param points: In a scene, each row's x and y on the screen, or NaN.
    :param blocks: [h, w, h, w] for each self-attention over a map: what each position attends to.
    :param memory: The weight on each earlier step, by age, with NaN before the episode's start.
    """

    observation: np.ndarray
    frames: np.ndarray | None
    preferences: np.ndarray
    value: float
    saliency: np.ndarray
    action_maps: np.ndarray
    all_maps: dict[tuple[str, str], np.ndarray]
    padding: np.ndarray | None
    points: np.ndarray | None
    attention: dict[str, np.ndarray]
    blocks: dict[str, np.ndarray]
    memory: np.ndarray | None

    def computed(self) -> "Explanation":
        """With every array at hand, so that it no longer needs the model."""
        return Explanation(*(getattr(self, field.name) for field in fields(self)))


@dataclass
class Step:
    """The screen, the action that the first agent took, what came of it, and an explanation for each panel."""

    index: int
    screen: np.ndarray | None
    action: np.ndarray
    reward: float
    return_so_far: float
    game_over: bool
    explanations: Sequence[Explanation]


def array_name(name: str, panel: Panel, panels: Sequence[Panel]) -> str:
    """In the NPZ file, where agents side by side have numbers."""
    return f"{name}_{panel.agent}" if panels[-1].agent else name


def arrays_of(step: Step, panels: Sequence[Panel]) -> dict[str, np.ndarray]:
    """One step of each array in the NPZ file."""
    found = {name: getattr(step, name) for name in ("screen", "action", "reward", "game_over", "return_so_far")}
    for panel, explanation in zip(panels, step.explanations, strict=True):
        key = f".{panel.key}" if panel.is_further_key else ""
        own: dict[str, np.ndarray | None] = explanation.attention | {
            f"observation{key}": explanation.observation,
            f"row_pixels{key}": explanation.points,
        }
        if panel.kinds:
            own[f"saliency{key}"] = explanation.saliency / explanation.saliency.max().clip(np.float32(1e-30))
        if not panel.is_further_key:
            own["value"] = np.array(explanation.value)
            own[{"p": "probabilities", "Q": "q_values", "mean": "means"}[panel.unit]] = explanation.preferences
        for name, values in own.items():
            found.setdefault(array_name(name, panel, panels), values)
    return {name: np.asarray(values) for name, values in found.items() if values is not None}
