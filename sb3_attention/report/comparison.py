"""Comparing methods: the papers' wins and ratios, and verdicts."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from sb3_attention.report import stats
from sb3_attention.report.metric import RETURNS, Metric
from sb3_attention.report.reference import Scores, human_normalised, list_envs

# With two seeds a single pair of equal scores passes for no variance at all.
MIN_SEEDS = 3
ALPHA = 0.05


def shared_envs(scores: Scores, labels: Iterable[str] | None = None) -> list[str]:
    """The environments on which all of these methods ran."""
    return sorted(set.intersection(*(set(scores[label]) for label in labels or scores)))


def winners(scores: Scores, env: str) -> list[str]:
    means = {label: by_env[env].mean() for label, by_env in scores.items() if env in by_env}
    return [label for label, mean in means.items() if np.isclose(mean, max(means.values()), rtol=1e-12, atol=0)]


def games_won(scores: Scores) -> tuple[Counter[str], list[str]]:
    """Outright wins, and the tied environments, among those on which every method ran."""
    best = {env: winners(scores, env) for env in shared_envs(scores)}
    return Counter(labels[0] for labels in best.values() if len(labels) == 1), [env for env in best if len(best[env]) > 1]


def improvements(scores: Scores, label: str, over: str) -> dict[str, float]:
    """The ASF paper's (x - base) / |base| for each environment. 0/0 is 0, and any other change from 0 is infinite."""
    ratios = {}
    for env in shared_envs(scores, [label, over]):
        ours, base = scores[label][env].mean(), scores[over][env].mean()
        ratios[env] = float((ours - base) / abs(base) if base else np.copysign(np.inf, ours) if ours else 0)
    return ratios


class _Test(NamedTuple):
    """:param sides: The method's results and the baseline's, in ``unit``."""

    difference: stats.Estimate
    p: float
    sides: tuple[stats.Results, stats.Results]
    unit: str
    scope: str
    omitted: str


class Verdict(NamedTuple):
    """
    :param finding: That a method is better or higher, is worse or lower, shows no detectable difference, or cannot be tested.
    :param p: After Holm's correction for ``rivals`` tests. NaN without a test.
    """

    finding: str
    p: float = np.nan
    test: _Test | None = None
    rivals: int = 1

    @property
    def sentence(self) -> str:
        """The finding, and if that is no difference, how large a one could have been missed."""
        if self.test is None or self.p < ALPHA:
            return self.finding
        if self.test.difference.low == self.test.difference.high:
            reason = "No seed differs from another, so nothing shows how large a difference it could have missed."
            return f"{self.finding} {reason}"
        # Holm's correction asks this much of a method that is alone in differing.
        size = float(f"{stats.detectable(*self.test.sides, ALPHA / self.rivals):.3g}")
        return f"{self.finding} It could have missed a true difference of up to about {size:,.12g} {self.test.unit}."


def compare(pairs: Mapping[tuple[str, str], Scores], metric: Metric = RETURNS) -> dict[tuple[str, str], Verdict]:
    """The first of each pair against the second, by Welch's test on that pair's scores."""
    tests = {pair: _test(scores, *pair, metric) for pair, scores in pairs.items()}
    testable = {pair: test for pair, test in tests.items() if isinstance(test, _Test)}
    adjusted = dict(zip(testable, stats.holm([test.p for test in testable.values()]), strict=True))
    return {
        pair: Verdict(test) if isinstance(test, str) else _verdict(test, *pair, adjusted[pair], len(testable), metric)
        for pair, test in tests.items()
    }


def _verdict(test: _Test, label: str, baseline: str, p: float, rivals: int, metric: Metric) -> Verdict:
    difference, low, high = test.difference
    more, less = ("better", "worse") if metric.higher_is_better else ("higher", "lower")
    claim = "shows no detectable difference from" if p >= ALPHA else f"is {more if difference > 0 else less} than"
    certainty = ("p < 0.001" if p < 0.001 else f"p = {p:.3f}") + (" after Holm's correction" if rivals > 1 else "")
    spec = _format_spec(high - low or difference)
    figures = f"{difference:{spec}} {test.unit}, 95% interval {low:{spec}} to {high:{spec}}, {certainty}{test.omitted}"
    return Verdict(f"{label} {claim} {baseline} {test.scope}, with {_count_seeds(*test.sides)} ({figures}).", p, test, rivals)


def _format_spec(size: float) -> str:
    """A sign and two decimals, or as many as it takes to show two digits."""
    return f"+,.{int(np.clip(1 - np.floor(np.log10(abs(size) or 1)), 2, 8))}f"


def _count_seeds(ours: stats.Results, theirs: stats.Results) -> str:
    first, second = (" to ".join(map(str, sorted({min(map(len, side)), max(map(len, side))}))) for side in (ours, theirs))
    return f"{first} {'seed' if first == '1' else 'seeds'} against {second}{' on each' if len(ours) > 1 else ''}"


def _test(scores: Scores, label: str, baseline: str, metric: Metric) -> _Test | str:
    """The test, or why there is none."""
    if not (shared := shared_envs(scores, [label, baseline])):
        return f"{label} cannot be compared with {baseline}: they share no environment."
    ours, theirs = ([scores[side][env] for env in shared] for side in (label, baseline))
    pairs = {env: (a, b) for env, a, b in zip(shared, ours, theirs, strict=True) if min(len(a), len(b)) >= MIN_SEEDS}
    unit = "points" if metric.is_return else f"in {metric.name}"
    if not pairs:
        seeds, difference = _count_seeds(ours, theirs), ours[0].mean() - theirs[0].mean()
        chance = f" The difference, {difference:{_format_spec(difference)}} {unit}, may be chance." if len(shared) == 1 else ""
        return f"{label} against {baseline}: too few seeds to tell ({seeds}; a test needs {MIN_SEEDS} of each).{chance}"
    left_out = {"too few seeds": [env for env in shared if env not in pairs]}
    if len(pairs) > 1:
        human = {env: (human_normalised(env, a), human_normalised(env, b)) for env, (a, b) in pairs.items()}
        known = {env: (a, b) for env, (a, b) in human.items() if a is not None and b is not None}
        if len(known) > 1 and metric.is_return:
            left_out["no human score"] = [env for env in pairs if env not in known]
            pairs, unit = known, "in mean human-normalised score"
        else:
            # The spread of both methods' runs together does not favour either.
            spreads = {env: np.concatenate(pair).std(ddof=1) or 1 for env, pair in pairs.items()}
            pairs = {env: (a / spreads[env], b / spreads[env]) for env, (a, b) in pairs.items()}
            unit = "standard deviations" if metric.is_return else f"standard deviations of {metric.name}"
    scope = f"on {next(iter(pairs))}" if len(pairs) == 1 else f"over {len(pairs)} environments"
    omitted = "".join(f"; {reason} for {list_envs(envs)}" for reason, envs in left_out.items() if envs)
    sides = [a for a, _ in pairs.values()], [b for _, b in pairs.values()]
    return _Test(*stats.welch(*sides), sides, unit, scope, omitted)
