"""Which of an agent's maps a figure shows at a step, and what they are called."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sb3_attention.pictures import tables
from sb3_attention.pictures.legends import DIFFERENCE, LEGENDS, SAME_WITHIN
from sb3_attention.pictures.steps import Explanation, Panel, Step

#: Stands before the action that was taken.
TAKEN = "► "


class Map(NamedTuple):
    """
    :param name: Whose it is: an action's, the value's, or that of all actions.
    :param number: The action's probability, Q-value or mean, or the value, in words.
    """

    values: np.ndarray
    name: str
    number: str = ""

    @property
    def label(self) -> str:
        return f"{self.name} ({self.number})" if self.number else self.name


class StepMaps:
    """One step of the panel that has this ``index``."""

    def __init__(self, panel: Panel, index: int, step: Step) -> None:
        self.panel, self.step = panel, step
        self.explanation: Explanation = step.explanations[index]
        self.taken = int(step.action) if panel.is_discrete else None

    @property
    def caption(self) -> str:
        is_playing = self.taken is not None and self.panel.agent == 0
        return f"step {self.step.index}" + (f", took {self.panel.name_of(self.step.action)}" if is_playing else "")

    @property
    def explained(self) -> Map:
        """The one map for the action to explain, or for the value."""
        panel, explanation = self.panel, self.explanation
        if panel.target == "value":
            return Map(explanation.saliency, "the value", tables.brief(explanation.value))
        if not panel.kind.by_action:
            return Map(explanation.saliency, "all actions")
        if panel.action is None and not panel.is_discrete and not panel.difference:
            return Map(explanation.saliency, "the whole action")
        action = self.taken if panel.action == "taken" else panel.action
        action = int(explanation.preferences.argmax()) if action is None else action
        values = self._by_action()[action] if panel.difference else explanation.saliency
        return Map(values, panel.actions[action], self._number(action))

    def of_actions(self, actions: Sequence[int]) -> list[Map]:
        """Without any actions, the explained map alone."""
        if not actions:
            return [self.explained]
        values, names = self._by_action(), self.panel.actions
        return [Map(values[at], (TAKEN if at == self.taken else "") + names[at], self._number(at)) for at in actions]

    def _by_action(self) -> np.ndarray:
        values = self.explanation.action_maps
        if not self.panel.difference:
            return values
        differences = values - values.mean(axis=0)
        return differences * (np.abs(differences).max() > SAME_WITHIN * np.abs(values).max())

    def _number(self, action: int) -> str:
        return f"{self.panel.unit} {tables.brief(self.explanation.preferences[action])}"


def actions_to_show(steps: Sequence[StepMaps], most: int) -> list[int]:
    """
    The same at each of the steps. It is empty where one map says all.

    :param most: How many there is room for, unless the user has picked them. Those taken go first, and then the likeliest.
    """
    panel = steps[0].panel
    if not panel.kind.by_action:
        return []
    if panel.picked or most == 1:
        return panel.picked
    preferences = np.mean([step.explanation.preferences for step in steps], axis=0)
    ranked = np.argsort(-(np.abs(preferences) if panel.unit == "mean" else preferences), kind="stable").tolist()
    first = [action for action in (panel.action, *(step.taken for step in steps)) if isinstance(action, int)]
    return sorted(list(dict.fromkeys([*first, *ranked]))[:most])


def headline(panel: Panel, n_shown: int, is_scene: bool) -> str:
    """A figure's title, where ``n_shown`` actions are side by side."""
    part = "object" if is_scene else "place" if panel.is_image else "row" if panel.kind.by_row else "input"
    words = LEGENDS[panel.kind.name].headline.format(
        part=part, score="the value" if panel.target == "value" else "an action's score"
    )
    words += "" if panel.kind.head is None else f", in head {panel.kind.head}"
    words = DIFFERENCE.format(f"{words},") if panel.difference else words
    is_cut = 0 < n_shown < len(panel.actions) and not panel.picked
    return f"{panel.title}: {words}" + (f" (the likeliest {n_shown} of {len(panel.actions)} actions)" if is_cut else "")
