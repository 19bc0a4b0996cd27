"""The options that every ASF policy takes, and the layers that they describe."""

import math
import warnings
from typing import Any

from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import nn

from sb3_attention.errors import InputError
from sb3_attention.nn import FocusLayers
from sb3_attention.policies.migrations import is_loading
from sb3_attention.policies.spaces import image_keys, is_image
from sb3_attention.policies.torsos.cnn import TunedCNN

OPTIONS = ("per_action", "gate_over", "gate_activation", "diversity_coef")
#: 1 GB in float32, and four times that under Adam. Frames of 256x256 need a third of it.
MAX_GATE_WEIGHTS = 250_000_000


def settle(policy: Any, kwargs: dict[str, Any], own_torso: bool, critic_arch: list[int]) -> None:
    """
    Move the gate's options from ``kwargs`` to the policy, with their defaults.

    :param critic_arch: The layers of an off-policy critic behind the torso. Empty if the policy has no such critic.
    """
    space, normalized = kwargs["observation_space"], not kwargs["normalize_images"]
    # An off-policy critic keeps the torso's last layer, so it cannot share a torso that ends at the map.
    has_map = (
        issubclass(kwargs.get("features_extractor_class", object), TunedCNN)
        and "lstm_hidden_size" not in kwargs
        and not (critic_arch and kwargs["share_features_extractor"])
    )
    has_image = has_map or is_image(space, normalized) or image_keys(space, normalized)
    policy.per_action = kwargs.pop("per_action", policy.per_action)
    policy.diversity_coef = float(kwargs.pop("diversity_coef", 0))
    policy.gate_activation = kwargs.pop("gate_activation", None) or ("sigmoid" if has_image else "softmax")
    policy.gate_over = kwargs.pop("gate_over", None) or ("positions" if has_map and own_torso else "features")
    if policy.diversity_coef and not policy.per_action:
        raise InputError("diversity_coef keeps the actions' gates apart, and State Attention has only one. Use 'asf'.")
    if policy.gate_over not in ("positions", "features"):
        raise InputError(f"gate_over must be 'positions' or 'features', not {policy.gate_over!r}.")
    if policy.gate_over == "positions":
        if not has_map:
            raise InputError(
                "gate_over='positions' needs one image under this package's torso, with no LSTM after it and no "
                "off-policy critic sharing it. Use gate_over='features'."
            )
        _move_last_layer_behind_gate(kwargs, critic_arch)


def _move_last_layer_behind_gate(kwargs: dict[str, Any], critic_arch: list[int]) -> None:
    torso_kwargs = kwargs["features_extractor_kwargs"]
    width = torso_kwargs.get("features_dim")
    if critic_arch:
        # The actor gets a torso of its own, in `actor_torso`.
        kwargs.setdefault("net_arch", {"pi": [width or 512], "qf": critic_arch})
        return
    if width and "net_arch" in kwargs:
        warnings.warn("features_dim is not used: gating positions, the torso ends at its map.", stacklevel=2)
    torso_kwargs["features_dim"] = None
    kwargs.setdefault("net_arch", [width or 512])
    kwargs.setdefault("activation_fn", nn.ReLU)


def actor_torso(policy: Any, given: BaseFeaturesExtractor | None) -> BaseFeaturesExtractor | None:
    """For an off-policy actor that gates positions, a torso that ends at the map."""
    if given is not None or policy.gate_over != "positions":
        return given
    return policy.features_extractor_class(
        policy.observation_space, **policy.features_extractor_kwargs | {"features_dim": None}
    )


def layers(policy: Any, extractor: BaseFeaturesExtractor, kwargs: dict[str, Any]) -> FocusLayers:
    """The actor's or the Q-network's. ``kwargs`` hold their ``features_dim`` and ``net_arch``."""
    shape, net_arch = [kwargs["features_dim"]], kwargs["net_arch"]
    if policy.gate_over == "positions":
        assert isinstance(extractor, TunedCNN)
        channels, height, width = extractor.map_shape
        shape = [height * width, channels]
    if not is_loading():
        _check_size(shape, policy.per_action)
    return FocusLayers(shape, policy.n_outputs, net_arch, policy.activation_fn, policy.gate_activation, policy.per_action)


def _check_size(shape: list[int], per_action: bool) -> None:
    """A gate has a weight from every feature to every place that it gates. Over a map, it reads an action's embedding too."""
    over_map = len(shape) == 2
    weights = math.prod(shape) * shape[0] * (2 if over_map and per_action else 1)
    if weights > MAX_GATE_WEIGHTS:
        remedy = (
            "Shrink the image, as ResizeObservation does, or pass gate_over='features'."
            if over_map
            else "Give an image three axes, so that it gets convolutions, or name an extractor that leaves fewer features."
        )
        raise InputError(
            f"A gate over {shape[0]:,} {'positions' if over_map else 'features'} would take {4 * weights / 1e9:.1f} GB, "
            f"and the limit is {4 * MAX_GATE_WEIGHTS / 1e9:.0f} GB. {remedy}"
        )
