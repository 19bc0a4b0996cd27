"""What a report scores: the return, another column of the monitor files, or a logged scalar."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from sb3_attention.errors import InputError, did_you_mean
from sb3_attention.runs.reading import NO_RETURNS
from sb3_attention.runs.run import EVALUATION_TAG, EVALUATIONS, LENGTH, RETURN, SUCCESS, TRAINING_TAG, Run, Series

_BY_COLUMN = {names[0]: names for names in (RETURN, SUCCESS, LENGTH)}


@dataclasses.dataclass(frozen=True)
class Metric:
    """:param name: As the user wrote it."""

    name: str

    @property
    def names(self) -> tuple[str, ...]:
        """Where to look for it, best first. The names in a CSV file are read in lower case."""
        return _BY_COLUMN.get(self.name.lower(), (self.name, self.name.lower()))

    @property
    def is_return(self) -> bool:
        return self.names == RETURN

    @property
    def is_of_episodes(self) -> bool:
        """Whether it is one of those that SB3 logs as a mean over episodes."""
        return self.name.lower() in (*RETURN, *SUCCESS, *LENGTH)

    @property
    def higher_is_better(self) -> bool:
        """``False`` means that it is not known: a long episode is good on CartPole, and bad in a maze."""
        return self.name.lower() in (*RETURN, *SUCCESS)

    @property
    def axis(self) -> str:
        return "score" if self.is_return else self.name

    def score(self, run: Run) -> Run | None:
        """The run with this metric in place of its scores and evaluations, if it has any."""
        logged = _series_of(run)
        if (series := next((logged[name] for name in self.names if name in logged), None)) is None:
            return None
        curve = run.eval_curve if self.is_return else []
        if self.names in (SUCCESS, LENGTH) and series.source != EVALUATIONS and (own := logged.get(self.names[2])):
            curve = own.pairs()
        scored = dataclasses.replace(run, steps=series.steps, scores=series.values, source=series.source, eval_curve=curve)
        # A monitor's steps leave out unfinished episodes, and the logger's do not.
        scored.length = run.length if scored.has_episodes else max(run.length, int(series.steps[-1]))
        return scored

    def score_all(self, runs: Sequence[Run], notes: list[str]) -> list[Run]:
        """
        Those that have it. They keep their labels.

        :raises InputError: If none has a metric of this name.
        """
        scored = {run: own for run in runs if (own := self.score(run))}
        if runs and not scored and not self.is_return:
            warnings = [note for note in dict.fromkeys(notes) if note.startswith("Warning")]
            raise InputError("\n".join([self._why_missing(runs), *warnings[:20]]))
        lack = NO_RETURNS if self.is_return else f"has no {self.name}"
        notes += [f"Warning: {run.path} {lack}. It is left out." for run in runs if run not in scored]
        gaps = {run: len(run.scores) - len(own.scores) for run, own in scored.items() if own.has_episodes}
        if any(gaps.values()):
            worst = max(gaps, key=gaps.__getitem__)
            notes.append(
                f"Warning: {sum(gaps.values()):,} episode(s) have no number for {self.name}, such as {gaps[worst]:,} of the "
                f"{len(worst.scores):,} in {worst.path}. Only the others count."
            )
        return list(scored.values())

    def _why_missing(self, runs: Sequence[Run]) -> str:
        names = sorted({name for run in runs for name in _series_of(run)})
        choices = f"These runs have: {', '.join(names)}."
        if any(name in run.metrics for run in runs for name in self.names):
            return f"The column {self.name!r} holds text or nothing. A metric needs numbers, or True and False. {choices}"
        if any(run.archived for run in runs):
            choices += " An archive has l, t or a logged scalar only if its report was made with that --metric."
        return f"No run has a metric named {self.name!r}.{did_you_mean(self.name, names)} {choices}"


def _series_of(run: Run) -> dict[str, Series]:
    """Everything that it could be scored by."""
    found = run.metrics | {RETURN[0]: run.returns}
    if not run.has_episodes:
        found[EVALUATION_TAG if run.source == EVALUATIONS else TRAINING_TAG] = run.returns
    steps, means = np.reshape(run.eval_curve, (-1, 2)).T
    if len(steps) and (np.diff(steps) >= 0).all():
        found[EVALUATION_TAG] = Series(steps.astype(np.int64), means, EVALUATIONS)
    return {name: series for name, series in found.items() if len(series.steps)}


RETURNS, SUCCESS_RATE = Metric(RETURN[0]), Metric(SUCCESS[0])
