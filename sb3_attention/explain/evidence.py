"""What episodes show of a loss of return: yes, no, or cannot tell. Nothing here plays."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

YES, NO, CANNOT_TELL = "yes", "no", "cannot tell"
INTACT, BLIND = "intact", "blind"
#: The chance of a false yes to one question, shared among its looks and its knock-outs.
ERROR = 0.05
#: As shares of what is at stake: a loss that matters, and one that may be rounding.
MATTERS, NEGLIGIBLE = 0.25, 0.001


class EpisodeResult(NamedTuple):
    """One episode: its return, its length, and whether it was stopped before its end."""

    total: float
    steps: int
    is_cut: bool


def episode_counts(first: int, most: int) -> list[int]:
    """The counts of episodes at which to judge. They double, because each such look takes its share of ``ERROR``."""
    looks = [first]
    while 3 * looks[-1] <= most:
        looks.append(2 * looks[-1])
    return [*looks, most] if most > first else looks


def judge_losses(
    play: Callable[[str, int], Sequence[EpisodeResult]],
    knock_outs: Sequence[str],
    looks: Sequence[int],
    paired: bool,
    replay: Callable[[int], Sequence[EpisodeResult]] | None = None,
) -> Iterator[tuple[str, dict[str, Any]]]:
    """
    For ``BLIND`` and each knock-out, its figures at the first look that can tell, or else at the last.

    :param play: Gives that many episodes of ``INTACT``, ``BLIND`` or a knock-out. It may give fewer if one is cut.
    :param replay: Gives that many intact episodes once more. An answer must hold against those too, or else an
        environment that pays less as it is played, such as a curriculum, would make any later test lose.
    """
    blind_loss = math.inf
    for name in (BLIND, *knock_outs):
        # Any one knock-out can make the verdict a yes. No interval is narrower than the usual 95%.
        error = min(0.025, ERROR / len(looks) / (1 if name == BLIND else len(knock_outs)))
        for count in looks:
            intact = play(INTACT, count)
            changed = play(name, count) if len(intact) == count else []
            found = _compare(intact, changed, paired, error, blind_loss)
            if replay and (answer := found["answer"]) != CANNOT_TELL:
                again = replay(count)
                if len(again) < count or _compare(again, changed, paired, error, blind_loss)["answer"] != answer:
                    found |= {"answer": CANNOT_TELL, "unsteady": True}
            if found["answer"] != CANNOT_TELL or found["cut"]:
                break
        if name == BLIND and found["answer"] == YES:
            blind_loss = -found["return_change"]["mean"]
        yield name, found


def _compare(
    intact: Sequence[EpisodeResult], changed: Sequence[EpisodeResult], paired: bool, error: float, blind_loss: float
) -> dict[str, Any]:
    """:param blind_loss: The return that blindness costs, if it is known to cost any."""
    after = np.array([each.total for each in changed])
    cut = sum(each.is_cut for each in (*intact, *changed))
    found = {"answer": CANNOT_TELL, "returns": after.tolist(), "cut": cut, "unsteady": False}
    found |= {"return_change": None, "loss_that_matters": None}
    if len(changed) < len(intact) or len(changed) < 2:
        return found
    before = np.array([each.total for each in intact])
    # A mean near zero is no measure of size. Nor is one that the agent would mostly get blind.
    stake = min(max(abs(before.mean()), before.std() / 2), blind_loss)
    variance = (after - before).var(ddof=1) if paired else after.var(ddof=1) + before.var(ddof=1)
    worst = max(stake, np.ptp([before, after]))
    change = _bounds(after.mean() - before.mean(), variance, len(after), error, worst)
    found |= {"return_change": change, "loss_that_matters": float(MATTERS * stake)}
    if not cut and change["high"] < 0 and -change["mean"] > NEGLIGIBLE * stake:
        found["answer"] = YES
    elif not cut and -change["low"] < MATTERS * stake:
        found["answer"] = NO
    return found


def return_change(
    before: Sequence[EpisodeResult], after: Sequence[EpisodeResult], changed: Sequence[EpisodeResult], paired: bool
) -> dict[str, float]:
    """
    With its 95% interval, or NaN if an episode was cut. The interval holds against the intact episodes from ``before``
    and from ``after`` the changed ones, which differ if the environment changes as it is played.
    """
    if not changed or any(each.is_cut for each in (*before, *after, *changed)):
        return dict.fromkeys(("mean", "low", "high"), math.nan)
    first, last = (_compare(each, changed, paired, 0.025, math.inf)["return_change"] for each in (before, after))
    low, high = min(first["low"], last["low"]), max(first["high"], last["high"])
    return {"mean": (first["mean"] + last["mean"]) / 2, "low": low, "high": high}


def mean_size(sizes: np.ndarray, largest: float) -> dict[str, float]:
    """The mean of what cannot be negative, with a 95% interval that allows for one more of zero, or of ``largest``."""
    negated = _bounds(-sizes.mean(), sizes.var(ddof=1), len(sizes), 0.025, largest - sizes.mean())
    return {"mean": float(sizes.mean()), "low": max(0.0, -negated["high"]), "high": abs(negated["low"])}


def interval(differences: np.ndarray) -> dict[str, float]:
    """The mean of paired differences, with its 95% interval."""
    return _bounds(differences.mean(), differences.var(ddof=1), len(differences), 0.025, differences.mean())


def _bounds(mean: float, variance: float, count: int, error: float, worst: float) -> dict[str, float]:
    """
    Student's bounds, each wrong with the chance ``error``.

    A few differences that happen to be alike have no variance, and prove little. So each bound allows for one more that
    speaks against it: the upper for a difference of zero, and the lower for one that lies ``worst`` below the mean.
    """
    quantile = stats.t.isf(error, count - 1)
    below, above = (quantile * math.sqrt((variance + unseen**2 / (count - 1)) / count) for unseen in (worst, mean))
    return {"mean": float(mean), "low": float(mean - below), "high": float(mean + above)}
