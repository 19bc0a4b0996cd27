"""The loss term with which the ASF authors' code keeps the actions' gates apart. Their paper does not have it."""

from typing import Any

import torch as th


def diversity_loss(gates: th.Tensor) -> th.Tensor:
    """
    exp(-d), where d is the batch's mean of the squared differences between gates, summed over
    positions and unordered pairs of actions.

    :param gates: [B, A, P]
    """
    # The sum over pairs is A times the sum of squared distances from the mean, which is linear in A.
    distance = gates.shape[1] * (gates - gates.mean(dim=1, keepdim=True)).square().sum(dim=(1, 2))
    return th.exp(-distance.mean())


class AddLoss(th.autograd.Function):
    """Returns ``tensor`` as it is. A backward pass through it also minimises ``loss``, as if that had been added."""

    @staticmethod
    def forward(ctx: Any, tensor: th.Tensor, loss: th.Tensor) -> th.Tensor:
        return tensor.clone()

    @staticmethod
    def backward(ctx: Any, gradient: th.Tensor) -> tuple[th.Tensor, th.Tensor]:
        return gradient, gradient.new_ones(())
