"""Attention in TensorBoard."""

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import Image

from sb3_attention.explain import canvas, maps
from sb3_attention.explain.probe import Probe
from sb3_attention.policies.spaces import image_keys

_TEXT_FORMATS = ("stdout", "log", "json", "csv")
_MAX_OBSERVATIONS, _MAX_ROWS = 16, 18


class AttentionCallback(BaseCallback):
    """
    Logs what the policy attends to in the environments' current observations. Training is not affected.

    Under ``attention/`` it records pictures, each kind of attention's entropy (1 is even, 0 is all on one place),
    and ``action_spread``: the mean distance of a gate from the actions' mean, relative to the gates' size.

    :param log_freq: The number of timesteps between records.
    :param key: The key of a Dict observation to draw. The default is its first image.
    """

    def __init__(self, log_freq: int = 10_000, key: str | None = None, verbose: int = 0) -> None:
        super().__init__(verbose)
        self.log_freq, self.key, self._due = float(log_freq), key, 0.0

    def _on_training_start(self) -> None:
        self._due = 0.0

    def _on_step(self) -> bool:
        if self.num_timesteps >= self._due:
            self._due = self.num_timesteps + self.log_freq
            probe = self._probe()
            with probe.undisturbed():
                self._record(probe)
        return True

    def _probe(self) -> Probe:
        space, key = self.model.observation_space, self.key
        if key is None and isinstance(space, spaces.Dict):
            key = [*image_keys(space, not self.model.policy.normalize_images), *space.spaces][0]
        state, starts = getattr(self.model, "_last_lstm_states", None), self.model._last_episode_starts
        probe = Probe(self.model, self.model._last_obs, "action", state, starts, self.locals.get("action_masks"), key)
        return probe.rows(slice(_MAX_OBSERVATIONS))

    def _record(self, probe: Probe) -> None:
        found = maps.read_attention(probe)
        for name, values in found.items():
            rows = th.as_tensor(values).flatten(2)
            entropy = th.special.entr(rows / rows.sum(dim=2, keepdim=True).clamp_min(1e-30)).sum(dim=2).mean()
            self.logger.record(f"attention/{name}_entropy", float(entropy / np.log(max(rows.shape[2], 2))))
        if "focus" in found:
            gates = found["focus"]
            self.logger.record(
                "attention/action_spread", float(np.abs(gates - gates.mean(1, keepdims=True)).mean() / gates.mean())
            )
            shown, scale = gates[0, :_MAX_ROWS], canvas.Scale(gates[0], centred=False)
            if shown.ndim == 3:
                picture = canvas.row(
                    [canvas.captioned(scale.paint(gate, (112, 112)), f"action {i}") for i, gate in enumerate(shown)]
                )
            else:
                picture = canvas.captioned(
                    scale.paint(shown, (max(480, shown.shape[1]), 32 * len(shown))), "a row for each action"
                )
            self._record_picture("focus", canvas.column([picture, scale.bar("gate")]))
        first = probe.rows(slice(1))
        for method in ("grad-cam", "attention"):
            if probe.is_image and method in maps.available_methods(probe):
                values = canvas.stretched(maps.saliency_of(first, method, first.choose())[0].cpu().numpy())
                self._record_picture(method, canvas.in_red(canvas.backdrop(maps.frames_of(first)[-1], 252), values))

    def _record_picture(self, name: str, picture: canvas.Picture) -> None:
        self.logger.record(f"attention/{name}", Image(np.array(picture), "HWC"), exclude=_TEXT_FORMATS)
