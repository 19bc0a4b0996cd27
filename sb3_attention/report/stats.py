"""Intervals and tests. A method's results are a list with an array of seeds for each environment."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

Results = Sequence[np.ndarray]
RESAMPLES = 2000
POWER, EXPERIMENTS = 0.8, 20_000


class Estimate(NamedTuple):
    """A value with its 95% interval, which is NaN where one seed gives none. Each is a number, or an array for a curve."""

    value: Any
    low: Any = np.nan
    high: Any = np.nan


def half_width(values: np.ndarray) -> np.ndarray:
    """Of Student's interval for the mean over the first axis."""
    if len(values) < 2:
        return np.full(values.shape[1:], np.nan)
    return stats.t.ppf(0.975, len(values) - 1) * values.std(axis=0, ddof=1) / np.sqrt(len(values))


def welch(first: Results, second: Results) -> tuple[Estimate, float]:
    """The mean over environments of the difference of means, and its p-value with Satterthwaite's degrees of freedom."""
    difference = float(np.mean([a.mean() - b.mean() for a, b in zip(first, second, strict=True)]))
    variances, sizes = _shares_of_variance(first, second)
    error = float(np.sqrt(variances.sum()))
    rounding = 1e-12 * max(np.abs(seeds).max() for seeds in (*first, *second))
    if error <= rounding:
        return Estimate(difference, difference, difference), float(abs(difference) <= rounding)
    freedom = _freedom(variances, sizes)
    half = error * stats.t.ppf(0.975, freedom)
    return Estimate(difference, difference - half, difference + half), float(2 * stats.t.sf(abs(difference) / error, freedom))


def detectable(first: Results, second: Results, alpha: float) -> float:
    """
    The true difference that Welch's test at level ``alpha`` finds four times in five, if seeds are normal with these spreads.

    It is simulated, since the usual formula promises too much with few seeds. The same input gives the same result.
    """
    variances, sizes = _shares_of_variance(first, second)
    random = np.random.default_rng(0)
    estimated = variances * random.chisquare(sizes - 1, (EXPERIMENTS, len(sizes))) / (sizes - 1)
    needed = np.sqrt(estimated.sum(axis=-1)) * stats.t.isf(alpha / 2, _freedom(estimated, sizes))
    luck = random.normal(0, np.sqrt(variances.sum()), EXPERIMENTS)
    return float(np.quantile(needed - luck, POWER))


def _shares_of_variance(first: Results, second: Results) -> tuple[np.ndarray, np.ndarray]:
    """What each group of seeds adds to the variance of the mean difference, and its size."""
    sizes = np.array([len(seeds) for seeds in (*first, *second)])
    return np.array([seeds.var(ddof=1) for seeds in (*first, *second)]) / sizes / len(first) ** 2, sizes


def _freedom(variances: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    return variances.sum(axis=-1) ** 2 / (variances**2 / (sizes - 1)).sum(axis=-1)


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's correction for testing several methods against one baseline."""
    order, adjusted = np.argsort(p_values), np.empty(len(p_values))
    adjusted[order] = np.maximum.accumulate(np.asarray(p_values)[order] * np.arange(len(order), 0, -1))
    return adjusted.clip(max=1).tolist()


# The aggregates of Agarwal et al. 2021. Seeds are on the last axis, so each takes a batch of resamples too.


def median(results: Results) -> np.ndarray:
    return np.median([seeds.mean(axis=-1) for seeds in results], axis=0)


def interquartile_mean(results: Results) -> np.ndarray:
    return stats.trim_mean(np.concatenate(results, axis=-1), 0.25, axis=-1)


def probability_of_improvement(both: Results) -> np.ndarray:
    """That a run of one method beats a run of another, with ties as half. ``both`` is the first's list, then the second's."""
    pairs = zip(both[: len(both) // 2], both[len(both) // 2 :], strict=True)
    return np.mean([_share_of_pairs_won(a, b) for a, b in pairs], axis=0)


def _share_of_pairs_won(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """From Mann and Whitney's ranks, which need no table of all pairs."""
    count = first.shape[-1]
    ranks = stats.rankdata(np.concatenate([first, second], axis=-1), axis=-1)
    return (ranks[..., :count].mean(axis=-1) - (count + 1) / 2) / second.shape[-1]


def profile(results: Results, thresholds: np.ndarray) -> np.ndarray:
    """The share of runs above each threshold, with every environment weighing the same."""
    return np.mean([(seeds[..., None] > thresholds).mean(axis=-2) for seeds in results], axis=0)


def bootstrap(statistic: Callable[[Results], np.ndarray], results: Results) -> Estimate:
    """A percentile interval from resampling the seeds within each environment. The same input gives the same interval."""
    value = statistic(results)
    if min(map(len, results)) < 2:
        return Estimate(value, value * np.nan, value * np.nan)
    random = np.random.default_rng(0)
    resampled = statistic([random.choice(np.sort(seeds), (RESAMPLES, len(seeds))) for seeds in results])
    return Estimate(value, *np.percentile(resampled, [2.5, 97.5], axis=0))
