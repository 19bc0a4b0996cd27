"""From what an agent was given at a step to the arrays that are drawn."""

from functools import cached_property
from typing import Any

import numpy as np
import torch as th

from sb3_attention.explain import maps, memory, targets, weights
from sb3_attention.explain.probe import PolicyInput, Probe
from sb3_attention.pictures.steps import Explanation, Panel


class LazyExplanation(Explanation):
    """
    Each array is computed when it is first asked for, so a file costs only what it shows.

    :param taken: The action that was taken at this step.
    """

    def __init__(self, panel: Panel, policy: Any, given: PolicyInput, taken: np.ndarray, points: np.ndarray | None) -> None:
        self._panel, self._policy, self._given, self._points = panel, policy, given, points
        self._action = int(taken) if panel.action == "taken" else panel.action
        self._by_target: dict[str, dict[str, weights.CapturedWeights]] = {}

    @cached_property
    def _probes(self) -> dict[str, Probe]:
        return {target: Probe(self._policy, self._given, target, self._panel.key) for target in ("action", "value")}

    def _captured(self, target: str) -> dict[str, weights.CapturedWeights]:
        if target not in self._by_target:
            self._by_target[target] = weights.capture(self._probes[target])
        return self._by_target[target]

    def _maps(self, target: str, method: str, choices: th.Tensor) -> th.Tensor:
        """[1, K, ...], at the method's own size."""
        panel, kind = self._panel, self._panel.kinds[target, method]
        is_chosen = target == panel.target and kind.name == panel.kind.name
        probe = self._probes[target].replace(layer=panel.layer if is_chosen else None)
        if kind.name not in ("weights", "received"):
            return maps.METHODS[method].maps(probe, choices)
        drawn = weights.weights_to_draw(probe, self._captured(target))
        assert drawn is not None
        return weights.attention_map(probe, choices, drawn if kind.head is None else drawn.of_head(kind.head))

    def _each_outputs_map(self, target: str, method: str) -> np.ndarray:
        return self._maps(target, method, targets.each_output(self._probes[target]))[0].cpu().numpy()

    @cached_property
    def observation(self) -> np.ndarray:
        return self._probes["action"].inputs[0].cpu().numpy()

    @cached_property
    def frames(self) -> np.ndarray | None:
        return maps.grey_frames(self._probes["action"], self._panel.n_frames) if self._panel.is_image else None

    @cached_property
    def preferences(self) -> np.ndarray:
        probe = self._probes["action"]
        return (probe.outputs() if self._panel.unit == "Q" else targets.decision(probe))[0].cpu().numpy()

    @cached_property
    def value(self) -> float:
        return float(self._probes["value"].outputs())

    @cached_property
    def saliency(self) -> np.ndarray:
        if not (panel := self._panel).kinds:
            return np.empty(0)
        probe = self._probes[panel.target]
        choice = targets.choose(probe, self._action)
        if panel.per_frame:
            return maps.sized_maps(probe, panel.method, choice, panel.n_frames)[0].cpu().numpy()
        return maps.enlarged(probe, panel.method, self._maps(panel.target, panel.method, choice))[0, 0].cpu().numpy()

    @cached_property
    def action_maps(self) -> np.ndarray:
        return self._each_outputs_map(self._panel.target, self._panel.method) if self._panel.kinds else np.empty(0)

    @cached_property
    def all_maps(self) -> dict[tuple[str, str], np.ndarray]:
        chosen = (self._panel.target, self._panel.method)
        return {key: self.action_maps if key == chosen else self._each_outputs_map(*key) for key in self._panel.kinds}

    @cached_property
    def padding(self) -> np.ndarray | None:
        n_rows = len(self._panel.rows)
        padding = weights.padding(self._probes["action"], self._captured("action"), n_rows) if n_rows else None
        return None if padding is None else padding[0].cpu().numpy()

    @cached_property
    def points(self) -> np.ndarray | None:
        if self._points is None or self.padding is None:
            return self._points
        return np.where(self.padding[:, None], np.nan, self._points)

    @cached_property
    def attention(self) -> dict[str, np.ndarray]:
        return {name: each.as_given()[0].cpu().numpy() for name, each in self._captured("action").items()}

    @cached_property
    def blocks(self) -> dict[str, np.ndarray]:
        return {
            name: each.rows[0, each.span, each.span].cpu().numpy().reshape(*each.grid, *each.grid)
            for name, each in self._captured("action").items()
            if each.marker.is_self_attention and each.grid and each.span and each.rows.shape[1] == each.count
        }

    @cached_property
    def memory(self) -> np.ndarray | None:
        by_age = memory.weights_by_age(self._captured(self._panel.target)) if self._panel.has_memory else None
        return None if by_age is None else by_age[0].cpu().numpy()
