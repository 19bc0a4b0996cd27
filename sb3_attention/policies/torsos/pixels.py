"""Handing ``uint8`` pixels straight to our torso, which saves SB3's float copy of the batch."""

from typing import Any

import torch as th
from stable_baselines3.common.policies import BaseModel
from stable_baselines3.common.type_aliases import PyTorchObs

from sb3_attention.nn.watching import is_watched
from sb3_attention.policies.torsos.cnn import TunedCNN
from sb3_attention.policies.torsos.tokens import TokenAttention, TokenTorso


def features_of(policy: Any, obs: PyTorchObs, extractor: Any) -> th.Tensor:
    """What one of the policy's extractors makes of an observation."""
    is_bytes = isinstance(obs, th.Tensor) and obs.dtype == th.uint8
    if is_bytes and policy.normalize_images and _scales_pixels(extractor):
        return extractor(obs)
    return BaseModel.extract_features(policy, obs, extractor)


def _scales_pixels(extractor: Any) -> bool:
    """A hook or another ``forward`` expects SB3's floats."""
    if is_watched(extractor) or "forward" in vars(extractor):
        return False
    if type(extractor) in (TokenTorso, TokenAttention):
        return extractor.whole is not None and _scales_pixels(extractor.whole)
    return type(extractor).forward is TunedCNN.forward and extractor.takes_pixels
