"""
SB3's action distributions without torch's validation, each check of which makes the host wait for the device.

They give the same numbers, and the same samples for a seed. One check for NaN takes the place of all the others.
"""

import contextlib
import math
from collections.abc import Iterator
from typing import Any

import torch as th
from sb3_contrib.common.maskable import distributions as maskable
from stable_baselines3.common import distributions as sb3
from torch.distributions import Bernoulli, Categorical, Normal

from sb3_attention.errors import InputError
from sb3_attention.nn.watching import is_transformed


def refuse_nan(values: th.Tensor) -> None:
    if not (th.compiler.is_compiling() or is_transformed()) and math.isnan(values.detach().sum()):
        raise InputError(
            "The policy's outputs are NaN. Either an observation or a reward was NaN or infinite, which SB3's VecCheckNan "
            "finds, or training has diverged, which a lower learning_rate may prevent."
        )


class _Checked:
    #: Whether the check may wait for a GPU. On a CPU it costs nothing, and always runs.
    may_wait = True

    def _check(self, values: th.Tensor) -> None:
        if self.may_wait or values.is_cpu:
            refuse_nan(values)


@contextlib.contextmanager
def without_waiting(distribution: Any) -> Iterator[None]:
    """For a rollout's step. On a GPU, a NaN then shows in the update, which reads the same observations."""
    before, distribution.may_wait = getattr(distribution, "may_wait", True), False
    try:
        yield
    finally:
        distribution.may_wait = before


def _race(probabilities: th.Tensor) -> th.Tensor:
    """How ``torch.multinomial`` draws one sample, less its checks."""
    return (probabilities / th.empty_like(probabilities).exponential_()).argmax(dim=-1)


class _Categorical(_Checked, sb3.CategoricalDistribution):
    def proba_distribution(self, action_logits: th.Tensor) -> "_Categorical":
        self.distribution = Categorical(logits=action_logits, validate_args=False)
        self._check(self.distribution.logits)
        return self

    def sample(self) -> th.Tensor:
        return _race(self.distribution.probs)


class _MultiCategorical(_Checked, sb3.MultiCategoricalDistribution):
    def proba_distribution(self, action_logits: th.Tensor) -> "_MultiCategorical":
        self.distribution = [
            Categorical(logits=part, validate_args=False) for part in action_logits.split(list(self.action_dims), dim=1)
        ]
        self._check(action_logits.softmax(dim=1))
        return self

    def sample(self) -> th.Tensor:
        return th.stack([_race(part.probs) for part in self.distribution], dim=1)


class _Bernoulli(_Checked, sb3.BernoulliDistribution):
    def proba_distribution(self, action_logits: th.Tensor) -> "_Bernoulli":
        self.distribution = Bernoulli(logits=action_logits, validate_args=False)
        self._check(action_logits.abs())
        return self

    def sample(self) -> th.Tensor:
        # On a GPU, a NaN here would end the process without a word of why.
        return th.bernoulli(self.distribution.probs.detach().nan_to_num())


class _Gaussian(_Checked, sb3.DiagGaussianDistribution):
    def proba_distribution(self, mean_actions: th.Tensor, log_std: th.Tensor) -> "_Gaussian":
        self.distribution = Normal(mean_actions, th.ones_like(mean_actions) * log_std.exp(), validate_args=False)
        self._check((mean_actions * log_std).abs())
        return self

    def sample(self) -> th.Tensor:
        # A simulator may hang on a NaN before the update finds it.
        return self.distribution.rsample().nan_to_num()


class _MaskableCategorical(_Checked, maskable.MaskableCategoricalDistribution):
    def proba_distribution(self, action_logits: th.Tensor) -> "_MaskableCategorical":
        self.distribution = maskable.MaskableCategorical(logits=action_logits.view(-1, self.action_dim), validate_args=False)
        self._check(self.distribution.logits)
        return self

    def sample(self) -> th.Tensor:
        return _race(self.distribution.probs)


class _MaskableMultiCategorical(_Checked, maskable.MaskableMultiCategoricalDistribution):
    def proba_distribution(self, action_logits: th.Tensor) -> "_MaskableMultiCategorical":
        parts = action_logits.view(-1, sum(self.action_dims)).split(list(self.action_dims), dim=1)
        self.distributions = [maskable.MaskableCategorical(logits=part, validate_args=False) for part in parts]
        self._check(action_logits.softmax(dim=1))
        return self

    def sample(self) -> th.Tensor:
        return th.stack([_race(part.probs) for part in self.distributions], dim=1)


class _MaskableBernoulli(_MaskableMultiCategorical, maskable.MaskableBernoulliDistribution):
    pass


def lean(distribution: Any) -> Any:
    """Ours in place of SB3's. gSDE's, or one of the user's own, stays."""
    match type(distribution):
        case sb3.CategoricalDistribution:
            return _Categorical(distribution.action_dim)
        case sb3.MultiCategoricalDistribution:
            return _MultiCategorical(distribution.action_dims)
        case sb3.BernoulliDistribution:
            return _Bernoulli(distribution.action_dims)
        case sb3.DiagGaussianDistribution:
            return _Gaussian(distribution.action_dim)
        case maskable.MaskableCategoricalDistribution:
            return _MaskableCategorical(distribution.action_dim)
        case maskable.MaskableMultiCategoricalDistribution:
            return _MaskableMultiCategorical(distribution.action_dims)
        case maskable.MaskableBernoulliDistribution:
            return _MaskableBernoulli(len(distribution.action_dims))
    return distribution
