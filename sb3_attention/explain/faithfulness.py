"""Does a map reflect the decision?"""

import math
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch as th
from gymnasium import spaces
from scipy import integrate, stats
from torch.nn import functional as F

from sb3_attention.explain import maps, weights
from sb3_attention.explain.evidence import interval
from sb3_attention.explain.probe import Probe

FRACTIONS = (0.0, 0.05, 0.1, 0.2, 0.3, 0.5, 0.75, 1.0)


def tested_maps(
    probe: Probe, untrained: Probe, deciding_rows: list[int | None], deterministic: bool, seed: int
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each method that works on the agent, with its figures."""
    methods, choice, padding = maps.available_methods(probe), probe.choose(), _padding(probe)
    # Deleting means nothing for a one-hot observation.
    random = deletion(probe, _random_maps(probe, seed), deterministic) if "perturbation" in methods else None
    for method in methods:
        ours = maps.saliency_of(probe, method, choice)
        # A layer that was put in after the model was built is not in its twin.
        theirs = maps.saliency_of(untrained, method, choice) if method in maps.available_methods(untrained) else 0 * ours
        found: dict[str, Any] = {"untrained_correlation": _rank_correlation(ours, theirs, padding)}
        if probe.is_table and None not in deciding_rows:
            found["on_deciding_row"] = _share_on_row(ours.reshape(probe.inputs.shape), deciding_rows)
        if random is not None:
            found |= _against_random(deletion(probe, ours, deterministic), random)
        yield method, found


def _padding(probe: Probe) -> th.Tensor | None:
    """[B, N, F]: which numbers of a table belong to padding."""
    rows = weights.padding(probe, weights.observe(probe)) if probe.is_table else None
    return None if rows is None else rows[..., None].expand_as(probe.inputs)


def deletion(probe: Probe, saliency: th.Tensor, deterministic: bool) -> np.ndarray:
    """
    [B, fractions]: how far the decision moves as the most salient part of the input is deleted.

    A deleted value becomes its mean over the batch, which removes what moves and keeps the background.
    Padding takes no part.
    """
    inputs = (probe.images if probe.is_image else probe.inputs).float()
    values, fill, counts = saliency.flatten(1).cpu(), inputs.mean(dim=0), th.tensor(saliency[0].numel())
    if (hidden := _padding(probe)) is not None:
        fill = inputs.masked_fill(hidden, th.nan).nanmean(dim=0)
        values, counts = values.masked_fill(hidden.flatten(1).cpu(), -th.inf), (~hidden).sum(dim=(1, 2), keepdim=True)
    # Grad-CAM is zero over large areas. Break ties at random, not in reading order.
    shuffle = th.randperm(values.shape[1], generator=th.Generator().manual_seed(0))
    ranks = shuffle[values[:, shuffle].argsort(dim=1, descending=True, stable=True)].argsort(dim=1)
    ranks = ranks.reshape(probe.size, 1, *inputs.shape[2:]) if probe.is_image else ranks.reshape(inputs.shape)
    ranks, decision, changes = ranks.to(inputs.device), probe.decision(probe.outputs(), deterministic), []
    for fraction in FRACTIONS:
        deleted = th.where(ranks < (fraction * counts.double()).round().to(ranks.device), fill, inputs)
        changes.append(distance(probe, decision, probe.decision(probe.outputs(deleted), deterministic)))
    return th.stack(changes, dim=1).cpu().numpy()


def distance(probe: Probe, first: th.Tensor, second: th.Tensor) -> th.Tensor:
    """[B]: the share of probability that moved, or the mean change of a continuous action."""
    space, change = probe.actions, (first - second).abs()
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return change.sum(dim=1) / (2 * math.prod(space.shape or ()))
    return change.mean(dim=1)


def _share_on_row(saliency: th.Tensor, rows: list[Any]) -> float:
    """How often the given row has more of a [B, N, F] map than any other. A tie counts for its part."""
    sums = saliency.sum(dim=2).cpu()
    largest = (sums == sums.amax(dim=1, keepdim=True)).float()
    return float((largest[th.arange(len(rows)), rows] / largest.sum(dim=1)).mean())


def _random_maps(probe: Probe, seed: int) -> th.Tensor:
    """On an image they are as smooth as Grad-CAM's: scattered pixels disturb a network for other reasons."""
    generator = th.Generator().manual_seed(seed)
    if not probe.is_image:
        return th.rand(probe.inputs.flatten(1).shape, generator=generator)
    return F.interpolate(th.rand(probe.size, 1, 7, 7, generator=generator), probe.images.shape[2:], mode="bilinear")[:, 0]


def _against_random(curves: np.ndarray, random: np.ndarray) -> dict[str, Any]:
    areas = [integrate.trapezoid(each, FRACTIONS, axis=1) for each in (curves, random)]
    return {
        "deletion_curve": curves.mean(axis=0).tolist(),
        "random_curve": random.mean(axis=0).tolist(),
        "area": float(areas[0].mean()),
        "random_area": float(areas[1].mean()),
        "area_over_random": interval(areas[0] - areas[1]),
    }


def _rank_correlation(first: th.Tensor, second: th.Tensor, padding: th.Tensor | None) -> float | None:
    """Spearman's, averaged over the observations on which neither map is flat. Any two maps agree on padding."""
    real = th.ones_like(first, dtype=th.bool) if padding is None else ~padding
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", stats.ConstantInputWarning)
        rows = zip(*(each.flatten(1).cpu() for each in (first, second, real)), strict=True)
        each = np.array([stats.spearmanr(a[kept], b[kept]).statistic for a, b, kept in rows])
    return float(np.nanmean(each)) if np.isfinite(each).any() else None
