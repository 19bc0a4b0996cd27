"""What `check` may claim, on simulated returns whose true change is known. Run as a module, it prints the rates."""

import zlib
from collections import Counter

import numpy as np
import pytest
from scipy import stats

from sb3_attention.explain.evidence import BLIND, INTACT, EpisodeResult, episode_counts, interval, judge_losses
from sb3_attention.explain.trials import FIRST_EPISODES, MOST_EPISODES

LOOKS = episode_counts(FIRST_EPISODES, MOST_EPISODES)
# Each draws returns that have lost a share of their mean's size.
RETURNS = {
    "steady": lambda rng, lost: rng.normal(100 * (1 - lost), 20, MOST_EPISODES),
    "noisy": lambda rng, lost: rng.normal(0.64 * (1 - lost), 0.9, MOST_EPISODES),
    "skewed": lambda rng, lost: (1 - lost) * rng.lognormal(0, 1, MOST_EPISODES),
    "rare 0/1": lambda rng, lost: 1.0 * (rng.random(MOST_EPISODES) < 0.2 * (1 - lost)),
    "usual 0/1": lambda rng, lost: 1.0 * (rng.random(MOST_EPISODES) < 0.9 * (1 - lost)),
    "negative": lambda rng, lost: -(1 + lost) * rng.exponential(150, MOST_EPISODES),
    "-1/+1 near zero": lambda rng, lost: np.where(rng.random(MOST_EPISODES) < 0.5 + 0.2 * (1 - lost), 1.0, -1.0),
}
AT_ZERO = {"zero": lambda rng, lost: rng.normal(-lost, 1, MOST_EPISODES)}


def answers(returns, looks=LOOKS, paired=True, replay=None):
    """The figures for these returns by name. Blind play is cut at once, unless it is given."""

    results = {name: [EpisodeResult(total, 1, False) for total in totals] for name, totals in returns.items()}

    def play(name, count):
        return results.get(name, [EpisodeResult(0, 1, True)])[:count]

    return dict(judge_losses(play, [name for name in returns if name not in (INTACT, BLIND)], looks, paired, replay))


def simulated(kind, lost, trials, knock_outs=1, same_luck=False, paired=True):
    """How often the verdict is each answer, and the median episodes. With the same luck, only the loss tells a pair apart."""
    draw, verdicts, counts = (RETURNS | AT_ZERO)[kind], Counter(), []
    for trial in range(trials):
        rngs = [np.random.default_rng([zlib.crc32(kind.encode()), trial, 0 if same_luck else arm]) for arm in (0, 1, 2, 4, 3)]
        returns = {INTACT: draw(rngs[-1], 0).tolist()} | {arm: draw(rngs[arm], lost).tolist() for arm in range(knock_outs)}

        def afresh(count, rng=rngs[-1]):
            return [EpisodeResult(total, 1, False) for total in draw(rng, 0)[:count]]

        # An environment that repeats from a seed replays the very same episodes.
        figures = answers(returns, paired=paired, replay=None if paired else afresh)
        found = [each for name, each in figures.items() if name != BLIND]
        verdicts[max((each["answer"] for each in found), key=["no", "cannot tell", "yes"].index)] += 1
        counts.append(len(found[0]["returns"]))
    return {answer: verdicts[answer] / trials for answer in ("yes", "no", "cannot tell")} | {"episodes": np.median(counts)}


@pytest.mark.slow
@pytest.mark.parametrize("knock_outs", [1, 4])
def test_false_yeses_are_about_one_in_twenty_or_fewer_despite_the_repeated_looks(knock_outs):
    rates = [simulated(kind, 0, 60 // knock_outs, knock_outs)["yes"] for kind in RETURNS | AT_ZERO]
    assert np.mean(rates) <= 0.05


@pytest.mark.parametrize("same_luck, paired", [(False, True), (True, True), (False, False)])
@pytest.mark.parametrize("kind", RETURNS)
def test_a_loss_of_half_the_return_is_found_nine_times_in_ten_and_hardly_ever_denied(kind, same_luck, paired):
    found = simulated(kind, 0.5, 50, same_luck=same_luck, paired=paired)
    assert found["yes"] >= 0.9 and found["no"] <= 0.02


@pytest.mark.parametrize("kind", RETURNS | AT_ZERO)
def test_attention_that_changes_nothing_gets_a_no(kind):
    assert simulated(kind, 0, 10, same_luck=True)["no"] == 1


def test_a_mean_of_zero_hides_no_loss():
    assert simulated("zero", 0.5, 30)["yes"] >= 0.9


def test_a_reward_that_the_agent_gets_anyway_hides_no_loss():
    """Of 1,000 points, sight is worth 20, and the attention half of those."""
    rng = np.random.default_rng(0)
    returns = {name: rng.normal(mean, 20, MOST_EPISODES) for name, mean in {INTACT: 1000, BLIND: 980, "gates": 990}.items()}
    returns[BLIND] = returns[INTACT] - 20
    found = answers(returns)["gates"]
    assert found["answer"] == "yes" and found["loss_that_matters"] == pytest.approx(5)


@pytest.mark.parametrize("change", [-3, 0, 3])
def test_two_episodes_that_move_alike_cannot_tell(change):
    found = answers({INTACT: [10, 20], "gates": [10 + change, 20 + change]}, [2])["gates"]
    assert found["answer"] == "cannot tell" and found["return_change"]["low"] < -15 < 0 <= found["return_change"]["high"]
    assert interval(np.array([0.5, 0.5]))["low"] < 0


def test_rounding_is_no_loss_and_an_agent_that_never_scores_shows_nothing():
    assert answers({INTACT: [0.5] * 40, "gates": [0.5 - 1e-7] * 40}, [40])["gates"]["answer"] == "no"
    assert answers({INTACT: [0.0] * 40, "gates": [0.0] * 40}, [40])["gates"]["answer"] == "cannot tell"


@pytest.mark.parametrize("paired, test", [(True, stats.ttest_rel), (False, stats.ttest_ind)])
def test_one_look_at_many_episodes_gives_scipys_interval(paired, test):
    before, noise = np.random.default_rng(0).normal(0, 1, (2, 5000))
    found = answers({INTACT: before, "gates": before + noise}, [5000], paired)["gates"]["return_change"]
    assert (found["low"], found["high"]) == pytest.approx(test(before + noise, before).confidence_interval(), abs=5e-4)


if __name__ == "__main__":
    for kind in RETURNS | AT_ZERO:
        print(kind, "with no loss", simulated(kind, 0, 1000), "with half lost", simulated(kind, 0.5, 1000))
        print(kind, "unpaired:", simulated(kind, 0, 1000, paired=False), simulated(kind, 0.5, 1000, paired=False))
    print("zero, with four knock-outs and no loss", simulated("zero", 0, 400, 4))
