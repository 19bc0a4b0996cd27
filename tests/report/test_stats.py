import re

import numpy as np
import pytest
from scipy import stats as scipy_stats

from sb3_attention.report import comparison, reference, stats

GAMES = list(reference.paper_scores("self-attention")["baseline"])


def verdicts(scores, baseline):
    found = comparison.compare({(label, baseline): scores for label in scores if label != baseline})
    return {label: verdict for (label, _), verdict in found.items()}


def test_one_environment_is_scipys_welch_test():
    a, b = np.array([1.0, 4, 5, 9]), np.array([0.0, 0.5, 2])
    theirs = scipy_stats.ttest_ind(a, b, equal_var=False)
    estimate, p = stats.welch([a], [b])
    assert (p, estimate.low, estimate.high) == pytest.approx((theirs.pvalue, *theirs.confidence_interval()))
    assert a.mean() + stats.half_width(a) == pytest.approx(scipy_stats.ttest_1samp(a, 0).confidence_interval().high)


def test_holm():
    assert stats.holm([0.04, 0.01, 0.03, 0.6]) == pytest.approx([0.09, 0.04, 0.09, 0.6])


def test_aggregates_worked_out_on_paper():
    results = [np.array([0.0, 1, 2, 9]), np.array([3.0, 3, 5, 101])]
    assert stats.median(results) == (3 + 28) / 2 and stats.interquartile_mean(results) == (2 + 3 + 3 + 5) / 4
    assert stats.profile(results, np.array([2.0, 5])).tolist() == [5 / 8, 2 / 8]
    other = [np.array([1.0, 1]), np.array([4.0, 200])]
    theirs = [scipy_stats.mannwhitneyu(a, b).statistic / 8 for a, b in zip(results, other, strict=True)]
    assert stats.probability_of_improvement(results + other) == pytest.approx(np.mean(theirs))


def test_the_bootstrap_is_seeded_and_stratified():
    results = list(np.random.default_rng(0).normal(size=(4, 5)))
    estimate = stats.bootstrap(stats.interquartile_mean, results)
    assert estimate == stats.bootstrap(stats.interquartile_mean, results) and estimate.low < estimate.value < estimate.high
    assert stats.bootstrap(stats.median, [np.full(3, value) for value in (0.0, 1, 50)]) == (1, 1, 1)


def share_of_claims(envs, seeds, shift, trials, methods=1):
    random = np.random.default_rng(0)
    spreads = 10 ** random.uniform(0, 3, len(envs))
    claims = 0
    for _ in range(trials):
        scores = {
            label: {
                env: spread * random.normal(shift * bool(label), 1, seeds) for env, spread in zip(envs, spreads, strict=True)
            }
            for label in range(methods + 1)
        }
        claims += any(verdict.p < comparison.ALPHA for verdict in verdicts(scores, 0).values())
    return claims / trials


@pytest.mark.slow
@pytest.mark.parametrize("seeds", [3, 5])
@pytest.mark.parametrize("envs", [GAMES[:1], GAMES, [f"Mine{index}-v0" for index in range(10)]])
def test_false_claims_and_power(envs, seeds):
    # 2,000 trials measure 5% to within one point.
    assert share_of_claims(envs, seeds, 0, 2000) <= 0.06
    assert share_of_claims(envs, seeds, 5, 300) >= 0.9


def test_many_methods_do_not_raise_false_claims():
    assert share_of_claims(GAMES[:1], 5, 0, 300, methods=6) <= 0.06


@pytest.mark.parametrize(
    "ours, outcome",
    [
        ([9.0, 10], "too few seeds"),
        ([9.0, 10, 11], "a is better than b"),
        ([-9.0, -10, -11], "a is worse than b"),
        ([0.0, 1, 3], "no detectable difference"),
    ],
)
def test_sentences(ours, outcome):
    verdict = verdicts({"b": {"E": np.array([0.0, 1, 2])}, "a": {"E": np.array(ours)}}, "b")["a"]
    assert outcome in verdict.sentence


def test_a_verdict_states_its_seeds_and_scipys_interval():
    ours, base = np.array([0.0, 1, 3, 9]) / 1000, np.array([0.0, 1, 2]) / 1000
    verdict = verdicts({"b": {"E": base}, "a": {"E": ours}}, "b")["a"]
    low, high = scipy_stats.ttest_ind(ours, base, equal_var=False).confidence_interval()
    assert f"with 4 seeds against 3 (+0.002 points, 95% interval {low:+.3f} to {high:+.3f}, p = " in verdict.sentence
    found = verdicts({"b": {"E": base, "F": ours}, "a": {"E": ours + 1, "F": ours + 1}}, "b")["a"]
    assert "with 4 seeds against 3 to 4 on each" in found.sentence and "missed" not in found.sentence
    few = verdicts({"b": {"E": base * 1000}, "a": {"E": np.array([5.0])}}, "b")["a"]
    assert "1 seed against 3" in few.sentence and "+4.00 points" in few.sentence


@pytest.mark.parametrize("seeds, rivals, spread", [(3, 1, 30), (3, 9, 30), (3, 2, 0.001), (5, 4, 300), (20, 1, 30)])
def test_the_difference_that_could_be_missed_is_found_four_times_in_five(seeds, rivals, spread):
    sample = scipy_stats.zscore(np.arange(seeds), ddof=1)
    scores = {label: {"E": sample * (spread if label else 30)} for label in range(rivals + 1)}
    stated = re.search(r"could have missed a true difference of up to about (\S+) points", verdicts(scores, 0)[1].sentence)
    ours, base = np.random.default_rng(1).normal(size=(2, seeds, 10_000))
    found = (
        scipy_stats.ttest_ind(spread * ours + float(stated[1].replace(",", "")), 30 * base, equal_var=False).pvalue
        < 0.05 / rivals
    )
    assert found.mean() == pytest.approx(0.8, abs=0.025)


def test_the_difference_that_could_be_missed_on_several_games():
    sample = scipy_stats.zscore(np.arange(5), ddof=1)
    missable = stats.detectable([sample, 3 * sample], [sample, 3 * sample], 0.05)
    draws = np.random.default_rng(0).normal(0, [[1], [3]], (1000, 2, 2, 5))
    assert np.mean([stats.welch(ours + missable, base)[1] < 0.05 for ours, base in draws]) == pytest.approx(0.8, abs=0.04)


def test_equal_constant_scores_are_no_difference():
    scores = {"b": {"E": np.full(3, 0.1)}, "a": {"E": np.full(5, 0.1)}}
    verdict = verdicts(scores, "b")["a"]
    assert "no detectable difference" in verdict.sentence and "nothing shows how large" in verdict.sentence
