"""Does a map reflect the decision?"""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch as th
from scipy import integrate, stats
from torch.nn import functional as F

from sb3_attention.explain import maps, targets, weights
from sb3_attention.explain.evidence import interval
from sb3_attention.explain.probe import Probe

FRACTIONS = (0.0, 0.05, 0.1, 0.2, 0.3, 0.5, 0.75, 1.0)


def judge_maps(
    probe: Probe, untrained: Probe, deciding_rows: list[int | None], deterministic: bool, seed: int
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each method that works on the agent, with its figures."""
    methods, choice = maps.available_methods(probe), targets.choose(probe)
    rows = weights.padding(probe, weights.capture(probe)) if probe.is_table else None
    padding = None if rows is None else rows[..., None].expand_as(probe.inputs)
    # Deleting means nothing for a one-hot observation.
    random = _deletion(probe, _random_maps(probe, seed), padding, deterministic) if "perturbation" in methods else None
    for method in methods:
        ours = maps.scaled(maps.sized_maps(probe, method, choice))
        # A layer that was put in after the model was built is not in its twin.
        theirs = maps.sized_maps(untrained, method, choice) if method in maps.available_methods(untrained) else 0 * ours
        ignored = th.zeros_like(ours, dtype=th.bool) if padding is None else padding.reshape_as(ours)
        if method == "perturbation" and (probe.is_grid or not probe.is_image):
            # Setting an input to zero moves no network's output where it is zero already.
            ignored = ignored | ((ours == 0) & (theirs == 0))
        found: dict[str, Any] = {"untrained_correlation": _rank_correlation(ours, maps.scaled(theirs), ignored)}
        if probe.is_table and None not in deciding_rows:
            found["on_deciding_row"] = _share_on_row(ours.reshape(probe.inputs.shape), deciding_rows)
        if random is not None:
            found |= _against_random(_deletion(probe, ours, padding, deterministic), random)
        yield method, found


def _deletion(probe: Probe, saliency: th.Tensor, padding: th.Tensor | None, deterministic: bool) -> np.ndarray:
    """
    [B, fractions]: how far the decision moves as the most salient part of the input is deleted.

    A deleted value becomes its mean over the batch, which removes what moves and keeps the background.

    :param padding: [B, N, F]: which numbers of a table belong to padding. They take no part.
    """
    inputs = (probe.images if probe.is_image else probe.inputs).float()
    values, fill, counts = saliency.flatten(1).cpu(), inputs.mean(dim=0), th.tensor(saliency[0].numel())
    if padding is not None:
        fill = inputs.masked_fill(padding, th.nan).nanmean(dim=0)
        values, counts = values.masked_fill(padding.flatten(1).cpu(), -th.inf), (~padding).sum(dim=(1, 2), keepdim=True)
    # Grad-CAM is zero over large areas. Break ties at random, not in reading order.
    shuffle = th.randperm(values.shape[1], generator=th.Generator().manual_seed(0))
    ranks = shuffle[values[:, shuffle].argsort(dim=1, descending=True, stable=True)].argsort(dim=1)
    ranks = ranks.reshape(probe.size, 1, *inputs.shape[2:]) if probe.is_image else ranks.reshape(inputs.shape)
    deleted = (th.where(ranks.to(inputs.device) < (share * counts.double()).round(), fill, inputs) for share in FRACTIONS)
    intact = targets.decision(probe, deterministic)
    changes = [targets.distance(probe, intact, targets.decision(probe, deterministic, each)) for each in deleted]
    return th.stack(changes, dim=1).cpu().numpy()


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


def _rank_correlation(first: th.Tensor, second: th.Tensor, ignored: th.Tensor) -> float | None:
    """
    Spearman's, averaged over the observations on which neither map is flat.

    :param ignored: The inputs on which any two maps agree, such as padding.
    """
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", stats.ConstantInputWarning)
        rows = zip(*(each.flatten(1).cpu() for each in (first, second, ~ignored)), strict=True)
        each = np.array([stats.spearmanr(a[kept], b[kept]).statistic for a, b, kept in rows])
    return float(np.nanmean(each)) if np.isfinite(each).any() else None
