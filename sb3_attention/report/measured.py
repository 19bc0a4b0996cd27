"""The sections about the user's own runs."""

import functools
import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from sb3_attention.registry import NETWORKS, OPTIONS
from sb3_attention.report import comparison, plots, provenance, scores, tables
from sb3_attention.report.baseline import choose_baseline, has_attention
from sb3_attention.report.document import Figure, Section, Table
from sb3_attention.report.labels import differences, group_by
from sb3_attention.report.metric import RETURNS, SUCCESS_RATE, Metric
from sb3_attention.report.reference import Scores, list_envs, short_env
from sb3_attention.runs.run import EVALUATIONS, PROGRESS, SOURCES, SUCCESS, TENSORBOARD, UNKNOWN, Run

FINAL, SPEED, PEAK = "Final Score", "Learning Speed", "Maximum of the mean curve"
_SUCCESS = "Success rate"
_BANDS = "Lines are means over seeds, and bands run from the lowest seed to the highest."
_MISSED = (
    '"No detectable difference" does not mean equal. The size that could have been missed is the one that these seeds would '
    "show four times in five. A smaller difference is missed more often."
)


class Measured:
    """
    Runs that have been cut to a common step, grouped into methods.

    :param steps: Each environment's common step.
    :param baseline: The label that the others are compared with. The default is the one without attention, if any.
    :param metric: What the runs' scores are.
    """

    def __init__(
        self, runs: Sequence[Run], steps: dict[str, int], baseline: str | None, notes: list[str], metric: Metric = RETURNS
    ) -> None:
        self.metric, self.final = metric, FINAL if metric.is_return else f"Final {metric.name}"
        self.steps = dict(sorted(steps.items()))
        order = {name: index for index, name in enumerate(NETWORKS)}
        self.runs = sorted(
            runs, key=lambda run: (order.get(run.name, len(order)), run.label, run.env, run.seed or 0, run.path, run.started)
        )
        self.sources, self.source_line = provenance.sources_of(runs), provenance.source_line(runs)
        self.definition = provenance.definition(runs, metric)
        base, names = choose_baseline(self.runs, baseline, notes), provenance.shown_names(self.runs)
        self.baseline = base and names[base]
        # From here on the baseline comes first, and methods go by the names that the report shows.
        self.methods = group_by(sorted(self.runs, key=lambda run: run.label != base), lambda run: names[run.label])
        self.groups = {name: group_by(own, lambda run: run.env) for name, own in self.methods.items()}
        self.pairs = [(name, over) for over, name in itertools.combinations(self.methods, 2) if self.baseline in (None, over)]
        self.results = {
            FINAL: self._per_group(lambda runs: np.array([scores.final_score(run) for run in runs])),
            SPEED: self._per_group(lambda runs: np.array([scores.learning_speed(run) for run in runs if run.has_episodes])),
            PEAK: self._per_group(scores.at_peak),
        }
        # A folder named asf is drawn as asf.
        policies = {name: run.name if run.name in NETWORKS else run.label for name, (run, *_) in self.methods.items()}
        self.styles = plots.styles_for(policies)
        for name, over in self.pairs:
            # An option that only an attention network has is part of that policy, not a setting beside it.
            keys = differences(self.methods[over] + self.methods[name], OPTIONS)
            if keys := [key for key in keys if key not in ("policy", "folder")]:
                notes.append(f"Warning: {name} and {over} differ in more than the policy: {', '.join(keys)}.")

    def title(self) -> str:
        """It asks whether attention helped only if a verdict answers that."""
        subject = "Scores" if self.metric.is_return else self.metric.name
        tested = [self.methods[name][0] for (name, _), verdict in self._verdicts.items() if verdict.test]
        has_sides = self.baseline and not has_attention(self.methods[self.baseline][0]) and any(map(has_attention, tested))
        if has_sides and self.metric.higher_is_better:
            return "Did attention help?" if self.metric.is_return else f"Did attention help? By {subject}"
        if UNKNOWN in self.steps:
            return subject
        return f"{subject} on {list_envs(self.steps) if len(self.steps) < 4 else f'{len(self.steps)} environments'}"

    def sections(self) -> list[Section]:
        curves = "Learning curves" if self.metric.is_return else f"Learning curves of {self.metric.name}"
        speed = SPEED if self.metric.is_return else f"Mean {self.metric.name} over training"
        blocks: dict[str, list] = {
            self.final: [self._final_table("final-score")],
            curves: [self._curves("curves")],
            _SUCCESS: self._success(),
            **(self._about_returns() if self.metric.is_return else {}),
            speed: [self._speed(speed)],
            "Evaluation": [*self._evaluation_table(), *self._evaluation_curves("evaluations")],
            "Sources": list(self._source_counts()),
        }
        verdict = Section("Verdict", [*self._verdict(), *self.cautions()], summary=True)
        return [verdict, *(Section(title, own, title in (self.final, _SUCCESS)) for title, own in blocks.items() if own)]

    def _final_table(self, name: str) -> Table:
        caption = f"{self.final} at {self._name_steps()}: {self.definition}."
        if lost := Counter(run.label for run in self.runs if run.lost_replay_buffer):
            caption += f" Runs resumed with an empty replay buffer: {', '.join(f'{n} of {own}' for own, n in lost.items())}."
        # Names that carry their sources would make the columns of ratios too wide.
        over = self.baseline if len(self.sources) == 1 and self.metric.is_return else None
        table = tables.score_table(name, caption, self.results[FINAL], ratios_over=over, has_best=self.metric.higher_is_better)
        table.caption += f" {self.source_line}"
        return table

    def _curves(self, name: str) -> Figure:
        subject = "Score" if self.metric.is_return else self.metric.name
        caption = f"{subject} against training steps: {self.definition}. {_BANDS} {self.source_line}"
        files = plots.curve_grid(self._panels(_learning_curve), self.styles, "steps", self.metric.axis)
        return Figure(name, "Learning curves", caption, files)

    def _success(self) -> list[str | Table | Figure]:
        """The success rate, where it is logged and is not the report's own metric."""
        runs = [] if self.metric.name.lower() in SUCCESS else list(filter(None, map(SUCCESS_RATE.score, self.runs)))
        if not runs:
            return []
        first = next(iter(self.methods.values()))[0].label
        steps = {run.env: self.steps[run.env] for run in runs}
        own = Measured(runs, steps, first if any(run.label == first for run in runs) else None, [], SUCCESS_RATE)
        hint = f"{len(runs)} of {len(self.runs)} run(s) logged it. For a verdict on it, give --metric {SUCCESS[0]}."
        return [
            own._final_table("success-rate"),
            hint,
            own._curves("success-curves"),
            *own._evaluation_curves("success-evaluations"),
        ]

    def _about_returns(self) -> dict[str, list]:
        """The papers' figures, which take higher for better, and compare games by a human's score."""
        peak = (
            f"{PEAK}: the highest point of the learning curve, averaged over seeds, as in the self-attention paper. "
            "Picking a peak flatters a noisy curve."
        )
        if TENSORBOARD in self.sources or PROGRESS in self.sources:
            peak += " The first logged means count too, though they average fewer episodes."
        blocks: dict[str, list] = {
            "Aggregates": tables.aggregate_blocks(self.results[FINAL], self.baseline, self.styles, FINAL),
            "Wins and improvements": list(self._wins()),
            PEAK: [tables.score_table("maximum", peak, self.results[PEAK])],
        }
        for block in itertools.chain(*blocks.values()):
            block.caption += f" {self.source_line}"
        return blocks

    def cautions(self) -> Iterator[str]:
        """The warnings that stand in the verdict."""
        if len(self.sources) > 1:
            yield (
                f"Warning: this report mixes scores from {provenance.name_sources(self.runs)}, so a difference may be due to "
                "the source. If a training appears twice, give only its best log, as LABEL=PATH."
            )
        # One forgotten trial run can move the comparison to a step at which nothing has been learned.
        if envs := sorted({run.env for run in self.runs if run.length > 2 * self.steps[run.env]}):
            yield (
                f"Warning: on {list_envs(envs)} this covers less than half of some runs, and may not hold at their end. "
                "--steps N compares at a later step, and leaves shorter runs out."
            )
        for run in (run for run in self.runs if run.lost_replay_buffer):
            yield f"Warning: {run.path} was resumed with an empty replay buffer, which can lower the score of {run.label}."

    def cells(self) -> Iterator[tuple[str, str, list[Run]]]:
        """Each method and environment, with its seeds."""
        return ((name, env, runs) for name, by_env in self.groups.items() for env, runs in by_env.items())

    def _per_group(self, measure: Callable[[list[Run]], np.ndarray]) -> Scores:
        return {
            name: {env: values for env, runs in by_env.items() if len(values := measure(runs))}
            for name, by_env in self.groups.items()
        }

    def _name_steps(self) -> str:
        envs = {step: [env for env in self.steps if self.steps[env] == step] for step in self.steps.values()}
        return "; ".join(f"step {step:,} on {list_envs(envs[step])}" if len(envs) > 1 else f"step {step:,}" for step in envs)

    @functools.cached_property
    def _verdicts(self) -> dict[tuple[str, str], comparison.Verdict]:
        final, fair = self.results[FINAL], {}
        for pair in self.pairs:
            unfair = {env for env in self.steps if any(self._why_unfair(*pair, env))}
            fair[pair] = {name: {env: own for env, own in final[name].items() if env not in unfair} for name in pair}
        return comparison.compare({pair: sides for pair, sides in fair.items() if all(sides.values())}, self.metric)

    def _why_unfair(self, name: str, over: str, env: str) -> Iterator[str]:
        """Why one method neither wins nor loses against another on an environment."""
        runs = {side: self.groups[side].get(env, []) for side in (name, over)}
        # Such a run had more steps than it shows.
        for side in (side for side, own in runs.items() if any(run.lacks_history for run in own)):
            yield f"{side} gets no verdict on {env}: it continues a trained model, whose episodes are not here."
        if runs[name] and len({run.source == EVALUATIONS for own in runs.values() for run in own}) > 1:
            reason = "evaluations and training episodes measure different things"
            yield f"{name} gets no verdict against {over} on {env}: {reason}."

    def _verdict(self) -> Iterator[str | list[str]]:
        counts = f"{len(self.runs)} run(s) of {len(self.methods)} method(s) on {len(self.steps)} environment(s)"
        scope = f"{counts}, scored at {self._name_steps()}. {self.source_line}"
        if len(self.methods) == 1:
            yield f"{scope} There is nothing to compare {next(iter(self.methods))} with."
            return
        yield scope
        rival = self.baseline or "each other one"
        yield f"A run's {self.final} is {self.definition}. Welch's test compares each method with {rival}:"
        verdicts = sorted(self._verdicts.values(), key=lambda verdict: verdict.test is None)
        reasons = (reason for pair in self.pairs for env in self.steps for reason in self._why_unfair(*pair, env))
        yield [*(verdict.sentence for verdict in verdicts), *dict.fromkeys(reasons)]
        if any(verdict.p >= comparison.ALPHA for verdict in verdicts):
            yield _MISSED
        if not self.metric.higher_is_better:
            yield f"A higher value of {self.metric.name} may be good or bad, so no method is called the best."

    def _wins(self) -> Iterator[Table]:
        # One run of each on one environment wins nothing.
        has_seeds = all(len(runs) >= comparison.MIN_SEEDS for *_, runs in self.cells())
        if len(self.methods) > 1 and (len(self.steps) > 1 or has_seeds):
            shared = len(comparison.shared_envs(self.results[FINAL]))
            if shared >= (1 if has_seeds else 2):
                yield tables.wins_table(self.results)
            if self.baseline:
                yield tables.ratio_table(self.results[FINAL], self.baseline, FINAL)

    def _speed(self, title: str) -> Table | str:
        text = f"{title}: the mean of all training episodes."
        if self.metric.is_return:
            text = f"{title}: the mean score of all training episodes, which is higher the earlier a run learns."
        if not any(run.has_episodes for run in self.runs):
            return f"{text} It stays blank, since only monitor files hold episodes."
        text += " Source: monitor files." + (
            " Other runs hold no episodes, and are left blank." if len(self.sources) > 1 else ""
        )
        return tables.score_table("learning-speed", text, self.results[SPEED], has_best=self.metric.higher_is_better)

    def _evaluation_table(self) -> Iterator[Table]:
        measures = {"Score": "mean"} if self.metric.is_return else {}
        measures |= {_SUCCESS: "success_rate"} if any("success_rate" in run.evaluation for run in self.runs) else {}
        found = ((name, env, evaluation_cells(runs, measures.values())) for name, env, runs in self.cells())
        if measures and (rows := [[short_env(env), name, *cells] for name, env, cells in found if cells]):
            caption = "The finished agents' scores: the mean over n seeds ± Student's 95% interval."
            headers = ["Environment", "Method", *measures, "Steps played", "Steps trained"]
            yield Table("evaluation", f"{caption} Source: sb3-attention evaluate.", headers, rows)

    def _evaluation_curves(self, name: str) -> Iterator[Figure]:
        if panels := self._panels(_evaluation_curve):
            title = "Evaluations during training"
            caption = f"{title}, on episodes that are played apart from it. {_BANDS} Source: SB3's EvalCallback."
            yield Figure(name, title, caption, plots.curve_grid(panels, self.styles, "steps", self.metric.axis))

    def _source_counts(self) -> Iterator[Table]:
        if len(self.sources) > 1:
            rows = [
                [name, short_env(env), *(str(sum(run.source == source for run in runs)) for source in self.sources)]
                for name, env, runs in self.cells()
            ]
            headers = ["Method", "Environment", *(SOURCES[source] for source in self.sources)]
            yield Table("sources", "The number of runs whose scores come from each source.", headers, rows)

    def _panels(self, curve: Callable[[list[Run]], plots.Curve | None]) -> dict[str, dict[str, plots.Curve]]:
        panels: dict[str, dict[str, plots.Curve]] = {}
        for name, env, runs in sorted(self.cells(), key=lambda cell: cell[1]):
            if found := curve(runs):
                panels.setdefault(short_env(env), {})[name] = found
        return panels


def evaluation_cells(runs: Sequence[Run], keys: Iterable[str] = ("mean",)) -> list[str]:
    """What ``sb3-attention evaluate`` found for these seeds, if anything: each key, and the steps played and trained."""
    if not (runs := [run for run in runs if run.evaluation]):
        return []
    counts = {run.evaluation["steps"] for run in runs}, {run.length for run in runs}
    played, trained = (" or ".join(f"{steps:,.0f}" for steps in sorted(own)) for own in counts)
    found = ([run.evaluation[key] for run in runs if key in run.evaluation] for key in keys)
    return [*(tables.mean_of_seeds(np.array(own)) if own else tables.MISSING for own in found), played, trained]


def _learning_curve(runs: Sequence[Run]) -> plots.Curve:
    x = np.linspace(max(run.steps[0] for run in runs), max(run.steps[-1] for run in runs), 200)
    return _with_band(x, scores.curves(runs, x))


def _evaluation_curve(runs: Sequence[Run]) -> plots.Curve | None:
    curves = [np.array(run.eval_curve).T for run in runs if run.eval_curve]
    x = curves[0][0] if curves else np.empty(0)
    x = x[x <= min((steps[-1] for steps, _ in curves), default=0)]
    return _with_band(x, np.stack([np.interp(x, *curve) for curve in curves])) if len(x) else None


def _with_band(x: np.ndarray, values: np.ndarray) -> plots.Curve:
    return plots.Curve(x, values.mean(axis=0), values.min(axis=0), values.max(axis=0))
