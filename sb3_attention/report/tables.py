"""The tables and aggregate figures that measured and published scores share."""

import functools
import math

import numpy as np

from sb3_attention.report import comparison, plots, stats
from sb3_attention.report.document import Figure, Table
from sb3_attention.report.reference import Scores, human_normalised, list_envs, short_env

MISSING = "-"
_IMPROVEMENT = "(score - base) / |base|"
_AGGREGATES = {
    "Human-normalised median": "The median is over games, of the mean over seeds.",
    "Interquartile mean": "The interquartile mean is the mean of the middle half of all normalised scores.",
    "Probability of improvement": "The probability of improvement is the chance that a run beats a run of the baseline.",
}


def number(value: float, like: float | None = None) -> str:
    """With more decimals for smaller numbers, or as many as ``like`` would have."""
    size = abs(value if like is None else like)
    if 0 < size < 0.001:
        return f"{value:.{2 - math.floor(math.log10(size))}f}"
    return f"{value:,.{4 if 0 < size < 0.1 else 2 if size < 100 else 1 if size < 10_000 else 0}f}"


def mean_of_seeds(values: np.ndarray) -> str:
    half = float(stats.half_width(values))
    return f"{number(values.mean())}{'' if math.isnan(half) else f' ± {number(half, values.mean())}'} (n={len(values)})"


def _percent(ratio: float | None) -> str:
    return MISSING if ratio is None else f"{ratio:+.2%}" if math.isfinite(ratio) else "from 0"


def _bracketed(estimate: stats.Estimate) -> str:
    return f"{estimate.value:.3f}" + ("" if math.isnan(estimate.low) else f" [{estimate.low:.3f}, {estimate.high:.3f}]")


def _ratio_pairs(scores: Scores, baseline: str) -> list[tuple[str, str]]:
    """Every method over the baseline, and ASF over its control."""
    pairs, control = [(label, baseline) for label in scores if label != baseline], ("asf", "state-attention")
    return [*pairs, control] if set(control) <= set(scores) and control not in pairs else pairs


def score_table(
    name: str, caption: str, scores: Scores, seeds: bool = True, ratios_over: str | None = None, has_best: bool = True
) -> Table:
    """
    A row for each environment and a column for each method, with the best in bold. Many methods go down the rows.

    :param seeds: Whether the scores are single seeds, from which an interval follows.
    :param ratios_over: The baseline, for the ASF paper's columns of ratios. They are left out of wide tables.
    :param has_best: Whether higher is known to be better.
    """
    pairs = _ratio_pairs(scores, ratios_over) if ratios_over and len(scores) <= 3 else []
    ratios = [comparison.improvements(scores, *pair) for pair in pairs]
    table = Table(name, caption, ["Environment", *scores, *(f"{label} over {over}" for label, over in pairs)], [])
    for down, env in enumerate(sorted({env for by_env in scores.values() for env in by_env})):
        cells = [
            MISSING if env not in own else mean_of_seeds(own[env]) if seeds else number(own[env][0]) for own in scores.values()
        ]
        table.rows.append([short_env(env), *cells, *(_percent(ratio.get(env)) for ratio in ratios)])
        if has_best and sum(env in own for own in scores.values()) > 1:
            table.bold |= {(down, 1 + list(scores).index(label)) for label in comparison.winners(scores, env)}
    if seeds:
        table.caption += " Cells hold the mean over n seeds ± Student's 95% interval. One seed gives no interval."
    if table.bold:
        table.caption += " The highest mean is in bold, however small its lead."
    if pairs:
        table.caption += f" The improvement of one method over another is {_IMPROVEMENT}."
    if len(scores) > max(3, len(table.rows)):
        table.headers, *table.rows = map(list, zip(["Method", *scores], *table.rows, strict=True))
        table.bold = {(across - 1, down + 1) for down, across in table.bold}
    return table


def wins_table(by_metric: dict[str, Scores], prefix: str = "") -> Table:
    scores = next(iter(by_metric.values()))
    count = len(comparison.shared_envs(scores))
    caption = f"How often each method has the highest mean, however small its lead, on the {count} environment(s)"
    table = Table(f"{prefix}wins", f"{caption} that all ran.", ["Games won", *scores, "Ties"], [])
    for metric, own in by_metric.items():
        wins, tied = comparison.games_won(own)
        cells = [*(str(wins[label]) for label in scores), str(len(tied))]
        # A score that some method lacks has no winner.
        table.rows.append([metric, *(cells if len(comparison.shared_envs(own)) == count else [MISSING] * len(cells))])
        table.caption += f" Tied in {metric}: {list_envs(tied)}." if tied else ""
    return table


def ratio_table(scores: Scores, baseline: str, metric: str, prefix: str = "") -> Table:
    caption = f"The improvement in {metric} on each environment is {_IMPROVEMENT}, so one small base can rule a mean."
    headers = ["Improvement", "Higher in", "Mean", "Median", "Mean without the largest change"]
    table = Table(f"{prefix}improvements", caption, headers, [])
    improved, undefined = set(), set()
    for label, over in _ratio_pairs(scores, baseline):
        ratios = comparison.improvements(scores, label, over)
        finite = {env: ratio for env, ratio in ratios.items() if math.isfinite(ratio)}
        higher = {env for env, ratio in ratios.items() if ratio > 0}
        improved |= higher if over == baseline else set()
        undefined |= set(ratios) - set(finite)
        values, cells = list(finite.values()), [MISSING] * 3
        if finite:
            cells[:2] = _percent(float(np.mean(values))), _percent(float(np.median(values)))
        if len(finite) > 2:
            largest = max(finite, key=lambda env: abs(finite[env]))
            cells[2] = f"{_percent((sum(values) - finite[largest]) / (len(values) - 1))} ({short_env(largest)})"
        table.rows.append([f"{label} over {over}", f"{len(higher)} of {len(ratios)}", *cells])
    if len(scores) > 2:
        share = f"{len(improved)} of {len(scores[baseline])}"
        table.caption += f" Some method is higher than {baseline} in {share} environment(s)."
    if undefined:
        table.caption += f" The means and medians leave out changes from zero: {list_envs(sorted(undefined))}."
    return table


def aggregate_blocks(scores: Scores, baseline: str | None, styles: plots.Styles, metric: str, prefix: str = "") -> list:
    """
    The figures of Agarwal et al. 2021.

    :param baseline: ``None`` leaves the probability of improvement out.
    :param prefix: For the names of the files.
    """
    shared, every = comparison.shared_envs(scores), sorted({env for own in scores.values() for env in own})
    unknown = [env for env in every if human_normalised(env, np.zeros(1)) is None]
    games = [env for env in shared if env not in unknown]
    normalised: dict[str, list] = {label: [human_normalised(env, own[env]) for env in games] for label, own in scores.items()}
    # The median or the spread of one or two scores is no aggregate.
    normalised = {label: results for label, results in normalised.items() if sum(map(len, results)) >= comparison.MIN_SEEDS}
    panels = {
        "Human-normalised median": {label: stats.bootstrap(stats.median, own) for label, own in normalised.items()},
        "Interquartile mean": {label: stats.bootstrap(stats.interquartile_mean, own) for label, own in normalised.items()},
        "Probability of improvement": _chances_of_improvement(scores, baseline) if baseline else {},
    }
    if not (panels := {title: own for title, own in panels.items() if own}):
        return []
    shown = [label for label in scores if label == baseline or any(label in own for own in panels.values())]
    rows = [[label, *(_bracketed(own[label]) if label in own else MISSING for own in panels.values())] for label in shown]
    partial = [env for env in every if env not in shared and env not in unknown]
    has_gaps = len(shown) < len(scores) or any(MISSING in row[1:] for row in rows if row[0] != baseline)
    has_intervals = any(not math.isnan(estimate.low) for own in panels.values() for estimate in own.values())
    # Each sentence, and whether it applies.
    sentences = {
        f"{metric} over all environments.": True,
        f"Human-normalised scores cover {len(games)} game(s): 0 is random play and 1 is a human's.": normalised,
        f"There is no human score for {list_envs(unknown)}.": unknown,
        f"Not every method ran on {list_envs(partial)}, so the normalised scores leave them out.": partial,
        **{sentence: title in panels for title, sentence in _AGGREGATES.items()},
        f"A figure needs {comparison.MIN_SEEDS} runs, and a probability as many on each environment.": has_gaps,
        "Brackets hold 95% intervals from a stratified bootstrap, which is too sure of itself with few seeds.": has_intervals,
    }
    caption = "The same aggregates, drawn." + (" Bars are the bootstrap's 95% intervals." if has_intervals else "")
    blocks = [
        Table(f"{prefix}aggregates", " ".join(filter(sentences.get, sentences)), ["Method", *panels], rows),
        Figure(f"{prefix}aggregates", "Aggregate scores", caption, plots.intervals(panels, styles)),
    ]
    if normalised:
        caption = f"The share of results whose {metric} is above each human-normalised score. A higher curve is better."
        caption += " Bands are the bootstrap's 95% intervals." if has_intervals else ""
        blocks.append(Figure(f"{prefix}profiles", "Performance profiles", caption, _draw_profiles(normalised, styles)))
    return blocks


def _chances_of_improvement(scores: Scores, baseline: str) -> dict[str, stats.Estimate]:
    chances = {}
    for label in scores:
        both = [scores[side][env] for side in (label, baseline) for env in comparison.shared_envs(scores, [label, baseline])]
        if label != baseline and min(map(len, both), default=0) >= comparison.MIN_SEEDS:
            chances[label] = stats.bootstrap(stats.probability_of_improvement, both)
    return chances


def _draw_profiles(normalised: dict[str, list], styles: plots.Styles) -> dict[str, bytes]:
    pooled = np.concatenate([seeds for results in normalised.values() for seeds in results])
    # A few games score hundreds of times a human's, and would squeeze the rest into a corner.
    top = min(pooled.max(), max(float(np.percentile(pooled, 85)), 2.0))
    x = np.linspace(min(pooled.min(), 0), top + 0.05 * abs(top) + 1e-3, 120)
    profile = functools.partial(stats.profile, thresholds=x)
    curves = {label: plots.Curve(x, *stats.bootstrap(profile, results)) for label, results in normalised.items()}
    return plots.curve_grid({"Performance profile": curves}, styles, "human-normalised score", "share of scores above")
