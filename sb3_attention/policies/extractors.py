"""The Atari torso, with and without self-attention."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch as th
from gymnasium import spaces
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor, CombinedExtractor, NatureCNN
from torch import nn
from torch.nn import functional as F

from sb3_attention.errors import InputError
from sb3_attention.nn import SelfAttention2d
from sb3_attention.policies.loading import refuse_mismatched_layers
from sb3_attention.policies.spaces import check_image, check_image_keys, image_keys, image_shape, is_channels_first
from sb3_attention.registry import normalise_name


class Variant(NamedTuple):
    """Which convolutions a block follows, and how it joins the map."""

    after: tuple[str, ...]
    gain: float = 1.0
    residual: bool = True


VARIANTS = {
    "san": Variant(("conv1",)),
    "ssan": Variant(("conv1",), gain=2.0),
    "sadn": Variant(("conv1", "conv2")),
    "ssadn": Variant(("conv1", "conv2"), gain=2.0),
    "psan": Variant(("conv1",), residual=False),
    "psadn": Variant(("conv1", "conv2"), residual=False),
}


class TunedCNN(NatureCNN):
    """
    The function and the parameter names of SB3's ``NatureCNN``, computed channels-last.

    It takes images as SB3 hands them over, or raw ``uint8`` pixels, which it scales itself.

    :param features_dim: The width of the last layer. ``None`` ends the torso at conv3's map,
        flattened with each position's channels together.
    :param normalized_image: Whether the images are already normalised. SB3 sets it from ``normalize_images``.
    """

    def __init__(
        self, observation_space: spaces.Space, features_dim: int | None = 512, normalized_image: bool = False
    ) -> None:
        check_image(observation_space)
        assert isinstance(observation_space, spaces.Box)
        channels, height, width = image_shape(observation_space)
        self.channels_first = is_channels_first(observation_space)
        self.map_shape = (64, (height - 28) // 8, (width - 28) // 8)
        n_flatten = 64 * self.map_shape[1] * self.map_shape[2]
        # NatureCNN's own constructor would build a last layer that may not be wanted.
        BaseFeaturesExtractor.__init__(self, observation_space, features_dim or n_flatten)
        self.cnn = nn.Sequential(
            nn.Conv2d(channels, 32, kernel_size=8, stride=4),
            nn.ReLU(inplace=True),
            nn.Conv2d(32, 64, kernel_size=4, stride=2),
            nn.ReLU(inplace=True),
            nn.Conv2d(64, 64, kernel_size=3, stride=1),
            nn.ReLU(inplace=True),
        )
        self.linear = nn.Sequential(*([nn.Linear(n_flatten, features_dim), nn.ReLU(inplace=True)] if features_dim else []))
        self.attention = nn.ModuleDict()
        refuse_mismatched_layers(self)

    def forward(self, observations: th.Tensor) -> th.Tensor:
        _, relu1, conv2, relu2, conv3, relu3 = self.cnn
        x = self._attend("conv1", relu1(self._conv1(observations)))
        x = self._attend("conv2", relu2(conv2(x)))
        x = relu3(conv3(x))
        return self.linear(x.flatten(1)) if self.linear else x.permute(0, 2, 3, 1).flatten(1)

    def _conv1(self, images: th.Tensor) -> th.Tensor:
        conv = self.cnn[0]
        assert isinstance(conv, nn.Conv2d)
        # Scaling 8,000 weights is the same as scaling 7 million pixels.
        weight = conv.weight / 255 if images.dtype == th.uint8 else conv.weight
        # Only activations go channels-last. Such weights would break fused Adam and `parameters_to_vector`.
        if self.channels_first:
            last = images.permute(0, 2, 3, 1)
            # Stacking is twice as fast as torch's own change of layout.
            images = last if last.is_contiguous() else th.stack(images.unbind(1), dim=-1)
        # Straight to autocast's type, which would otherwise cost a second copy of the batch.
        device = images.device.type
        dtype = th.get_autocast_dtype(device) if th.is_autocast_enabled(device) else weight.dtype
        return F.conv2d(images.to(dtype).permute(0, 3, 1, 2), weight, conv.bias, conv.stride)

    def _attend(self, after: str, x: th.Tensor) -> th.Tensor:
        return self.attention[after](x) if after in self.attention else x


class SelfAttentionCNN(TunedCNN):
    """
    ``NatureCNN`` with the self-attention of Manchin et al. 2019, for any SB3 algorithm that takes images.

    SB3 gives every extractor but ``NatureCNN`` itself 64x64 heads: pass ``net_arch=[]`` for the paper's.

    :param variant: ``"san"``, ``"ssan"``, ``"sadn"``, ``"ssadn"``, ``"psan"`` or ``"psadn"``.
    :param inner_channels: The width inside each block. The default is half of the block's channels.
    :param scale: A factor on the attention logits.
    :param zero_init: Start each block as the identity. Not for the two pure variants.
    """

    def __init__(
        self,
        observation_space: spaces.Space,
        features_dim: int | None = 512,
        normalized_image: bool = False,
        variant: str = "san",
        inner_channels: int | None = None,
        scale: float = 1.0,
        zero_init: bool = False,
    ) -> None:
        if normalise_name(variant) not in VARIANTS:
            raise InputError(f"Unknown variant {variant!r}. The variants are: {', '.join(VARIANTS)}.")
        super().__init__(observation_space, features_dim, normalized_image)
        self.variant = normalise_name(variant)
        after, gain, residual = VARIANTS[self.variant]
        for name, channels in zip(after, (32, 64), strict=False):
            self.attention[name] = SelfAttention2d(channels, inner_channels, scale, gain, residual, zero_init)


class TunedCombinedExtractor(CombinedExtractor):
    """
    SB3's extractor for Dict observations, with our torso for each image key.

    :param variant: A :class:`SelfAttentionCNN` variant, or ``None`` for no attention.
    :param attention_kwargs: Further arguments of :class:`SelfAttentionCNN`.
    """

    def __init__(
        self,
        observation_space: spaces.Dict,
        cnn_output_dim: int = 256,
        normalized_image: bool = False,
        variant: str | None = None,
        **attention_kwargs: Any,
    ) -> None:
        images = image_keys(observation_space, normalized_image)
        if variant:
            check_image_keys(observation_space, normalized_image)
        if unknown := attention_kwargs.keys() - ({"inner_channels", "scale", "zero_init"} if variant else set()):
            raise InputError(
                f"The extractor for a Dict does not take {', '.join(sorted(unknown))}. Its width is cnn_output_dim."
            )
        torso: Callable[..., TunedCNN] = SelfAttentionCNN if variant else TunedCNN
        kwargs = {**attention_kwargs, "variant": variant} if variant else attention_kwargs
        extractors, size = {}, 0
        for key, part in observation_space.spaces.items():
            extractors[key] = torso(part, cnn_output_dim, normalized_image, **kwargs) if key in images else nn.Flatten()
            size += cnn_output_dim if key in images else spaces.flatdim(part)
        BaseFeaturesExtractor.__init__(self, observation_space, size)
        self.extractors = nn.ModuleDict(extractors)
