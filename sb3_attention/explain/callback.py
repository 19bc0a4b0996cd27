"""Attention in TensorBoard."""

import numpy as np
import torch as th
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import Image

from sb3_attention.explain import maps, memory, targets, weights
from sb3_attention.explain.environment import stacked_frames
from sb3_attention.explain.probe import PolicyInput, Probe, likely_keys
from sb3_attention.pictures import canvas
from sb3_attention.pictures.legends import LEGENDS
from sb3_attention.pictures.overlays import Scale, overlay
from sb3_attention.pictures.render import to_image
from sb3_attention.pictures.style import FigureStyle
from sb3_attention.pictures.views import TILE

_TEXT_FORMATS = ("stdout", "log", "json", "csv")
_MAX_OBSERVATIONS, _MAX_ROWS, _MAX_PRINTED = 16, 18, 20


class AttentionCallback(BaseCallback):
    """
    Logs what the policy attends to in the environments' current observations. Training is not affected.

    Under ``attention/`` it records pictures, each kind of attention's entropy (1 is uniform, 0 is all on one place),
    and ``action_spread``: the mean distance of an action's weights from the actions' mean, relative to their size.
    For a policy with memory, ``memory_age`` is how many steps back its weights lie on average.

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
            model, masks = self.model, self.locals.get("action_masks")
            given = PolicyInput(model._last_obs, getattr(model, "_last_lstm_states", None), model._last_episode_starts, masks)
            self._record(Probe(model, given, key=self.key or likely_keys(model.policy)[0]).select(slice(_MAX_OBSERVATIONS)))
        return True

    def _record(self, probe: Probe) -> None:
        found = weights.capture(probe)
        if (by_age := memory.weights_by_age(found)) is not None:
            self.logger.record("attention/memory_age", memory.mean_age(by_age))
        for name, captured in found.items():
            rows = captured.values.flatten(1 + len(captured.marker.per)).abs()
            entropy = th.special.entr(rows / rows.sum(dim=-1, keepdim=True).clamp_min(1e-30)).sum(dim=-1).mean()
            # SB3 cuts the keys of its printed table short, and raises if two then clash.
            printed = ("stdout", "log") if len(name) > _MAX_PRINTED else None
            self.logger.record(f"attention/{name}_entropy", float(entropy / np.log(max(rows.shape[-1], 2))), printed)
            if "action" in captured.marker.per:
                distance = (captured.values - captured.marker.shared(captured.values)).abs().mean()
                self.logger.record("attention/action_spread", float(distance / captured.values.mean().clamp_min(1e-30)))
            if not (captured.marker.is_self_attention and captured.grid):
                self._record_picture(name, _picture(captured))
        first = probe.select(slice(1))
        for method in {"hires-cam", "attention"}.intersection(maps.available_methods(first)) if probe.is_image else ():
            values = maps.sized_maps(first, method, targets.choose(first))[0].cpu().numpy()
            frame = maps.grey_frames(first, stacked_frames(self.training_env))[-1]
            scale, unit = Scale.of(values), LEGENDS["weights" if method == "attention" else method].unit
            opacity = FigureStyle().opacity_for(probe.is_grid)
            tile = overlay(frame, values, scale, opacity, TILE, smooth=not probe.is_grid)
            self._record_picture(method, canvas.column([tile, scale.bar(unit, tile.width, frame, opacity)]))

    def _record_picture(self, name: str, picture: canvas.Picture) -> None:
        self.logger.record(f"attention/{name}", Image(np.array(to_image(picture)), "HWC"), exclude=_TEXT_FORMATS)


def _picture(captured: weights.CapturedWeights) -> canvas.Picture:
    """The first observation's weights: a map for each asker, or one matrix."""
    rows = captured.rows[0, :_MAX_ROWS].cpu().numpy()
    asker = next((each for each in captured.marker.per if each != "head"), None) if len(rows) > 1 else None
    scale = Scale.of(rows, from_zero=True)
    if captured.grid and captured.span:
        tiles = [canvas.pixels(scale.colours(row[captured.span].reshape(captured.grid)), 112, 112, cells=True) for row in rows]
        picture = canvas.row(
            [canvas.captioned(tile, f"{asker} {i}" if asker else "positions") for i, tile in enumerate(tiles)]
        )
    else:
        caption = f"{captured.marker.over} across" + (f", a row for each {asker}" if asker else "")
        picture = canvas.captioned(
            canvas.pixels(scale.colours(rows), max(480, rows.shape[1]), 32 * len(rows), cells=True), caption
        )
    return canvas.column([picture, scale.bar(LEGENDS["weights"].unit, max(picture.width, 200))])
