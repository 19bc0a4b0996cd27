"""Does a map reflect the decision, and does the agent use its attention?"""

import contextlib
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
from torch.nn import functional as F

from sb3_attention.explain import maps, weights
from sb3_attention.explain.play import Sight, play
from sb3_attention.explain.probe import Probe
from sb3_attention.zoo.agent import Agent
from sb3_attention.zoo.evaluation import play_episodes

FRACTIONS = (0.0, 0.05, 0.1, 0.2, 0.3, 0.5, 0.75, 1.0)
# Neighbouring steps are nearly the same observation.
SAMPLE_EVERY = 10
# A change in the decision below this is called small, and a rank correlation above this is called alike.
SMALL_CHANGE, ALIKE = 0.05, 0.5


def check(
    agent: Agent,
    samples: int = 100,
    episodes: int = 10,
    max_steps: int = 5000,
    seed: int = 0,
    key: str | None = None,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
) -> dict[str, Any]:
    """
    :param samples: The number of observations from the agent's own play on which maps and decisions are compared.
    :param episodes: The number of episodes behind each return.
    :param max_steps: The step at which an episode is cut short.
    """
    with contextlib.closing(play([agent], seed, render=False)) as game:  # type: ignore[type-var]
        sights = [step.sights[0] for step in itertools.islice(game, 0, samples * SAMPLE_EVERY, SAMPLE_EVERY)]
    sight = _batched(sights)
    probe, untrained = sight.probe(key=key), Sight(_untrained(agent, seed), sight.obs, sight.context).probe(key=key)
    methods, knock_outs = maps.available_methods(probe), weights.knock_outs(probe.policy)
    result: dict[str, Any] = {"model": str(agent.path), "env": agent.env_id, "policy": agent.name, "samples": samples}
    result |= {"episodes": episodes, "fractions": list(FRACTIONS), "methods": {}, "knock_outs": {}}
    ticks = itertools.count(1)
    total = len(methods) + len(knock_outs) + bool(knock_outs)

    with probe.undisturbed(), untrained.undisturbed():
        choice, decision = probe.choose(), probe.decision(probe.outputs())
        # Deleting means nothing for a one-hot observation.
        random = deletion(probe, _random_maps(probe, seed)) if "perturbation" in methods else None
        for method in methods:
            ours, theirs = (maps.saliency_of(each, method, choice) for each in (probe, untrained))
            result["methods"][method] = {"untrained_correlation": _rank_correlation(ours, theirs)}
            if random is not None:
                result["methods"][method] |= _against_random(deletion(probe, ours), random)
            on_progress(next(ticks), total)
        if knock_outs:
            intact = play_episodes(agent, episodes, seed, max_steps)
            result["returns"] = intact
            on_progress(next(ticks), total)
        for name in knock_outs:
            with weights.knocked_out(probe.policy, name):
                change = _distance(probe, decision, probe.decision(probe.outputs()))
                returns = play_episodes(agent, episodes, seed, max_steps)
            result["knock_outs"][name] = {
                "decision_change": float(change.mean()),
                "returns": returns,
                "return_change": _interval(np.subtract(returns, intact)),
            }
            on_progress(next(ticks), total)
    return result | {"verdict": _verdict(result["knock_outs"])}


def deletion(probe: Probe, saliency: th.Tensor) -> np.ndarray:
    """
    [B, fractions]: how far the decision moves as the most salient part of the input is deleted.

    A deleted value becomes its mean over the batch, which removes what moves and keeps the background.
    """
    inputs = (probe.images if probe.is_image else probe.inputs).float()
    # Grad-CAM is zero over large areas. Break ties at random, not in reading order.
    values = saliency.flatten(1)
    shuffle = th.randperm(values.shape[1], generator=th.Generator().manual_seed(0))
    ranks = shuffle[values[:, shuffle].argsort(dim=1, descending=True, stable=True)].argsort(dim=1)
    ranks = ranks.reshape(probe.size, 1, *inputs.shape[2:]) if probe.is_image else ranks.reshape(inputs.shape)
    decision, changes = probe.decision(probe.outputs()), []
    for fraction in FRACTIONS:
        deleted = th.where(ranks < round(fraction * values.shape[1]), inputs.mean(dim=0), inputs)
        changes.append(_distance(probe, decision, probe.decision(probe.outputs(deleted))))
    return th.stack(changes, dim=1).numpy()


def _distance(probe: Probe, first: th.Tensor, second: th.Tensor) -> th.Tensor:
    """[B]: the share of probability that moved, or the mean change of a continuous action."""
    space, change = probe.actions, (first - second).abs()
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return change.sum(dim=1) / (2 * math.prod(space.shape or ()))
    return change.mean(dim=1)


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


def _rank_correlation(first: th.Tensor, second: th.Tensor) -> float | None:
    """Spearman's, averaged over the observations on which neither map is flat."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", stats.ConstantInputWarning)
        each = np.array([stats.spearmanr(a, b).statistic for a, b in zip(first.flatten(1), second.flatten(1), strict=True)])
    return float(np.nanmean(each)) if np.isfinite(each).any() else None


def _untrained(agent: Agent, seed: int) -> Any:
    """The same architecture, freshly initialised. Not from the training seed, whose start the agent still resembles."""
    twin = copy.copy(agent.model)
    twin.seed = ((agent.model.seed or 0) + seed + 1) % 2**32
    twin._setup_model()
    return twin


def _batched(sights: Sequence[Sight]) -> Sight:
    def joined(parts: Sequence[Any]) -> Any:
        if isinstance(parts[0], dict):
            return {key: joined([part[key] for part in parts]) for key in parts[0]}
        if isinstance(parts[0], tuple):
            # The actor's LSTM state, whose second axis is the batch.
            return tuple(th.cat(halves, dim=1) for halves in zip(*(part.pi for part in parts), strict=True))
        return None if parts[0] is None else np.concatenate(parts)

    return Sight(sights[0].model, joined([sight.obs for sight in sights]), joined([sight.context for sight in sights]))


def _verdict(knock_outs: dict[str, Any]) -> str:
    if not knock_outs:
        return "This agent has no attention to use."
    harmful = [name for name, found in knock_outs.items() if found["return_change"]["high"] < 0]
    if harmful:
        return f"Yes: its return falls with {' and with '.join(weights.KNOCK_OUTS[name] for name in harmful)}."
    if max(found["decision_change"] for found in knock_outs.values()) >= SMALL_CHANGE:
        return "Partly: its attention changes its decisions, but these episodes show no loss of return without it."
    return "No sign of it: without its attention it decides much the same, and these episodes show no loss of return."
