"""A policy as a plain module, for ONNX and ``torch.compile``."""

import math
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch as th
from stable_baselines3.common.type_aliases import PyTorchObs
from stable_baselines3.common.vec_env import VecEnv, unwrap_vec_normalize
from torch import nn

from sb3_attention.errors import InputError
from sb3_attention.files import atomic
from sb3_attention.nn.modes import evaluating, unfused_transformers
from sb3_attention.policies.normalisation import statistics_of, was_normalised
from sb3_attention.policies.spaces import by_key, observation_of, parts_of
from sb3_attention.policies.trained.actions import BestAction, check_acts_by_scores
from sb3_attention.policies.trained.any_count import AnyCount
from sb3_attention.policies.trained.outputs import RecurrentOutputs, outputs_of, policy_of


class ExportablePolicy(nn.Module):
    """
    From a batch of observations to ``scores`` [B, A] and ``value`` [B, 1]. SB3's distributions do not export.

    Scores are logits, Q-values, or the means of continuous actions before squashing or clipping. Observations
    are those of the model's ``observation_space``, so images have their channels first.

    A table of entities may have any number of rows, and a pointer's scores follow that. The policy is fitted to the
    number during the call, so threads must not share it.

    A recurrent policy also takes a ``state`` [B, ``state_size``], which is zero at an episode's start, and gives the next
    one as its last output.

    :param model: An SB3 model or its policy, with or without attention. Like ``predict``,
        this puts the policy in evaluation mode.
    :param normalize: Take raw observations, and normalise them inside. ``True`` takes the statistics of the
        model's ``VecNormalize``. Or give an environment that has one. ``False`` leaves them out without a warning.
    :param action: Add a third output, the action of ``predict(obs, deterministic=True)`` without any mask.
        ``False`` leaves it out without a warning.
    """

    def __init__(self, model: Any, normalize: bool | VecEnv | None = None, action: bool | None = None) -> None:
        super().__init__()
        self.policy = policy_of(model)
        self.heads = outputs_of(self.policy)
        check_acts_by_scores(self.policy)
        self.state_size = math.prod(self.heads.state_shape) if isinstance(self.heads, RecurrentOutputs) else 0
        parts = parts_of(self.policy.observation_space)
        self.image_shapes = {key: part.shape for key, part in parts.items() if len(part.shape) == 3}
        self.any_count = AnyCount(self.policy, self.heads.actor_extractor)
        normalisers = _normalisers(model, normalize, parts)
        self.normalised, self.normalisers = list(normalisers), nn.ModuleList(normalisers.values())
        self.action = BestAction(self.policy) if action else None
        space = self.policy.action_space
        if action is None and self.policy.squash_output and ((space.low != -1).any() or (space.high != 1).any()):
            warnings.warn(
                "This agent's actions are tanh(scores), stretched to their bounds. action=True adds them as an output.",
                stacklevel=2,
            )
        self.to(self.policy.device).eval()

    def forward(self, obs: PyTorchObs, state: th.Tensor | None = None) -> tuple[th.Tensor, ...]:
        if (state is None) == bool(self.state_size):
            raise InputError("A recurrent policy needs a state of shape [batch, state_size], and no other policy takes one.")
        parts = dict(by_key(obs))
        for key, shape in self.image_shapes.items():
            # This also fixes the sizes for the compiler, which fails on a map of symbolic height and width.
            if not th.jit.is_tracing() and (found := tuple(parts[key].shape[1:])) != shape:
                raise InputError(f"The policy takes a batch of observations of shape {shape}, not {found}.")
        for key, normalise in zip(self.normalised, self.normalisers, strict=True):
            parts[key] = normalise(parts[key])
        with self.any_count.fitted(parts) as padded:
            obs = observation_of(padded)
            scores, value, *after = self.heads.both(obs) if state is None else self.heads.step(obs, state)  # type: ignore[attr-defined]
        scores = self.any_count.without_spare(scores, parts)
        return scores, value, *([] if self.action is None else [self.action(scores)]), *after


def export_onnx(model: Any, path: str | Path, normalize: bool | VecEnv | None = None, action: bool | None = None) -> None:
    """
    Write :class:`ExportablePolicy` as one ONNX file that takes any batch size and any number of entities.

    It needs the ``onnx`` extra. The input is ``obs``, or ``obs_KEY`` for each key of a Dict. The outputs are
    ``scores``, ``value`` and, on request, ``action``. A recurrent policy has the further input ``state``, and the last
    output ``next_state``. The model is left as it was.
    """
    with evaluating(policy_of(model)), unfused_transformers(), th.no_grad(), atomic(Path(path)) as partial:
        module = ExportablePolicy(model, normalize, action)
        parts, device, batch = parts_of(module.policy.observation_space), module.policy.device, {0: "batch"}
        # torch would take a batch of one for a constant, and likewise a single row.
        example = {key: th.as_tensor(np.zeros((2, *part.shape), part.dtype), device=device) for key, part in parts.items()}
        axes = dict.fromkeys(parts, batch)
        for key in module.any_count.keys:
            example[key] = example[key].repeat_interleave(2, dim=1)
            axes[key] = batch | {1: f"{key}_rows" if key else "rows"}
        state = {"state": th.zeros(2, module.state_size, device=device)} if module.state_size else {}
        outputs = {"scores": True, "value": True, "action": action, "next_state": state}
        th.onnx.export(
            module,
            (),
            partial,
            kwargs={"obs": observation_of(example), **state},
            input_names=[*("obs" if key is None else f"obs_{key}" for key in parts), *state],
            output_names=[name for name, is_given in outputs.items() if is_given],
            dynamic_shapes={"obs": observation_of(axes), **dict.fromkeys(state, batch)},
            dynamo=True,
            external_data=False,
            verbose=False,
        )


class _Normalise(nn.Module):
    def __init__(self, mean: np.ndarray, std: np.ndarray, limit: float, dtype: th.dtype) -> None:
        super().__init__()
        self.mean, self.std = (nn.Buffer(th.tensor(part, dtype=dtype)) for part in (mean, std))
        self.limit = float(limit)

    def forward(self, obs: th.Tensor) -> th.Tensor:
        return ((obs.to(self.mean.dtype) - self.mean) / self.std).float().clamp(-self.limit, self.limit)


def _normalisers(model: Any, normalize: bool | VecEnv | None, parts: dict[Any, Any]) -> dict[Any, _Normalise]:
    if normalize is None and was_normalised(model):
        warnings.warn(
            "This agent was trained under VecNormalize, so it needs normalised observations. "
            "normalize=True puts the statistics inside.",
            stacklevel=3,
        )
    if not normalize:
        return {}
    wrapper = unwrap_vec_normalize(normalize) if isinstance(normalize, VecEnv) else statistics_of(model)
    if wrapper is None:
        raise InputError("There is no VecNormalize to take the statistics from. Pass it as normalize=, or use load_agent.")
    if not wrapper.norm_obs:
        return {}
    normalisers = {}
    for key, rms in by_key(wrapper.obs_rms).items():
        shape = parts[key].shape if key in parts else ()
        if len(shape) != rms.mean.ndim or np.remainder(shape, rms.mean.shape).any():
            raise InputError(f"These statistics have the shape {rms.mean.shape}, which does not fit the model's observations.")
        if max(frames := np.floor_divide(shape, rms.mean.shape)) > 1:
            warnings.warn(
                "The frames are stacked after VecNormalize. To match the agent at an episode's start, "
                "fill the missing frames with obs_rms.mean, not with zeros.",
                stacklevel=3,
            )
        mean, std = np.tile(rms.mean, frames), np.tile(np.sqrt(rms.var + wrapper.epsilon), frames)
        # Numbers such as timestamps differ only in digits that float32 lacks.
        dtype = th.float64 if parts[key].dtype.itemsize > 4 else th.float32
        normalisers[key] = _Normalise(mean, std, wrapper.clip_obs, dtype)
    return normalisers
