"""The part of the attention that is the same in every state."""

from typing import NamedTuple

import torch as th

from sb3_attention.explain.probe import Probe
from sb3_attention.explain.weights import CapturedWeights, capture
from sb3_attention.nn.foreign import tapped

_FITTING_STEPS, _BATCH = 200, 32
# A variance below this share of the weights' mean square is rounding.
_ROUNDING = 1e-10


class FixedPattern(NamedTuple):
    """
    The mean over states of what passes through one ``AttentionWeights`` in one of its calls.

    :param path: That module's, in the policy.
    :param mean: [R, N]: a row for each asker and head.
    :param is_distribution: Whether each row is shared out among what is present, as by a softmax with a mask.
    """

    path: str
    mean: th.Tensor
    is_distribution: bool

    def replace(self, weights: th.Tensor, mask: th.Tensor | None = None) -> th.Tensor:
        """The pattern in place of every state's weights. Padding keeps its own."""
        rows = weights.reshape(-1, *self.mean.shape)
        frozen = self.mean.to(weights).repeat(len(rows), 1, 1)
        if mask is None:
            return frozen.reshape_as(weights)
        present = mask.bool().expand_as(weights).reshape_as(rows)
        if self.is_distribution:
            # An asker with no weights at all is padding itself.
            present = present & rows.any(dim=2, keepdim=True)
            # If all that is present has a mean of zero, it shares alike.
            frozen = frozen.clamp_min(th.finfo(frozen.dtype).tiny) * present
            frozen = frozen / frozen.sum(dim=2, keepdim=True)
        return frozen.where(present, rows).reshape_as(weights)


def fixed_patterns(probe: Probe) -> tuple[list[FixedPattern], dict[str, float]]:
    """
    Over the probe's states: each attention's pattern, in the order in which they run.

    :return: Also, by the keys of ``attention()``, the share of the weights' variance that their pattern explains.
    """
    patterns, shares = [], {}
    with tapped(probe.policy) as markers:
        paths = {marker: path for path, marker in markers.items()}
        for name, captured in capture(probe, every_key=True).items():
            weights, present = _rows(captured)
            patterns.append(_fit(paths[captured.marker], weights, present))
            shares[name] = _fixed_share(patterns[-1], weights, present)
    return patterns, shares


def _rows(captured: CapturedWeights) -> tuple[th.Tensor, th.Tensor]:
    """[B, R, N]: the weights, and which are no padding. Padding's are zero."""
    weights, marker = captured.values, captured.marker
    present = th.tensor(True, device=weights.device) if captured.mask is None else captured.mask.bool()
    is_square = marker.per[-1:] in (("token",), ("position",)) and weights.shape[-2:] == (captured.count,) * 2
    if is_square and (asks := captured.present) is not None:
        # Padding does not ask.
        present = present & asks.reshape(len(asks), *[1] * (weights.ndim - 3), -1, 1)
    shape = (len(weights), -1, captured.count)
    return weights.where(present, 0).reshape(shape), present.expand_as(weights).reshape(shape)


def _fit(path: str, weights: th.Tensor, present: th.Tensor) -> FixedPattern:
    """
    Each weight's mean over the states in which it is present.

    A share of a distribution is larger wherever few others are present. So there the mean is corrected until it gives each
    entry its true total once it is shared out. Attention that is fixed but for its padding is then its own pattern.
    """
    totals, sums = weights.sum(dim=0), weights.sum(dim=2)
    mean = totals / present.sum(dim=0)
    is_distribution = bool((((sums - 1).abs() < 1e-3) | (sums == 0)).all())
    if is_distribution and not present.all():
        counted = present.transpose(0, 1).to(weights.dtype).contiguous()
        for _ in range(_FITTING_STEPS):
            scales = (sums / th.einsum("rbn,rn->br", counted, mean.nan_to_num())).where(sums > 0, 0)
            mean, before = totals / th.einsum("rbn,br->rn", counted, scales), mean
            if th.allclose(mean, before, rtol=1e-4, equal_nan=True):
                break
    # What was never present counts as an ordinary entry.
    mean = mean.where(mean.isfinite(), mean.nanmedian(dim=1, keepdim=True).values)
    return FixedPattern(path, mean.nan_to_num(1 / mean.shape[1]), is_distribution)


def _fixed_share(pattern: FixedPattern, weights: th.Tensor, present: th.Tensor) -> float:
    """It is adjusted as R squared is, since the mean of a few states fits them in part by chance."""

    def squared_error(fixed: FixedPattern) -> float:
        batches = zip(weights.split(_BATCH), present.split(_BATCH), strict=True)
        return sum(float((fixed.replace(values, mask) - values).square().sum()) for values, mask in batches)

    level = weights.sum() / present.sum().clamp_min(1)
    total = squared_error(pattern._replace(mean=level.expand_as(pattern.mean)))
    if total <= _ROUNDING * float(weights.norm()) ** 2:
        return 1.0
    return max(0.0, 1 - squared_error(pattern) / total * len(weights) / (len(weights) - 1))
