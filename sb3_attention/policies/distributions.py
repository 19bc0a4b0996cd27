"""
Setting up SB3's action distributions without torch's validation, each check of which makes the host wait for the device.

They give the same numbers, and the same samples for a seed. One check for NaN takes the place of all the others.
"""

import contextlib
import math
from collections.abc import Callable, Iterator
from typing import Any

import torch as th
from sb3_contrib.common.maskable import distributions as maskable
from stable_baselines3.common import distributions as sb3
from torch.distributions import Bernoulli, Categorical, Normal

from sb3_attention.errors import InputError
from sb3_attention.nn.watching import is_transformed
from sb3_attention.policies import migrations


def __getattr__(name: str) -> type:
    if name not in migrations.DISTRIBUTIONS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return migrations.DISTRIBUTIONS[name]


def refuse_nan(values: th.Tensor) -> None:
    if not (th.compiler.is_compiling() or is_transformed()) and math.isnan(values.detach().sum()):
        raise InputError(
            "The policy's outputs are NaN. Either an observation or a reward was NaN or infinite, which SB3's VecCheckNan "
            "finds, or training has diverged, which a lower learning_rate may prevent."
        )


def _check(distribution: Any, values: th.Tensor) -> None:
    """On a CPU it costs nothing, and always runs."""
    if getattr(distribution, "may_wait", True) or values.is_cpu:
        refuse_nan(values)


@contextlib.contextmanager
def without_waiting(distribution: Any) -> Iterator[None]:
    """For a rollout's step. On a GPU, a NaN then shows in the update, which reads the same observations."""
    before, distribution.may_wait = getattr(distribution, "may_wait", True), False
    try:
        yield
    finally:
        distribution.may_wait = before


class _UncheckedCategorical(Categorical):
    def sample(self, sample_shape: Any = ()) -> th.Tensor:
        if sample_shape:
            return super().sample(sample_shape)
        # How `torch.multinomial` draws one sample, less its checks.
        return (self.probs / th.empty_like(self.probs).exponential_()).argmax(dim=-1)


class _UncheckedMaskable(_UncheckedCategorical, maskable.MaskableCategorical):
    pass


class _UncheckedBernoulli(Bernoulli):
    def sample(self, sample_shape: Any = ()) -> th.Tensor:
        # On a GPU, a NaN here would end the process without a word of why.
        return th.bernoulli(self.probs.detach().nan_to_num().expand(*sample_shape, *self.batch_shape))


class _UncheckedNormal(Normal):
    def rsample(self, sample_shape: Any = ()) -> th.Tensor:
        # A simulator may hang on a NaN before the update finds it.
        return super().rsample(sample_shape).nan_to_num()


def action_distribution(policy: Any, latent: th.Tensor, sb3_distribution: Callable[[th.Tensor], Any]) -> Any:
    """
    The policy's ``action_dist``, set up for this latent. It is of SB3's own class, as ``kl_divergence`` demands.

    :param sb3_distribution: SB3's way to do this, which serves gSDE and a user's own distribution.
    """
    own = policy.action_dist
    match type(own):
        case sb3.CategoricalDistribution:
            own.distribution = _UncheckedCategorical(logits=policy.action_net(latent), validate_args=False)
            _check(own, own.distribution.logits)
        case maskable.MaskableCategoricalDistribution:
            logits = policy.action_net(latent).view(-1, own.action_dim)
            own.distribution = _UncheckedMaskable(logits=logits, validate_args=False)
            _check(own, own.distribution.logits)
        case sb3.MultiCategoricalDistribution:
            own.distribution = _choices(own, policy.action_net(latent), _UncheckedCategorical)
        case maskable.MaskableMultiCategoricalDistribution | maskable.MaskableBernoulliDistribution:
            own.distributions = _choices(own, policy.action_net(latent).view(-1, sum(own.action_dims)), _UncheckedMaskable)
        case sb3.BernoulliDistribution:
            own.distribution = _UncheckedBernoulli(logits=policy.action_net(latent), validate_args=False)
            _check(own, own.distribution.logits.abs())
        case sb3.DiagGaussianDistribution:
            means = policy.action_net(latent)
            own.distribution = _UncheckedNormal(means, th.ones_like(means) * policy.log_std.exp(), validate_args=False)
            _check(own, (means * policy.log_std).abs())
        case _:
            return sb3_distribution(latent)
    return own


def _choices(distribution: Any, logits: th.Tensor, choice: type[Categorical]) -> list[Categorical]:
    _check(distribution, logits.softmax(dim=1))
    return [choice(logits=part, validate_args=False) for part in logits.split(list(distribution.action_dims), dim=1)]
