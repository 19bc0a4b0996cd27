"""What every policy shares: the choice of torso, raw pixels, fused Adam and complete saving."""

import inspect
from typing import Any, ClassVar

import torch as th
from gymnasium import spaces
from stable_baselines3.common.policies import BaseModel, BasePolicy
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.type_aliases import PyTorchObs, Schedule

from sb3_attention.errors import InputError
from sb3_attention.policies.compatibility import check_builder
from sb3_attention.policies.extractors import VARIANTS, SelfAttentionCNN, TunedCNN, TunedCombinedExtractor
from sb3_attention.policies.loading import refuse_mismatched_layers
from sb3_attention.policies.precision import set_precision
from sb3_attention.policies.spaces import check_not_misshapen_image, count_outputs, is_image


class RawPixels(BaseModel):
    """
    Hands ``uint8`` pixels to our torso as they are.

    List it after the SB3 class, which reaches ``extract_features`` through ``super()`` in places.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        # Once, because it scans the space's bounds, which torch.compile cannot trace.
        self._scales_pixels = self.normalize_images and is_image_space(self.observation_space)

    def extract_features(self, obs: PyTorchObs, features_extractor: BaseFeaturesExtractor) -> th.Tensor:
        # A subclass with its own `forward` expects SB3's floats.
        if (
            type(features_extractor).forward is TunedCNN.forward
            and isinstance(obs, th.Tensor)
            and obs.dtype == th.uint8
            and self._scales_pixels
        ):
            return features_extractor(obs)
        return super().extract_features(obs, features_extractor)


class TunedPolicy(BasePolicy):
    """
    A mixin, listed before the SB3 policy class whose arguments it takes.

    :param precision: ``"bf16"`` runs updates under autocast.
    """

    #: Which algorithms can train it. See ``Algorithm.family``.
    family: ClassVar[str] = ""
    #: The self-attention variant, unless ``features_extractor_kwargs`` names another.
    variant: ClassVar[str | None] = None
    #: The default ``net_arch`` on images. SB3 gives it to ``NatureCNN`` alone, and not to subclasses.
    cnn_net_arch: ClassVar[tuple[int, ...]] = ()

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        lr_schedule: Schedule | None = None,
        *args: Any,
        **kwargs: Any,
    ) -> None:
        check_builder(self, kwargs)
        # Only after that check, because ARS passes no schedule.
        if lr_schedule is None:
            raise TypeError(f"{type(self).__name__} needs an lr_schedule.")
        self.n_outputs = count_outputs(action_space)
        sb3_init = super().__init__
        names = list(inspect.signature(sb3_init).parameters)[3:]
        self._arguments = dict(**dict(zip(names[: len(args)], args, strict=True)), **kwargs)
        kwargs = dict(self._arguments)
        self.precision = kwargs.pop("precision", "fp32")
        sb3_init(observation_space, action_space, lr_schedule, **self._complete(observation_space, kwargs))
        set_precision(self, self.precision)
        refuse_mismatched_layers(self)
        for module in self.modules():
            if hasattr(module, "optimizer"):
                _fuse(module.optimizer)

    def _complete(self, space: spaces.Space, kwargs: dict[str, Any]) -> dict[str, Any]:
        """Fill in the arguments for SB3's constructor."""
        if gated := kwargs.keys() & {"per_action", "gate_over", "gate_activation", "diversity_coef"}:
            raise InputError(
                f"{type(self).__name__} has no gate for {', '.join(sorted(gated))} to set. Use 'asf' or 'san-asf'."
            )
        self._choose_torso(space, kwargs)
        self._default_net_arch(kwargs)
        return kwargs

    def _default_net_arch(self, kwargs: dict[str, Any]) -> None:
        if kwargs.get("net_arch") is None and issubclass(kwargs.get("features_extractor_class", object), TunedCNN):
            kwargs["net_arch"] = list(self.cnn_net_arch)

    def _choose_torso(self, space: spaces.Space, kwargs: dict[str, Any]) -> None:
        # A copy, because SB3 writes to it.
        torso_kwargs = kwargs["features_extractor_kwargs"] = dict(kwargs.get("features_extractor_kwargs") or {})
        if variant := torso_kwargs.pop("variant", None) or self.variant:
            torso_kwargs["variant"] = variant
        named = kwargs.pop("features_extractor_class", None)
        if named is not None:
            if torso_kwargs.get("variant") in VARIANTS and not issubclass(named, SelfAttentionCNN | TunedCombinedExtractor):
                raise InputError(
                    f"features_extractor_class={named.__name__} would replace the self-attention that was asked for. "
                    "Leave it out, or use 'asf' or 'baseline', which work over any extractor."
                )
            kwargs["features_extractor_class"] = named
        elif isinstance(space, spaces.Dict):
            kwargs["features_extractor_class"] = TunedCombinedExtractor
        elif "variant" in torso_kwargs:
            kwargs["features_extractor_class"] = SelfAttentionCNN
        elif is_image(space, not kwargs.get("normalize_images", True)):
            kwargs["features_extractor_class"] = TunedCNN
        else:
            check_not_misshapen_image(space)

    def _get_constructor_parameters(self) -> dict[str, Any]:
        # SB3's own list leaves some arguments out.
        spaces = {"observation_space": self.observation_space, "action_space": self.action_space}
        return {**spaces, "lr_schedule": self._dummy_schedule, **self._arguments}


def _fuse(optimizer: Any) -> None:
    """Switch Adam to its fused kernel, unless the user chose a kernel. Every other setting stays."""
    if type(optimizer) is th.optim.Adam:
        for group in (optimizer.defaults, *optimizer.param_groups):
            if group["fused"] is None and group["foreach"] is None and not group["differentiable"]:
                group["fused"] = True
