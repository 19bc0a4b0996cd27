import numpy as np
import pytest
from scipy import stats as scipy_stats

from sb3_attention.report import comparison, reference, stats

GAMES = list(reference.paper_scores("self-attention")["baseline"])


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
        claims += any(verdict.outcome in ("better", "worse") for verdict in comparison.verdicts(scores, 0).values())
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
        ([9.0, 10, 11], "better"),
        ([-9.0, -10, -11], "worse"),
        ([0.0, 1, 3], "no detectable difference"),
    ],
)
def test_sentences(ours, outcome):
    verdict = comparison.verdicts({"b": {"E": np.array([0.0, 1, 2])}, "a": {"E": np.array(ours)}}, "b")["a"]
    assert verdict.outcome == outcome and outcome in verdict.sentence


def test_equal_constant_scores_are_no_difference():
    scores = {"b": {"E": np.full(3, 0.1)}, "a": {"E": np.full(5, 0.1)}}
    assert comparison.verdicts(scores, "b")["a"].outcome == "no detectable difference"
