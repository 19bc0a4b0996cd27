"""Attention over the earlier steps of an episode: where it lies, and how far back the decisions need it."""

import contextlib
import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch as th

from sb3_attention.explain import targets
from sb3_attention.explain.probe import Probe
from sb3_attention.explain.weights import CapturedWeights, capture
from sb3_attention.nn.memory import TransformerMemory


def weights_by_age(captured: Mapping[str, CapturedWeights]) -> th.Tensor | None:
    """[B, window]: the mean over heads and layers, with NaN before the episode's start. ``None`` if there is no memory."""
    if not (layers := [each for each in captured.values() if each.marker.over == "steps"]):
        return None
    weights, present = th.cat([each.rows for each in layers], dim=1).mean(dim=1), layers[0].present
    return weights if present is None else weights.where(present, th.nan)


def mean_age(weights: th.Tensor) -> float:
    """Of :func:`weights_by_age`, in steps."""
    return float((weights * th.arange(weights.shape[1], device=weights.device)).nansum(dim=1).mean())


def judge_memory(probe: Probe, deciding_ages: Sequence[int | None], deterministic: bool) -> dict[str, Any] | None:
    """
    For ``check``. ``horizons`` are 1, 2, 4 and so on up to the window. ``decision_changes`` say how far the decision
    moves when the agent has seen only that many of the latest steps.
    """
    captured = capture(probe, every_key=True)
    if (weights := weights_by_age(captured)) is None:
        return None
    window, intact, changes = weights.shape[1], targets.decision(probe, deterministic), []
    markers = {each.marker for each in captured.values() if each.marker.over == "steps"}
    horizons = [*(2**power for power in range((window - 1).bit_length())), window]
    module = getattr(probe.policy, "lstm_actor", None)
    for horizon in horizons:
        limited = probe
        if isinstance(module, TransformerMemory) and probe.state is not None and horizon > 1:
            # What a later layer has stored of the latest steps had seen older ones.
            with th.no_grad():
                limited = probe.replace(state=module.forget(probe.state, horizon - 1))
        with contextlib.ExitStack() as hooks:
            for marker in markers:
                hooks.enter_context(marker.watch(functools.partial(marker.latest, count=horizon)))
            changes.append(float(targets.distance(probe, intact, targets.decision(limited, deterministic)).mean()))
    found = {"window": window, "mean_age": mean_age(weights), "horizons": horizons, "decision_changes": changes}
    if None not in deciding_ages:
        found["on_deciding_step"] = float(np.mean(weights.nan_to_num().argmax(dim=1).cpu().numpy() == deciding_ages))
    return found
