"""What a policy's scores mean: the decision that they make, and the score that a map is to explain."""

import math
from typing import Any

import numpy as np
import torch as th
from gymnasium import spaces
from torch.nn import functional as F

from sb3_attention.errors import InputError
from sb3_attention.explain.probe import Probe
from sb3_attention.policies.trained.actions import check_acts_by_scores
from sb3_attention.policies.trained.outputs import QOutputs


def decision(probe: Probe, deterministic: bool = False, inputs: th.Tensor | None = None) -> th.Tensor:
    """
    [B, A]: probabilities, or the means of continuous actions.

    :param deterministic: Put all the probability on the best action, as a Q-network always does.
    :param inputs: In place of the probe's own.
    """
    check_acts_by_scores(probe.policy)
    scores, space = probe.outputs(inputs), probe.actions
    if isinstance(space, spaces.Box):
        return scores.tanh() if probe.policy.squash_output else scores
    if isinstance(space, spaces.MultiBinary):
        return (scores > 0).float() if deterministic else scores.sigmoid()
    if probe.masks is not None:
        scores = scores.masked_fill(~probe.masks, th.finfo(scores.dtype).min)
    groups = scores.split(space.nvec.tolist() if isinstance(space, spaces.MultiDiscrete) else probe.n_outputs, dim=1)
    if deterministic or isinstance(probe.heads, QOutputs):
        return th.cat([F.one_hot(group.argmax(dim=1), group.shape[1]) for group in groups], dim=1).float()
    return th.cat([group.softmax(dim=1) for group in groups], dim=1)


def distance(probe: Probe, first: th.Tensor, second: th.Tensor) -> th.Tensor:
    """[B]: between two decisions, the share of probability that moved, or the mean change of a continuous action."""
    if isinstance(space := probe.actions, spaces.Box) and not probe.policy.squash_output:
        # SB3 clips the action, so a move beyond its bounds is none.
        bounds = [th.tensor(bound).to(first).flatten() for bound in (space.low, space.high)]
        first, second = first.clamp(*bounds), second.clamp(*bounds)
    change = (first - second).abs()
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return change.sum(dim=1) / (2 * math.prod(space.shape or ()))
    return change.mean(dim=1)


def each_output(probe: Probe) -> th.Tensor:
    """[B, A, A]: as :func:`choose`, for every output in turn."""
    return th.eye(probe.n_outputs, device=probe.policy.device).expand(probe.size, -1, -1)


def choose(probe: Probe, action: Any = None) -> th.Tensor:
    """[B, 1, A]: the weight of each output in the score to explain. The default is the likeliest action's."""
    if probe.target == "value":
        return each_output(probe)
    if action is None and isinstance(probe.actions, spaces.Box | spaces.MultiBinary):
        # Each output in the direction that it points.
        return th.where(probe.outputs() < 0, -1.0, 1.0)[:, None]
    if action is None:
        return decision(probe, deterministic=True)[:, None]
    index = np.asarray(action).reshape(-1)
    if index.dtype.kind not in "iu" or len(index) not in (1, probe.size) or not np.isin(index, range(probe.n_outputs)).all():
        raise InputError(f"action must be an index from 0 to {probe.n_outputs - 1}, or one for each observation.")
    return F.one_hot(th.tensor(index.tolist(), device=probe.policy.device).expand(probe.size), probe.n_outputs)[
        :, None
    ].float()
