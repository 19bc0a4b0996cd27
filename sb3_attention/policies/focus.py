"""The arguments that every ASF policy takes, and the layers that they describe."""

import warnings
from typing import Any

from gymnasium import spaces
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import nn

from sb3_attention.errors import InputError
from sb3_attention.nn import FocusLayers, RowLinear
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
    :param diversity_coef: The weight of :func:`~sb3_attention.nn.diversity_loss`. The authors' code uses 0.1.
    """

    per_action = True

    def _can_gate_positions(self, kwargs: dict[str, Any]) -> bool:
        return True

    def _complete(self, space: spaces.Space, kwargs: dict[str, Any]) -> dict[str, Any]:
        own_torso = kwargs.get("features_extractor_class") is None
        self._choose_torso(space, kwargs)
        has_map = self._can_gate_positions(kwargs) and issubclass(kwargs.get("features_extractor_class", object), TunedCNN)
        normalized = not kwargs.get("normalize_images", True)
        has_image = is_image(space, normalized) or image_keys(space, normalized)

        self.per_action = kwargs.pop("per_action", self.per_action)
        self.diversity_coef = float(kwargs.pop("diversity_coef", None) or 0)
        if self.diversity_coef and not self.per_action:
            raise InputError("diversity_coef keeps the actions' gates apart, and State Attention has only one. Use 'asf'.")
        self.gate_activation = kwargs.pop("gate_activation", None) or ("sigmoid" if has_image else "softmax")
        self.gate_over = kwargs.pop("gate_over", None) or ("positions" if has_map and own_torso else "features")
        if self.gate_over not in ("positions", "features"):
            raise InputError(f"gate_over must be 'positions' or 'features', not {self.gate_over!r}.")
        if self.gate_over == "positions":
            if not has_map:
                raise InputError(
                    "gate_over='positions' needs one image under this package's torso, with no LSTM after it and no "
                    "off-policy critic sharing it. Use gate_over='features'."
                )
            self._end_torso_at_map(kwargs)
        elif self.cnn_net_arch:
            self._default_net_arch(kwargs)
        return kwargs

    def _end_torso_at_map(self, kwargs: dict[str, Any]) -> None:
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

    def _make_network(
        self, network_class: type["FocusedNetwork"], kwargs: dict[str, Any], extractor: BaseFeaturesExtractor | None = None
    ) -> Any:
        """SB3 builds just the output layers of an off-policy actor or Q-network, and ours go before them."""
        kwargs = self._update_features_extractor(kwargs, extractor)
        focus = self._make_focus(
            kwargs["features_extractor"], kwargs["features_dim"], kwargs["net_arch"], kwargs["activation_fn"]
        )
        return network_class(**{**kwargs, "features_dim": focus.latent_dim, "net_arch": []}, focus=focus).to(self.device)


class FocusedNetwork(BasePolicy):
    """A mixin for SB3's off-policy actors and Q-networks, which can be saved and loaded on their own."""

    def __init__(self, *args: Any, focus: FocusLayers, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._install(focus)

    def _install(self, focus: FocusLayers) -> None:
        raise NotImplementedError

    def _get_constructor_parameters(self) -> dict[str, Any]:
        focus = next(module for module in self.modules() if isinstance(module, FocusLayers))
        return {**super()._get_constructor_parameters(), "focus": focus}


def by_rows(output: Any) -> Any:
    """An output layer, alone or with an activation after it, made to read a row for each action."""
    if isinstance(output, nn.Sequential):
        return nn.Sequential(*map(by_rows, output))
    return RowLinear.sharing(output) if isinstance(output, nn.Linear) else output
