"""
Telling runs apart by what they logged, wherever they lie and whatever their records say.

A monitor notes its start to the microsecond, and the time of each episode. No two trainings share those, even where
every score is the same, and a copy shares them even if its seed has been edited.
"""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from sb3_attention.runs.monitor import is_real_time
from sb3_attention.runs.run import Run
from sb3_attention.runs.sources import EVALUATIONS

# A spreadsheet may keep no more digits than it shows.
_ROUNDING = 0.006


def same_episodes(one: Run, other: Run, count: int | None = None) -> bool:
    """Whether their first ``count`` episodes agree. The default is as many as the shorter run has."""
    count = count or min(len(one.scores), len(other.scores))
    return np.allclose(one.scores[:count], other.scores[:count], rtol=1e-6, atol=_ROUNDING)


def same_beginning(one: Run, other: Run) -> bool:
    if (one.env, one.started, one.source) != (other.env, other.started, other.source) or not same_episodes(one, other, 1):
        return False
    # Early archives did not keep the first episode's time.
    return one.first_end is None or other.first_end is None or abs(one.first_end - other.first_end) < _ROUNDING


def has_clock(run: Run) -> bool:
    return is_real_time(run.started)


def same_run(one: Run, other: Run) -> bool:
    """
    Whether they come from one training. Their last episodes may differ: a copy can be made while the run goes on,
    and a study takes back what it logged after its last checkpoint.
    """
    if EVALUATIONS in (one.source, other.source):
        # They keep no clock, and two methods may well begin or end with the same score.
        same_name = one.path == other.path or (one.seed is not None and (one.label, one.seed) == (other.label, other.seed))
        telling = same_name or len(np.unique(one.scores[: len(other.scores)])) > 2
        return telling and same_beginning(one, other) and same_episodes(one, other)
    same_records = one.seed is not None and (one.seed, one.algo, one.policy) == (other.seed, other.algo, other.policy)
    if not same_beginning(one, other):
        # One of them may have been rounded.
        return same_records and has_clock(one) and (one.env, one.started) == (other.env, other.started)
    # Without a real clock, only scores that vary can show a copy.
    telling = has_clock(one) or one.path == other.path or bool(np.ptp(one.scores[: len(other.scores)]) > 0)
    return same_records or (telling and same_episodes(one, other))


def holds(run: Run, other: Run) -> bool:
    """Whether ``run`` has every episode of ``other``."""
    return len(run.scores) >= len(other.scores) and same_beginning(run, other) and same_episodes(run, other)


class RunIndex:
    """Finds the few runs that might be the same as a given one."""

    def __init__(self, runs: Iterable[Run] = ()) -> None:
        self._by_start: dict[float, list[Run]] = defaultdict(list)
        for run in runs:
            self.add(run)

    def add(self, run: Run) -> None:
        self._by_start[run.started].append(run)

    def begun_with(self, run: Run) -> list[Run]:
        return [other for other in self._by_start[run.started] if other.env == run.env]
