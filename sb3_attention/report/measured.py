"""The sections about the user's own runs."""

import itertools
from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np

from sb3_attention.registry import NETWORKS
from sb3_attention.report import comparison, plots, provenance, scores, tables
from sb3_attention.report.baseline import choose_baseline, has_attention
from sb3_attention.report.document import Figure, Section, Table
from sb3_attention.report.labels import differences, without_policy_options
from sb3_attention.report.reference import Scores, listed, short
from sb3_attention.runs.records import UNKNOWN
from sb3_attention.runs.run import Run
from sb3_attention.runs.sources import EVALUATIONS

FINAL, SPEED, PEAK = "Final Score", "Learning Speed", "Maximum of the mean curve"


class Measured:
    """
    Runs that have been cut to a common step, grouped into methods.

    :param steps: Each environment's common step.
    :param baseline: The label that the others are compared with. The default is the one without attention, if any.
    """

    def __init__(self, runs: Sequence[Run], steps: dict[str, int], baseline: str | None, notes: list[str]) -> None:
        self.steps = steps
        order = {name: index for index, name in enumerate(NETWORKS)}
        self.runs = sorted(
            runs, key=lambda run: (order.get(run.name, len(order)), run.label, run.env, run.seed or 0, run.path, run.started)
        )
        base = choose_baseline(self.runs, baseline, notes)
        names = provenance.shown_names(self.runs)
        self.baseline, self.source_line = base and names[base], provenance.source_line(self.runs)
        self.groups: dict[str, dict[str, list[Run]]] = {self.baseline: {}} if self.baseline else {}
        for run in self.runs:
            self.groups.setdefault(names[run.label], {}).setdefault(run.env, []).append(run)
        firsts = {name: next(iter(own.values()))[0] for name, own in self.groups.items()}
        # A folder named asf is drawn as asf.
        self.styles = plots.styles_for({name: run.name if run.name in NETWORKS else run.label for name, run in firsts.items()})
        self.metrics = {
            FINAL: self.per_group(lambda runs: np.array([scores.final_score(run) for run in runs])),
            SPEED: self.per_group(lambda runs: np.array([scores.learning_speed(run) for run in runs if run.has_episodes])),
            PEAK: self.per_group(scores.at_peak),
        }
        pairs = [(label, over) for over, label in itertools.combinations(dict.fromkeys([base, *names] if base else names), 2)]
        pairs = [(label, over) for label, over in pairs if base in (None, over)]
        self.pairs = [(names[label], names[over]) for label, over in pairs]
        for label, over in pairs:
            pair = [run for run in self.runs if run.label in (label, over)]
            if keys := [key for key in differences(map(without_policy_options, pair)) if key not in ("policy", "folder")]:
                notes.append(f"Warning: {label} and {over} differ in more than the policy: {', '.join(keys)}.")

    def per_group(self, measure: Callable[[list[Run]], np.ndarray]) -> Scores:
        return {
            label: {env: values for env, runs in own.items() if len(values := measure(runs))}
            for label, own in self.groups.items()
        }

    def title(self) -> str:
        """It asks whether attention helped only if a verdict answers that."""
        attends = {name: has_attention(next(iter(own.values()))[0]) for name, own in self.groups.items()}
        tested = [label for (label, _), verdict in self._verdicts().items() if verdict.test]
        if self.baseline and not attends[self.baseline] and any(attends[label] for label in tested):
            return "Did attention help?"
        envs = sorted(self.steps)
        return "Scores" if UNKNOWN in envs else f"Scores on {listed(envs) if len(envs) < 4 else f'{len(envs)} environments'}"

    def sections(self) -> list[Section]:
        final, definition = self.metrics[FINAL], provenance.definition(self.runs)
        # Names that carry their sources would make the columns of ratios too wide.
        over = None if provenance.mixed_warning(self.runs) else self.baseline
        peak = (
            f"{PEAK}: the highest point of the learning curve, averaged over seeds, as in the self-attention paper. "
            f"Picking a peak flatters a noisy curve.{provenance.peak_caution(self.runs)}"
        )
        # One run of each on one environment wins nothing.
        fewest = min(len(seeds) for own in final.values() for seeds in own.values())
        has_wins = len(final) > 1 and (len(self.steps) > 1 or fewest >= comparison.MIN_SEEDS)
        wins = [tables.wins_table(self.metrics)]
        wins += [tables.ratio_table(final, self.baseline, FINAL)] if self.baseline else []
        lost = Counter(run.label for run in self.runs if run.lost_replay_buffer)
        caption = f"{FINAL} at {self._at()}: {definition}."
        if lost:
            caption += f" Runs resumed with an empty replay buffer: {', '.join(f'{n} of {name}' for name, n in lost.items())}."
        blocks: dict[str, list] = {
            FINAL: [tables.score_table("final-score", caption, final, True, over)],
            "Learning curves": [self._curves(f"Score against training steps: {definition}. {_BANDS}")],
            "Aggregates": tables.aggregate_blocks(final, self.baseline, self.styles, FINAL),
            "Wins and improvements": wins * has_wins,
            PEAK: [tables.score_table("maximum", peak, self.metrics[PEAK])],
        }
        for block in (block for own in blocks.values() for block in own):
            block.caption += f" {self.source_line}"
        blocks |= {SPEED: [self._speed()], "Evaluation": self._evaluations(), "Sources": provenance.source_tables(self.groups)}
        verdict = Section("Verdict", self._verdict(), summary=True)
        return [verdict, *(Section(title, own, summary=title == FINAL) for title, own in blocks.items() if own)]

    def _speed(self) -> Table | str:
        text = f"{SPEED}: the mean score of all training episodes, which is higher the earlier a run learns."
        if not any(run.has_episodes for run in self.runs):
            return f"{text} It stays blank, since only monitor files hold episodes."
        blank = " Other runs hold no episodes, and are left blank." * (not all(run.has_episodes for run in self.runs))
        return tables.score_table("learning-speed", f"{text} Source: monitor files.{blank}", self.metrics[SPEED])

    def _at(self) -> str:
        by_step: dict[int, list[str]] = {}
        for env, step in sorted(self.steps.items()):
            by_step.setdefault(step, []).append(env)
        return "; ".join(f"step {step:,}" + f" on {listed(envs)}" * (len(by_step) > 1) for step, envs in by_step.items())

    def _verdict(self) -> list:
        counts = f"{len(self.runs)} run(s) of {len(self.groups)} method(s) on {len(self.steps)} environment(s)"
        scope = f"{counts}, scored at {self._at()}. {self.source_line}"
        if len(self.groups) == 1:
            return [f"{scope} There is nothing to compare {next(iter(self.groups))} with.", *self.cautions()]
        verdicts = self._verdicts().values()
        sentences = [verdict.sentence for verdict in sorted(verdicts, key=lambda verdict: bool(np.isnan(verdict.p)))]
        sentences += dict.fromkeys(
            reason for pair in self.pairs for env in sorted(self.steps) for reason in self._bars(*pair, env)
        )
        test = (
            f"A run's {FINAL} is {provenance.definition(self.runs)}. "
            f"Welch's test compares each method with {self.baseline or 'each other one'}:"
        )
        missed = [_MISSED] * any(verdict.p >= comparison.ALPHA for verdict in verdicts)
        return [scope, test, sentences, *missed, *self.cautions()]

    def _verdicts(self) -> dict[tuple[str, str], comparison.Verdict]:
        fair = {}
        for pair in self.pairs:
            barred = {env for env in self.steps if self._bars(*pair, env)}
            sides = {name: {env: own for env, own in self.metrics[FINAL][name].items() if env not in barred} for name in pair}
            if all(sides.values()):
                fair[pair] = sides
        return comparison.compare(fair)

    def _bars(self, label: str, over: str, env: str) -> list[str]:
        """Why one method neither wins nor loses against another on an environment."""
        runs = {name: self.groups[name].get(env, []) for name in (label, over)}
        # Such a run had more steps than it shows.
        reasons = [
            f"{name} gets no verdict on {env}: it continues a trained model, whose episodes are not here."
            for name, own in runs.items()
            if any(run.lacks_history for run in own)
        ]
        if runs[label] and len({run.source == EVALUATIONS for own in runs.values() for run in own}) > 1:
            reasons.append(
                f"{label} gets no verdict against {over} on {env}: evaluations and training episodes measure different things."
            )
        return reasons

    def cautions(self) -> list[str]:
        lost = [
            f"Warning: {run.path} was resumed with an empty replay buffer, which can lower the score of {run.label}."
            for run in self.runs
            if run.lost_replay_buffer
        ]
        return [*provenance.mixed_warning(self.runs), *self._early_cut(), *lost]

    def _early_cut(self) -> list[str]:
        """One forgotten trial run can move the comparison to a step at which nothing has been learned."""
        if envs := sorted({run.env for run in self.runs if run.length > 2 * self.steps[run.env]}):
            return [
                f"Warning: on {listed(envs)} this covers less than half of some runs, and may not hold at their end. "
                "--steps N compares at a later step, and leaves shorter runs out."
            ]
        return []

    def _curves(self, caption: str) -> Figure:
        def curve(runs: list[Run]) -> plots.Curve:
            x = np.linspace(max(run.steps[0] for run in runs), max(run.steps[-1] for run in runs), 200)
            return _with_band(x, scores.curves(runs, x))

        return Figure(
            "curves", "Learning curves", caption, plots.curve_grid(self._panels(curve), self.styles, "steps", "score")
        )

    def _panels(self, curve: Callable[[list[Run]], plots.Curve | None]) -> dict[str, dict[str, plots.Curve]]:
        panels: dict[str, dict[str, plots.Curve]] = {}
        for env in sorted(self.steps):
            for label, own in self.groups.items():
                if env in own and (found := curve(own[env])):
                    panels.setdefault(short(env), {})[label] = found
        return panels

    def evaluated(self) -> list[tuple[str, str, str, str, str]]:
        """For each method and environment with an evaluation: their names, its score, and the steps played and trained."""
        found = []
        for label, own in self.groups.items():
            for env, runs in own.items():
                if done := [run.evaluation for run in runs if run.evaluation]:
                    played = " or ".join(f"{steps:,.0f}" for steps in sorted({each["steps"] for each in done}))
                    trained = " or ".join(f"{steps:,}" for steps in sorted({run.length for run in runs if run.evaluation}))
                    found.append(
                        (label, env, tables.mean_of_seeds(np.array([each["mean"] for each in done])), played, trained)
                    )
        return found

    def _evaluations(self) -> list:
        def curve(runs: list[Run]) -> plots.Curve | None:
            own = [np.array(run.eval_curve).T for run in runs if run.eval_curve]
            x = own[0][0] if own else np.empty(0)
            x = x[x <= min([self.steps[runs[0].env], *(steps[-1] for steps, _ in own)])]
            return _with_band(x, np.stack([np.interp(x, *each) for each in own])) if len(x) else None

        blocks: list = []
        if rows := [[short(env), label, *cells] for label, env, *cells in self.evaluated()]:
            caption = (
                "The finished agents' scores: the mean over n seeds ± Student's 95% interval. Source: sb3-attention evaluate."
            )
            blocks.append(
                Table("evaluation", caption, ["Environment", "Method", "Score", "Steps played", "Steps trained"], rows)
            )
        if panels := self._panels(curve):
            caption = (
                f"Evaluations during training, on episodes that are played apart from it. {_BANDS} Source: SB3's EvalCallback."
            )
            files = plots.curve_grid(panels, self.styles, "steps", "score")
            blocks.append(Figure("evaluations", "Evaluations during training", caption, files))
        return blocks


_BANDS = "Lines are means over seeds, and bands run from the lowest seed to the highest."
_MISSED = (
    '"No detectable difference" does not mean equal. The size that could have been missed is the one that these seeds would '
    "show four times in five. A smaller difference is missed more often."
)


def _with_band(x: np.ndarray, values: np.ndarray) -> plots.Curve:
    return plots.Curve(x, values.mean(axis=0), values.min(axis=0), values.max(axis=0))
