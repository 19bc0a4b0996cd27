"""The sections about published figures, alone or beside the user's. The two never enter one mean."""

from sb3_attention.report import plots, reference, tables
from sb3_attention.report.document import Section, Table
from sb3_attention.report.measured import FINAL, Measured
from sb3_attention.report.reference import short
from sb3_attention.runs.atari import game_of


def published_section(name: str, measured: Measured | None) -> Section:
    if name == "zoo":
        return Section("Published: RL Zoo's benchmark.md", _zoo(measured), summary=True)
    paper, scores = reference.PAPERS[name], reference.paper_scores(name)
    credit = f"{paper.metric} at {paper.steps:,} steps, over 3 seeds, from {paper.source}."
    if measured is not None:
        blocks: list = [_beside(name, measured, f"The paper's columns hold its {credit} {measured.source_line}")]
    else:
        caption = f"{credit} These are the paper's figures, not measurements."
        styles = plots.styles_for({label: label for label in scores})
        derived = [
            tables.wins_table({paper.metric: scores}, f"{name}-"),
            tables.ratio_table(scores, "baseline", paper.metric, f"{name}-"),
            *tables.aggregate_blocks(scores, None, styles, paper.metric, f"{name}-"),
        ]
        derived[0].caption += f" {paper.remark}" * bool(paper.remark)
        for block in derived:
            block.caption += f" Source: {paper.source}."
        blocks = [tables.score_table(f"{name}-scores", caption, scores, seeds=False, ratios_over="baseline"), *derived]
    return Section(f"Published: {paper.source}", blocks, summary=True)


def _beside(name: str, measured: Measured, caption: str) -> Table | str:
    paper, published = reference.PAPERS[name], reference.paper_scores(name)
    ours = measured.metrics[paper.metric]
    rows = []
    for env in sorted(measured.steps):
        theirs = f"{game_of(env)}NoFrameskip-v4"
        if theirs in published["baseline"]:
            cells = [tables.mean_of_seeds(own[env]) if env in own else tables.MISSING for own in ours.values()]
            rows.append(
                [
                    short(env),
                    f"{measured.steps[env]:,}",
                    *cells,
                    *(tables.number(own[theirs][0]) for own in published.values()),
                ]
            )
    headers = [
        *(f"{label}, measured" for label in ours),
        *(f"{label}, paper at {paper.steps // 10**6}M" for label in published),
    ]
    if not rows:
        return "The paper has none of these environments."
    return Table(f"{name}-scores", caption, [paper.metric, "Steps measured", *headers], rows)


def _zoo(measured: Measured | None) -> list:
    text = (
        "The zoo trained one agent for each row and played it for about 150,000 steps. Its ± is the standard deviation "
        "of those episodes. These are evaluation scores, which differ from training scores."
    )
    published = {
        (row["algo"], row["env"]): [
            f"{tables.number(float(row['mean']))} ± {tables.number(float(row['std']))}",
            f"{int(row['steps']):,}",
        ]
        for row in reference.rows("zoo")
    }
    if measured is None:
        rows = [[short(env), algo, *cells] for (algo, env), cells in sorted(published.items(), key=lambda item: item[0][::-1])]
        return [Table("zoo-scores", text, ["Environment", "Algorithm", "Zoo's evaluation", "Zoo's training steps"], rows)]
    evaluated = {
        (label, env): f"{score} in {played} steps" + f", after {trained} of training" * (trained != f"{measured.steps[env]:,}")
        for label, env, score, played, trained in measured.evaluated()
    }
    headers = ["Environment", "Method", "Training steps", FINAL, "Evaluation", "Zoo's evaluation", "Zoo's training steps"]
    rows = [
        [
            *(
                short(env),
                label,
                f"{measured.steps[env]:,}",
                tables.mean_of_seeds(measured.metrics[FINAL][label][env]),
            ),
            evaluated.get((label, env), "not evaluated"),
            *_zoo_cells(published, runs[0].algo, env),
        ]
        for label, own in measured.groups.items()
        for env, runs in own.items()
    ]
    caption = f"{text} sb3-attention evaluate measures the same for a run. For the {FINAL}: {measured.source_line}"
    return [Table("zoo-scores", caption, headers, sorted(rows, key=lambda row: row[0]))]


def _zoo_cells(published: dict[tuple[str, str], list[str]], algo: str, env: str) -> list[str]:
    """Gymnasium has retired many versions that the zoo measured, so another version stands in, by name."""
    if (algo, env) in published:
        return published[algo, env]
    for (their_algo, theirs), (score, steps) in published.items():
        if their_algo == algo and theirs.rsplit("-v", 1)[0] == env.rsplit("-v", 1)[0]:
            return [f"{score} on {theirs}", steps]
    # data/zoo.csv has all of the zoo's Atari agents, and only some of its others.
    reason = f"the zoo published no {algo} agent for this game" if game_of(env) else "not among the zoo's figures that we ship"
    return [f"none: {reason}", tables.MISSING]
