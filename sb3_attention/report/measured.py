"""The sections about the user's own runs."""

from collections.abc import Callable, Sequence

import numpy as np

from sb3_attention.errors import InputError, did_you_mean
from sb3_attention.registry import NETWORKS
from sb3_attention.report import comparison, plots, scores, tables
from sb3_attention.report.document import Figure, Section, Table
from sb3_attention.report.labels import differences, without_query_options
from sb3_attention.report.reference import Scores, listed, short
from sb3_attention.runs.run import Run

FINAL, SPEED, PEAK = "Final Score", "Learning Speed", "Maximum of the mean curve"


class Measured:
    """
    Runs that have been cut to a common step, grouped into methods.

    :param steps: Each environment's common step.
    :param baseline: The label that the others are compared with. The default is the policy ``baseline``.
    """

    def __init__(self, runs: Sequence[Run], steps: dict[str, int], baseline: str | None, notes: list[str]) -> None:
        self.steps = steps
        order = {name: index for index, name in enumerate(NETWORKS)}
        self.runs = sorted(
            runs, key=lambda run: (order.get(run.name, len(order)), run.label, run.env, run.seed or 0, run.path, run.started)
        )
        self.baseline = self._choose_baseline(baseline, notes)
        self.groups: dict[str, dict[str, list[Run]]] = {self.baseline: {}}
        for run in self.runs:
            self.groups.setdefault(run.label, {}).setdefault(run.env, []).append(run)
        self.styles = plots.styles_for({label: next(iter(own.values()))[0].name for label, own in self.groups.items()})
        self.metrics = {
            FINAL: self.per_group(lambda runs: np.array([scores.final_score(run) for run in runs])),
            SPEED: self.per_group(lambda runs: np.array([scores.learning_speed(run) for run in runs])),
            PEAK: self.per_group(scores.at_peak),
        }
        for label in list(self.groups)[1:]:
            pair = [run for run in self.runs if run.label in (label, self.baseline)]
            if keys := [key for key in differences(map(without_query_options, pair)) if key not in ("policy", "folder")]:
                notes.append(f"Warning: {label} and {self.baseline} differ in more than the policy: {', '.join(keys)}.")

    def per_group(self, measure: Callable[[list[Run]], np.ndarray]) -> Scores:
        return {label: {env: measure(runs) for env, runs in own.items()} for label, own in self.groups.items()}

    def _choose_baseline(self, asked: str | None, notes: list[str]) -> str:
        labels = list(dict.fromkeys(run.label for run in self.runs))
        if asked is not None:
            if asked not in labels:
                raise InputError(
                    f"No method is labelled {asked!r}.{did_you_mean(asked, labels)} The labels are: {', '.join(labels)}."
                )
            return asked
        rivals = {run.algo for run in self.runs if run.name != "baseline"} or {"ppo"}
        best = min(
            self.runs,
            key=lambda run: (run.label != "baseline", run.name != "baseline", run.lacks_history, run.algo not in rivals),
        )
        if len(labels) > 1 and best.label != "baseline":
            notes.append(f"{best.label} serves as the baseline. --baseline chooses another.")
        return best.label

    def sections(self) -> list[Section]:
        final, several = self.metrics[FINAL], len(self.groups) > 1
        legend = "Cells hold the mean over n seeds ± Student's 95% interval. One seed gives no interval."
        sections = [
            Section("Verdict", self._verdict(), summary=True),
            Section(
                FINAL,
                [f"The mean of the last 100 training episodes. {legend}", tables.score_table(final, True, self.baseline)],
                True,
            ),
            Section("Learning curves", [f"The mean of the last 100 episodes. {_BANDS}", self._curves()]),
            Section(SPEED, ["The mean of all training episodes.", tables.score_table(self.metrics[SPEED])]),
            Section(
                PEAK,
                [
                    "The self-attention paper's score. Picking a peak flatters a noisy curve.",
                    tables.score_table(self.metrics[PEAK]),
                ],
            ),
        ]
        if several:
            blocks = [*tables.wins_blocks(self.metrics), *tables.ratio_blocks(final, self.baseline)]
            sections.insert(3, Section("Wins and improvements", blocks))
        if len(blocks := tables.aggregate_blocks(final, self.baseline, self.styles)) > 1:
            caution = "Of Final Scores. Intervals are from a stratified bootstrap, which is too sure of itself with few seeds."
            sections.insert(3, Section("Aggregates", [f"{caution} Trust the verdict.", *blocks]))
        if blocks := self._evaluations():
            sections.append(Section("Evaluation", blocks))
        return sections

    def _verdict(self) -> list:
        by_step: dict[int, list[str]] = {}
        for env, step in sorted(self.steps.items()):
            by_step.setdefault(step, []).append(env)
        at = "; ".join(f"step {step:,}" + f" on {listed(envs)}" * (len(by_step) > 1) for step, envs in by_step.items())
        scope = f"{len(self.runs)} run(s) of {len(self.groups)} method(s) on {len(self.steps)} environment(s), scored at {at}."
        if len(self.groups) == 1:
            return [f"{scope} There is nothing to compare {self.baseline} with.", *self.early_cut()]
        return [f"{scope} By Welch's test on the Final Score:", self._sentences(), *self.early_cut()]

    def _sentences(self) -> list[str]:
        """Runs that began from a trained model had more steps than they show, so they win or lose nothing."""
        unfair = dict.fromkeys((run.label, run.env) for run in self.runs if run.lacks_history)
        fair = {
            label: kept
            for label, own in self.metrics[FINAL].items()
            if (kept := {env: values for env, values in own.items() if (label, env) not in unfair})
        }
        verdicts = comparison.verdicts(fair, self.baseline) if self.baseline in fair else {}
        return [verdict.sentence for verdict in verdicts.values()] + [
            f"{label} gets no verdict on {env}: it continues a trained model, whose episodes are not here."
            for label, env in unfair
        ]

    def early_cut(self) -> list[str]:
        """One forgotten trial run can move the comparison to a step at which nothing has been learned."""
        if envs := sorted({run.env for run in self.runs if run.length > 2 * self.steps[run.env]}):
            return [
                f"Warning: on {listed(envs)} this covers less than half of some runs, and may not hold at their end. "
                "--steps N compares at a later step, and leaves shorter runs out."
            ]
        return []

    def _curves(self) -> Figure:
        def curve(runs: list[Run]) -> plots.Curve:
            x = np.linspace(max(run.steps[0] for run in runs), max(run.steps[-1] for run in runs), 200)
            return _with_band(x, scores.curves(runs, x))

        return Figure("curves.png", "Learning curves", plots.curve_grid(self._panels(curve), self.styles, "steps", "score"))

    def _panels(self, curve: Callable[[list[Run]], plots.Curve | None]) -> dict[str, dict[str, plots.Curve]]:
        panels: dict[str, dict[str, plots.Curve]] = {}
        for env in sorted(self.steps):
            for label, own in self.groups.items():
                if env in own and (found := curve(own[env])):
                    panels.setdefault(short(env), {})[label] = found
        return panels

    def evaluated(self) -> list[tuple[Run, str, str]]:
        """For each method and environment with an evaluation: one of its runs, its score, and the steps played."""
        found = []
        for own in self.groups.values():
            for runs in own.values():
                if done := [run.evaluation for run in runs if run.evaluation]:
                    played = " or ".join(f"{steps:,.0f}" for steps in sorted({each["steps"] for each in done}))
                    found.append((runs[0], tables.mean_of_seeds(np.array([each["mean"] for each in done])), played))
        return found

    def _evaluations(self) -> list:
        def curve(runs: list[Run]) -> plots.Curve | None:
            own = [np.array(run.eval_curve).T for run in runs if run.eval_curve]
            x = own[0][0] if own else np.empty(0)
            x = x[x <= min([self.steps[runs[0].env], *(steps[-1] for steps, _ in own)])]
            return _with_band(x, np.stack([np.interp(x, *each) for each in own])) if len(x) else None

        blocks: list = []
        if rows := [[short(run.env), run.label, score, played] for run, score, played in self.evaluated()]:
            blocks += [
                "The finished agents' scores, from sb3-attention evaluate.",
                Table(["Environment", "Method", "Score", "Steps played"], rows),
            ]
        if panels := self._panels(curve):
            picture = Figure(
                "evaluations.png", "Evaluations during training", plots.curve_grid(panels, self.styles, "steps", "score")
            )
            blocks += [f"The zoo's evaluations during training. {_BANDS}", picture]
        return blocks


_BANDS = "Lines are means over seeds, and bands run from the lowest seed to the highest."


def _with_band(x: np.ndarray, values: np.ndarray) -> plots.Curve:
    return plots.Curve(x, values.mean(axis=0), values.min(axis=0), values.max(axis=0))
