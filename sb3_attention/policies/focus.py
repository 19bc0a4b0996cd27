"""The arguments that every ASF policy takes, and the layers that they describe."""

import warnings
from typing import Any, ClassVar

from gymnasium import spaces
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import nn

from sb3_attention.errors import InputError
from sb3_attention.nn import FocusLayers
from sb3_attention.policies.extractors import TunedCNN
from sb3_attention.policies.spaces import image_keys, is_image
from sb3_attention.policies.tuned import TunedPolicy


class FocusPolicy(TunedPolicy):
    """
    A mixin for the policies that gate.

    :param per_action: ``False`` gives State Attention.
    :param gate_over: ``"positions"`` of conv3's map or ``"features"`` of the extractor's output.
        The default is positions for an image under our own torso.
    :param gate_activation: ``"softmax"`` or ``"sigmoid"``. The default is sigmoid if the observation has an image.
    """

    per_action = True
    can_gate_positions: ClassVar[bool] = True

    def _complete(self, space: spaces.Space, kwargs: dict[str, Any]) -> dict[str, Any]:
        own_torso = kwargs.get("features_extractor_class") is None
        self._choose_torso(space, kwargs)
        has_map = self.can_gate_positions and issubclass(kwargs.get("features_extractor_class", object), TunedCNN)
        normalized = not kwargs.get("normalize_images", True)
        has_image = is_image(space, normalized) or image_keys(space, normalized)

        self.per_action = kwargs.pop("per_action", self.per_action)
        self.gate_activation = kwargs.pop("gate_activation", None) or ("sigmoid" if has_image else "softmax")
        self.gate_over = kwargs.pop("gate_over", None) or ("positions" if has_map and own_torso else "features")
        if self.gate_over not in ("positions", "features"):
            raise InputError(f"gate_over must be 'positions' or 'features', not {self.gate_over!r}.")
        if self.gate_over == "positions":
            if not has_map:
                raise InputError(
                    "gate_over='positions' needs one image under this package's torso, and no LSTM before the gate. "
                    "Use gate_over='features'."
                )
            self._end_torso_at_map(kwargs)
        return kwargs

    @staticmethod
    def _end_torso_at_map(kwargs: dict[str, Any]) -> None:
        """The torso's last layer moves behind the gate."""
        torso_kwargs = kwargs["features_extractor_kwargs"]
        width = torso_kwargs.get("features_dim")
        if kwargs.get("net_arch") is None:
            kwargs["net_arch"] = [width or 512]
        elif width:
            warnings.warn("features_dim is not used: gating positions, the torso ends at its map.", stacklevel=2)
        torso_kwargs["features_dim"] = None
        kwargs.setdefault("activation_fn", nn.ReLU)

    def _make_focus(
        self, extractor: BaseFeaturesExtractor, n_features: int, net_arch: list[int], activation_fn: type[nn.Module]
    ) -> FocusLayers:
        shape = [n_features]
        if self.gate_over == "positions":
            assert isinstance(extractor, TunedCNN)
            channels, height, width = extractor.map_shape
            shape = [height * width, channels]
        return FocusLayers(shape, self.n_outputs, net_arch, activation_fn, self.gate_activation, self.per_action)
