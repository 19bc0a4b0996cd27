"""Convolutions for grids that are too small for the Atari torso's strides."""

import torch as th
from torch import nn

#: MiniGrid's codes run up to 10.
CODES = 12
CHANNELS = 32
#: A longer side is halved, which keeps the positions few.
MAX_SIDE = 12


class ByteConv2d(nn.Conv2d):
    """
    A 1x1 convolution over bytes, each of which may be a brightness or the code of a thing. A space does not say which.

    So it reads each one twice: as a number, and one-hot if it is small.

    :param unit: What its input is multiplied by to give the bytes back.
    """

    def __init__(self, in_channels: int, out_channels: int, unit: float) -> None:
        super().__init__(in_channels * (1 + CODES), out_channels, 1)
        self.unit = unit

    def forward(self, input: th.Tensor) -> th.Tensor:
        numbers = self.unit * input[:, :, None]
        codes = th.arange(CODES, dtype=input.dtype, device=input.device)[:, None, None]
        # Exact for whole numbers, and continuous for the blends that saliency tries.
        one_hot = (1 - (numbers - codes).abs()).relu()
        return super().forward(th.cat([numbers / 255, one_hot], dim=2).flatten(1, 2))


def grid_convolutions(shape: tuple[int, ...], byte_unit: float | None) -> tuple[list[nn.Conv2d], tuple[int, int, int]]:
    """
    One convolution that describes each cell, two that show it its neighbours, and the shape of the map that they leave.

    :param shape: Channels, height and width.
    :param byte_unit: See :class:`ByteConv2d`. ``None`` if the grid does not hold bytes.
    """
    channels, *sides = shape
    layers = [nn.Conv2d(channels, CHANNELS, 1) if byte_unit is None else ByteConv2d(channels, CHANNELS, byte_unit)]
    for _ in range(2):
        down, across = (1 + (side > MAX_SIDE) for side in sides)
        layers.append(nn.Conv2d(CHANNELS, CHANNELS, 3, (down, across), padding=1))
        sides = [-(-sides[0] // down), -(-sides[1] // across)]
    return layers, (CHANNELS, sides[0], sides[1])
