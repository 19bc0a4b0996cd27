"""Comparing a model's tuned paths with the plain ones, on the rollout that it has just collected."""

import contextlib
import copy
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.buffers import DictRolloutBuffer, RolloutBuffer
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm

from sb3_attention.policies.gpu.buffers import DeviceRolloutBuffer
from sb3_attention.policies.gpu.graphs import gradients, worst_error
from sb3_attention.policies.spaces import by_key, observation_of

# The plain form of self-attention stores its N x N weights, and must not set the peak of memory.
_CHUNK = 8


def errors_of(model: OnPolicyAlgorithm, batch_size: int) -> dict[str, float]:
    """
    Relative errors against the policy run layer by layer, eagerly and in float32, and against SB3's buffer.

    ``"gradient"`` takes all parameters together, and ``"parameter"`` the worst one.
    Call it when a rollout has ended. It uses up random numbers.
    """
    policy, buffer = model.policy, model.rollout_buffer
    errors = {"buffer": _buffer_error(buffer, batch_size)} if isinstance(buffer, DeviceRolloutBuffer) else {}
    batch = next(iter(buffer.get(batch_size)))
    actions = batch.actions.long().flatten() if isinstance(model.action_space, spaces.Discrete) else batch.actions
    policy.set_training_mode(True)
    tuned: Any = policy.evaluate_actions(batch.observations, actions)
    tuned_gradients = gradients(tuned, policy)
    policy.set_training_mode(False)
    # That loss term is a mean over the batch.
    size = len(actions) if getattr(policy, "diversity_coef", 0) else _CHUNK
    outputs, plain_gradients = [], [th.zeros_like(each) for each in tuned_gradients]
    with _plainly():
        for part in th.arange(len(actions), device=actions.device).split(size):
            obs = observation_of({key: values[part] for key, values in by_key(batch.observations).items()})
            plain: Any = policy.evaluate_actions(obs, actions[part])
            outputs.append([each.detach().flatten() for each in plain])
            for total, gradient in zip(plain_gradients, gradients(plain, policy), strict=True):
                total += gradient
    expected = [th.cat(each) for each in zip(*outputs, strict=True)]
    return errors | {
        "acting": worst_error([batch.old_values.flatten(), batch.old_log_prob.flatten()], expected[:2]),
        "update": worst_error([each.flatten() for each in tuned], expected),
        "gradient": worst_error([_as_one(tuned_gradients)], [_as_one(plain_gradients)]),
        "parameter": worst_error(tuned_gradients, plain_gradients),
    }


def _as_one(tensors: Sequence[th.Tensor]) -> th.Tensor:
    return th.cat([each.flatten() for each in tensors])


@contextlib.contextmanager
def _plainly() -> Iterator[None]:
    """No fast path runs while a hook watches."""
    with th.nn.modules.module.register_module_forward_hook(lambda *_: None):
        yield


def _buffer_error(buffer: DeviceRolloutBuffer, batch_size: int) -> float:
    twin = copy.copy(buffer)
    # SB3's buffer replaces the arrays in a Dict's observations.
    twin.observations = observation_of(dict(by_key(buffer.observations)))
    stock: Any = DictRolloutBuffer if isinstance(buffer, DictRolloutBuffer) else RolloutBuffer
    state, batches = np.random.get_state(), []
    for minibatches in (buffer.get(batch_size), stock.get(twin, batch_size)):
        np.random.set_state(state)
        obs, *rest = next(minibatches)
        batches.append([*by_key(obs).values(), *rest])
    return max(float((ours != theirs).float().mean()) for ours, theirs in zip(*batches, strict=True))
