"""A policy as a plain module, for ONNX and ``torch.compile``."""

from pathlib import Path
from typing import Any

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.type_aliases import PyTorchObs
from torch import nn

from sb3_attention.errors import InputError
from sb3_attention.policies import heads


class ExportablePolicy(nn.Module):
    """
    From a batch of observations to ``scores`` [B, A] and ``value`` [B, 1]. SB3's distributions do not export.

    Scores are logits, Q-values, or the means of continuous actions before squashing or clipping. Observations
    are those of the model's ``observation_space``, so images have their channels first.

    :param model: A feed-forward SB3 model or its policy, with or without attention. Like ``predict``,
        this puts the policy in evaluation mode.
    """

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.policy = getattr(model, "policy", model)
        heads.extractor_of(self.policy)
        if heads.is_recurrent(self.policy):
            raise InputError("A recurrent policy cannot be exported, as it has a state. Any feed-forward policy can.")
        parts = _parts(self.policy.observation_space)
        self.image_shapes = {key: part.shape for key, part in parts.items() if len(part.shape) == 3}
        self.eval()

    def forward(self, obs: PyTorchObs) -> tuple[th.Tensor, th.Tensor]:
        for key, shape in self.image_shapes.items():
            # This also fixes the sizes for the compiler, which fails on a map of symbolic height and width.
            found = tuple((obs[key] if isinstance(obs, dict) else obs).shape[1:])
            if found != shape:
                raise InputError(f"The policy takes a batch of observations of shape {shape}, not {found}.")
        return heads.scores_and_value(self.policy, obs)


def export_onnx(model: Any, path: str | Path) -> None:
    """
    Write :class:`ExportablePolicy` as one ONNX file that takes any batch size. It needs the ``onnx`` extra.

    The input is ``obs``, or ``obs_KEY`` for each key of a Dict. The outputs are ``scores`` and ``value``.
    """
    module = ExportablePolicy(model)
    space, batch = module.policy.observation_space, {0: th.export.Dim("batch")}
    parts = _parts(space)
    # torch would take a batch of one for a constant.
    example = {
        key: th.as_tensor(np.zeros((2, *part.shape), part.dtype), device=module.policy.device) for key, part in parts.items()
    }
    is_dict = isinstance(space, spaces.Dict)
    with th.no_grad():
        th.onnx.export(
            module,
            (),
            path,
            kwargs={"obs": example if is_dict else example[""]},
            input_names=[f"obs_{key}" for key in parts] if is_dict else ["obs"],
            output_names=["scores", "value"],
            dynamic_shapes={"obs": dict.fromkeys(parts, batch) if is_dict else batch},
            external_data=False,
            verbose=False,
        )


def _parts(space: spaces.Space) -> dict[str, Any]:
    return space.spaces if isinstance(space, spaces.Dict) else {"": space}
