"""Putting layers that give a row for each action into an off-policy actor or Q-network."""

from collections.abc import Callable
from typing import Any

from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import nn

from sb3_attention.nn import FocusLayers
from sb3_attention.nn.queries import QueryLayers

RowLayers = FocusLayers | QueryLayers


def network_kwargs(
    policy: Any, layers: Callable[..., RowLayers], kwargs: dict[str, Any], extractor: BaseFeaturesExtractor | None = None
) -> dict[str, Any]:
    """With these, SB3 builds just the output layers, and ours go before them."""
    kwargs = policy._update_features_extractor(kwargs, extractor)
    focus = layers(policy, kwargs["features_extractor"], kwargs)
    return kwargs | {"features_dim": focus.latent_dim, "net_arch": [], "focus": focus}


def by_rows(output: Any, layers: RowLayers) -> Any:
    """An output layer, alone or with an activation after it, made to read what ``layers`` give."""
    if isinstance(output, nn.Sequential):
        return nn.Sequential(*(by_rows(each, layers) for each in output))
    return layers.output_layer(output) if isinstance(output, nn.Linear) else output
