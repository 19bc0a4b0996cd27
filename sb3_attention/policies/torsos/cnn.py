"""The convolutional torso, with and without self-attention."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor, CombinedExtractor, NatureCNN
from torch import nn

from sb3_attention.errors import InputError
from sb3_attention.nn import SelfAttention2d
from sb3_attention.nn.grid import grid_convolutions
from sb3_attention.nn.precision import in_bfloat16
from sb3_attention.nn.products import linear_layer
from sb3_attention.nn.watching import is_plain, is_watched
from sb3_attention.policies.loading import refuse_mismatched_layers
from sb3_attention.policies.spaces import attended_keys, check_image, count_axes, image_keys, to_channels_first
from sb3_attention.policies.torsos.axes import ChannelsFirst, channels_first_by_key, image_layout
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


class _FlattenPositions(nn.Module):
    """[B, C, h, w] -> [B, h * w * C], with each position's channels together."""

    def forward(self, x: th.Tensor) -> th.Tensor:
        return x.permute(0, 2, 3, 1).flatten(1)


class _AroundBlocks(nn.Sequential):
    """Convolutions with self-attention between them. Saved models fix its layers' names, so it cannot hold the blocks."""

    def forward(self, input: th.Tensor, blocks: nn.ModuleDict | None = None) -> th.Tensor:
        # A slice keeps the layers' names.
        if blocks is None and _BLOCK_AFTER.keys() & list(self._modules)[:-1]:
            raise InputError("`cnn` alone would skip the self-attention between its layers. Call the extractor itself.")
        for name, layer in zip(self._modules, self, strict=True):
            input = layer(input)
            if blocks and _BLOCK_AFTER.get(name, "") in blocks:
                input = blocks[_BLOCK_AFTER[name]](input)
        return input


# By the name of a layer in `cnn`.
_BLOCK_AFTER = {"1": "conv1", "3": "conv2"}
_PLAIN_LAYERS = [nn.Conv2d, nn.ReLU] * 3


class TunedCNN(NatureCNN):
    """
    The function and the parameter names of SB3's ``NatureCNN``, computed channels-last.

    It takes images as SB3 hands them over, or raw ``uint8`` pixels, which it scales itself.

    :param features_dim: The width of the last layer. ``None`` ends the torso at conv3's map,
        flattened with each position's channels together.
    :param normalized_image: Whether the images are already normalised. SB3 sets it from ``normalize_images``.
    :param channels_first: Whether the environment's observation has its channels first. Most shapes settle that.
    """

    #: Whether it runs under autocast in training mode.
    uses_bf16 = False
    #: Whether it has :class:`GridCNN`'s convolutions, as it does for anything smaller than 36x36.
    reads_grid = False

    def __init__(
        self,
        observation_space: spaces.Space,
        features_dim: int | None = 512,
        normalized_image: bool = False,
        channels_first: bool | None = None,
    ) -> None:
        # Once, because it scans the space's bounds, which torch.compile cannot trace.
        self.takes_pixels = is_image_space(observation_space)
        if not (self.reads_grid and count_axes(observation_space) in (2, 3)):
            check_image(observation_space)
        stated = channels_first_by_key(observation_space, channels_first).get(None)
        self.axes, is_grid = image_layout(observation_space, stated, normalized_image, self.reads_grid)
        self.reads_grid = self.reads_grid or is_grid
        convolutions, self.map_shape = self._convolutions(observation_space, normalized_image)
        n_flatten = math.prod(self.map_shape)
        # NatureCNN's own constructor would build a last layer that may not be wanted.
        BaseFeaturesExtractor.__init__(self, observation_space, features_dim or n_flatten)
        self.cnn = nn.Sequential(
            *(layer for convolution in convolutions for layer in (convolution, nn.ReLU())),
            nn.Flatten() if features_dim else _FlattenPositions(),
        )
        self.linear = nn.Sequential(*([linear_layer(n_flatten, features_dim), nn.ReLU()] if features_dim else []))
        self.attention = nn.ModuleDict()
        refuse_mismatched_layers(self)

    def _convolutions(self, space: Any, normalized_image: bool) -> tuple[list[nn.Conv2d], tuple[int, int, int]]:
        _, channels, height, width = to_channels_first(th.empty(1, *space.shape, device="meta"), self.axes).shape
        if self.reads_grid:
            holds_codes = isinstance(space, spaces.Box) and np.issubdtype(space.dtype, np.integer) and space.high.max() > 1
            unit = 255 if self.takes_pixels and not normalized_image else 1
            return grid_convolutions((channels, height, width), unit if holds_codes else None)
        layers = [nn.Conv2d(channels, 32, 8, stride=4), nn.Conv2d(32, 64, 4, stride=2), nn.Conv2d(64, 64, 3)]
        return layers, (64, (height - 28) // 8, (width - 28) // 8)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "channels_first" in state:
            self.axes = "CHW" if state["channels_first"] else "HWC"
        # `q_net.save` and `actor.save` pickle whole modules. The first release's end at the map, and work in place.
        if isinstance(self.cnn[-1], nn.ReLU):
            for layer in (layer for layer in self.modules() if isinstance(layer, nn.ReLU)):
                layer.inplace = False
            self.takes_pixels = is_image_space(self._observation_space)
            last = nn.Flatten() if self.linear else _FlattenPositions()
            self.cnn = (_AroundBlocks if self.attention else nn.Sequential)(*self.cnn, last)

    def forward(self, observations: th.Tensor) -> th.Tensor:
        *layers, _ = self.cnn
        may_skip = len(layers) == len(_PLAIN_LAYERS) and all(map(is_plain, layers, _PLAIN_LAYERS)) and not is_watched(self.cnn)
        forward = self._channels_last if may_skip and not self.reads_grid else self._layer_by_layer
        return in_bfloat16(forward, observations) if self.uses_bf16 and self.training else forward(observations)

    def _layer_by_layer(self, images: th.Tensor) -> th.Tensor:
        """As ``NatureCNN`` does it, so that hooks get what they would get there."""
        x = to_channels_first(images, self.axes)
        if x.dtype == th.uint8:
            x = x.to(next(self.parameters()).dtype) / 255
        if not self.attention:
            return self.linear(self.cnn(x))
        # A user may have put a Sequential of their own in its place.
        cnn = self.cnn if isinstance(self.cnn, _AroundBlocks) else _AroundBlocks(*self.cnn)
        return self.linear(cnn(x, blocks=self.attention))

    def _channels_last(self, images: th.Tensor) -> th.Tensor:
        conv1, _, conv2, _, conv3, _, flatten = self.cnn
        assert isinstance(conv1, nn.Conv2d)
        x = self._attend("conv1", self._from_pixels(conv1, images).relu_())
        x = self._attend("conv2", conv2(x).relu_())
        return self.linear(flatten(conv3(x).relu_()))

    def _from_pixels(self, conv: nn.Conv2d, images: th.Tensor) -> th.Tensor:
        # Scaling 8,000 weights is the same as scaling 7 million pixels.
        weight = conv.weight / 255 if images.dtype == th.uint8 else conv.weight
        images = to_channels_first(images, self.axes)
        # Only activations go channels-last. Such weights would break fused Adam and `parameters_to_vector`.
        last = images.permute(0, 2, 3, 1)
        # Stacking is twice as fast as torch's own change of layout.
        images = last if last.is_contiguous() else th.stack(images.unbind(1), dim=-1)
        # Straight to autocast's type, which would otherwise cost a second copy of the batch.
        device = images.device.type
        dtype = th.get_autocast_dtype(device) if th.is_autocast_enabled(device) else weight.dtype
        return conv._conv_forward(images.to(dtype).permute(0, 3, 1, 2), weight, conv.bias)

    def _attend(self, after: str, x: th.Tensor) -> th.Tensor:
        return self.attention[after](x) if after in self.attention else x


class GridCNN(TunedCNN):
    """
    The torso for small grids, such as MiniGrid's and MinAtar's: a 1x1 convolution, then two 3x3 that keep the cells.

    A grid has two axes, or three with its channels first or last. The arguments are :class:`TunedCNN`'s.
    """

    reads_grid = True


class SelfAttentionCNN(TunedCNN):
    """
    ``NatureCNN`` with the self-attention of Manchin et al. 2019, for any SB3 algorithm that takes images.

    SB3 gives every extractor but ``NatureCNN`` itself 64x64 heads: pass ``net_arch=[]`` for the paper's.

    :param variant: ``"san"``, ``"ssan"``, ``"sadn"``, ``"ssadn"``, ``"psan"`` or ``"psadn"``.
    :param inner_channels: The width inside each block. The default is half of the block's channels.
    :param scale: A factor on the attention logits.
    :param zero_init: Start each block as the identity. Not for the two pure variants.
    :param channels_first: Whether the environment's observation has its channels first. Most shapes settle that.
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
        channels_first: bool | None = None,
    ) -> None:
        if normalise_name(variant) not in VARIANTS:
            raise InputError(f"Unknown variant {variant!r}. The variants are: {', '.join(VARIANTS)}.")
        super().__init__(observation_space, features_dim, normalized_image, channels_first)
        self.variant = normalise_name(variant)
        after, gain, residual = VARIANTS[self.variant]
        convolutions = (layer for layer in self.cnn if isinstance(layer, nn.Conv2d))
        for name, convolution in zip(after, convolutions, strict=False):
            self.attention[name] = SelfAttention2d(convolution.out_channels, inner_channels, scale, gain, residual, zero_init)
        self.cnn = _AroundBlocks(*self.cnn)


class TunedCombinedExtractor(CombinedExtractor):
    """
    SB3's extractor for Dict observations, with our torso for each image key.

    :param variant: A :class:`SelfAttentionCNN` variant, or ``None`` for no attention.
    :param channels_first: As in :class:`TunedCNN`, or by key.
    :param attention_kwargs: Further arguments of :class:`SelfAttentionCNN`.
    """

    def __init__(
        self,
        observation_space: spaces.Dict,
        cnn_output_dim: int = 256,
        normalized_image: bool = False,
        variant: str | None = None,
        channels_first: ChannelsFirst = None,
        **attention_kwargs: Any,
    ) -> None:
        images = (attended_keys if variant else image_keys)(observation_space, normalized_image)
        if unknown := attention_kwargs.keys() - ({"inner_channels", "scale", "zero_init"} if variant else set()):
            raise InputError(
                f"The extractor for a Dict does not take {', '.join(sorted(unknown))}. Its width is cnn_output_dim."
            )
        torso: Callable[..., TunedCNN] = SelfAttentionCNN if variant else TunedCNN
        kwargs = {**attention_kwargs, "variant": variant} if variant else attention_kwargs
        stated = channels_first_by_key(observation_space, channels_first)
        extractors, size = {}, 0
        for key, part in observation_space.spaces.items():
            own = kwargs | {"channels_first": stated.get(key)}
            extractors[key] = torso(part, cnn_output_dim, normalized_image, **own) if key in images else nn.Flatten()
            size += cnn_output_dim if key in images else spaces.flatdim(part)
        BaseFeaturesExtractor.__init__(self, observation_space, size)
        self.extractors = nn.ModuleDict(extractors)
