"""Does a map reflect the decision, and does the agent use its attention?"""

import copy
import itertools
import math
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch as th
from gymnasium import spaces
from scipy import integrate, stats
from stable_baselines3.common.base_class import BaseAlgorithm
from torch.nn import functional as F

from sb3_attention.errors import InputError
from sb3_attention.explain import maps, weights
from sb3_attention.explain.environment import id_of
from sb3_attention.explain.knock_outs import KNOCK_OUTS, applying_to, knocked_out
from sb3_attention.explain.marks import copy_marks
from sb3_attention.explain.play import Sight, playing, watch
from sb3_attention.explain.probe import Probe
from sb3_attention.explain.verdict import CheckResult
from sb3_attention.policies.heads import policy_of
from sb3_attention.policies.resolve import policy_name

FRACTIONS = (0.0, 0.05, 0.1, 0.2, 0.3, 0.5, 0.75, 1.0)
# Neighbouring steps are nearly the same observation.
SAMPLE_EVERY = 10


def check(
    model: Any,
    env: Any,
    samples: int = 100,
    episodes: int = 10,
    max_steps: int = 5000,
    *,
    key: str | None = None,
    deterministic: bool = True,
    seed: int = 0,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
) -> CheckResult:
    """
    Test whether an agent's maps reflect its decisions, and whether it needs its observations and its attention.

    The model and any normalisation statistics stay as they were.

    :param model: An SB3 model or its policy, with or without attention.
    :param env: A Gymnasium environment or a ``VecEnv``, wrapped as in training. Several at once are quicker.
    :param samples: The number of observations from the agent's own play on which maps and decisions are compared.
    :param episodes: The number of episodes behind each return.
    :param max_steps: The step at which an episode is cut short.
    :param key: The key of a Dict observation whose maps to test. The default is its only image, or its only key.
    :param deterministic: Play by the best action, as ``evaluate_policy`` does, and judge decisions by that alone.
    :param on_progress: Gets the tests done and their total.
    """
    check_sizes(samples, episodes, max_steps)
    with playing(model, env, deterministic) as player:
        steps = itertools.compress(watch([player], seed, render=False), _sampled_steps(samples, seed))
        sights = [step.sights[0] for step in steps]
        sight, deciding = _batched(sights), [each.deciding_row for each in sights]
        probe, untrained = sight.probe(key=key), Sight(_untrained(model, seed), sight.obs, sight.context).probe(key=key)
        result: dict[str, Any] = {"model": None, "env": id_of(player.env), "policy": policy_name(probe.policy)}
        result |= {"samples": samples, "episodes": episodes, "deterministic": deterministic, "fractions": list(FRACTIONS)}
        result |= {"methods": {}, "knock_outs": {}}

        with probe.undisturbed(), untrained.undisturbed():
            methods, knock_outs = maps.available_methods(probe), _knock_outs(probe)
            ticks, total = itertools.count(1), len(methods) + len(knock_outs) + 2

            def played(intact: list[float] | None = None, shown: Callable[[int], Any] | None = None) -> dict[str, Any]:
                returns = player.episodes(episodes, seed, max_steps, shown)
                on_progress(next(ticks), total)
                return {"returns": returns} | ({"return_change": _interval(np.subtract(returns, intact))} if intact else {})

            choice, decision = probe.choose(), probe.decision(probe.outputs(), deterministic)
            # Deleting means nothing for a one-hot observation.
            random = deletion(probe, _random_maps(probe, seed), deterministic) if "perturbation" in methods else None
            padding = _padding(probe)
            for method in methods:
                ours = maps.saliency_of(probe, method, choice)
                # A layer that was put in after the model was built is not in its twin.
                theirs = (
                    maps.saliency_of(untrained, method, choice) if method in maps.available_methods(untrained) else 0 * ours
                )
                result["methods"][method] = {"untrained_correlation": _rank_correlation(ours, theirs, padding)}
                if probe.is_table and None not in deciding:
                    result["methods"][method]["on_deciding_row"] = _share_on_row(ours.reshape(probe.inputs.shape), deciding)
                if random is not None:
                    result["methods"][method] |= _against_random(deletion(probe, ours, deterministic), random)
                on_progress(next(ticks), total)
            result |= played()
            result["blind"] = played(result["returns"], _at_random(sight.obs, samples, seed))
            for name in knock_outs:
                with knocked_out(model, name):
                    change = _distance(probe, decision, probe.decision(probe.outputs(), deterministic))
                    result["knock_outs"][name] = {"decision_change": float(change.mean())} | played(result["returns"])
    return CheckResult(result)


def check_sizes(samples: int, episodes: int, max_steps: int) -> None:
    if not (2 <= samples <= 2000 and 2 <= episodes <= 200 and max_steps >= 1):
        raise InputError("samples must be from 2 to 2,000, episodes from 2 to 200, and max_steps at least 1.")


def _sampled_steps(samples: int, seed: int) -> list[bool]:
    """One step at random from each stretch. A fixed stride would see only one moment of an episode that it divides."""
    chosen = np.random.default_rng(seed).integers(SAMPLE_EVERY, size=(samples, 1))
    return (chosen == np.arange(SAMPLE_EVERY)).ravel().tolist()


def _padding(probe: Probe) -> th.Tensor | None:
    """[B, N, F]: which numbers of a table belong to padding."""
    rows = weights.padding(probe, weights.observe(probe)) if probe.is_table else None
    return None if rows is None else rows[..., None].expand_as(probe.inputs)


def _knock_outs(probe: Probe) -> list[str]:
    """Those that change any attention that the actor uses."""
    readings = weights.observe(probe.rows(slice(1)), every_key=True).values()
    found = {
        name for each in readings for name in applying_to(each.marker) if name != "action-gates" or each.differs_by_action
    }
    return [name for name in KNOCK_OUTS if name in found]


def _at_random(obs: Any, size: int, seed: int) -> Callable[[int], Any]:
    """Blindness: observations from other moments. A blank would also stop a greedy agent from varying its actions."""
    generator = np.random.default_rng(seed)

    def shown(count: int) -> Any:
        index = generator.integers(size, size=count)
        return {key: part[index] for key, part in obs.items()} if isinstance(obs, dict) else obs[index]

    return shown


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
        changes.append(_distance(probe, decision, probe.decision(probe.outputs(deleted), deterministic)))
    return th.stack(changes, dim=1).cpu().numpy()


def _distance(probe: Probe, first: th.Tensor, second: th.Tensor) -> th.Tensor:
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
        "area_over_random": _interval(areas[0] - areas[1]),
    }


def _interval(differences: np.ndarray) -> dict[str, float]:
    """The mean of paired differences, with Student's 95% interval."""
    mean, half = float(differences.mean()), float(stats.sem(differences) * stats.t.ppf(0.975, len(differences) - 1))
    return {"mean": mean, "low": mean - half, "high": mean + half}


def _rank_correlation(first: th.Tensor, second: th.Tensor, padding: th.Tensor | None) -> float | None:
    """Spearman's, averaged over the observations on which neither map is flat. Any two maps agree on padding."""
    real = th.ones_like(first, dtype=th.bool) if padding is None else ~padding
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", stats.ConstantInputWarning)
        rows = zip(*(each.flatten(1).cpu() for each in (first, second, real)), strict=True)
        each = np.array([stats.spearmanr(a[kept], b[kept]).statistic for a, b, kept in rows])
    return float(np.nanmean(each)) if np.isfinite(each).any() else None


def _untrained(model: Any, seed: int) -> Any:
    """The same architecture, freshly initialised. Not from the training seed, whose start the agent still resembles."""
    th.manual_seed(((getattr(model, "seed", None) or 0) + seed + 1) % 2**32)
    policy = policy_of(model)
    trained = {name: tensor.clone() for name, tensor in policy.state_dict().items()}
    try:
        with th.no_grad():
            # An extractor may hold one module for all its instances, which building initialises afresh.
            fresh = copy.deepcopy(_rebuilt(model))
    finally:
        policy.load_state_dict(trained)
    copy_marks(policy, fresh)
    return fresh.to(policy.device)


def _rebuilt(model: Any) -> Any:
    if not isinstance(model, BaseAlgorithm):
        return type(model)(**model._get_constructor_parameters())
    twin = copy.copy(model)
    # A seed would also reseed the model's environment.
    twin.seed = None
    twin._setup_model()
    return twin.policy


def _batched(sights: Sequence[Sight]) -> Sight:
    def joined(parts: Sequence[Any]) -> Any:
        if isinstance(parts[0], dict):
            return {key: joined([part[key] for part in parts]) for key in parts[0]}
        if isinstance(parts[0], tuple):
            # The actor's LSTM state, whose second axis is the batch.
            return tuple(th.cat(halves, dim=1) for halves in zip(*(part.pi for part in parts), strict=True))
        return None if parts[0] is None else np.concatenate(parts)

    return Sight(sights[0].model, joined([sight.obs for sight in sights]), joined([sight.context for sight in sights]))
