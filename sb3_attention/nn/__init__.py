"""The networks' maths as plain torch modules. Nothing here knows of SB3."""

from sb3_attention.nn.asf import FocusGate, FocusLayers, ImageASF, VectorASF
from sb3_attention.nn.diversity import diversity_loss
from sb3_attention.nn.rows import RowLinear
from sb3_attention.nn.self_attention import SelfAttention2d
from sb3_attention.nn.weights import AttentionWeights

__all__ = [
    "AttentionWeights",
    "FocusGate",
    "FocusLayers",
    "ImageASF",
    "RowLinear",
    "SelfAttention2d",
    "VectorASF",
    "diversity_loss",
]
