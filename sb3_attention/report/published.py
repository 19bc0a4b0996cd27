"""The sections about published figures, alone or beside the user's. The two never enter one mean."""

from sb3_attention.report import comparison, plots, tables
from sb3_attention.report.document import Section, Table
from sb3_attention.report.measured import FINAL, Measured, evaluation_cells
from sb3_attention.report.reference import PAPERS, paper_scores, published_table, short_env
from sb3_attention.runs.atari import game_of

_ZOO_HEADERS = ["Zoo's evaluation", "Zoo's training steps"]
_ZOO_CAPTION = (
    "The zoo trained one agent for each row and played it for about 150,000 steps. Its ± is the standard deviation "
    "of those episodes. These are evaluation scores, which differ from training scores."
)


def published_section(name: str, measured: Measured | None) -> Section:
    """:param name: A paper's, or ``"zoo"``."""
    if name == "zoo":
        return Section("Published: RL Zoo's benchmark.md", [_beside_zoo(measured) if measured else _zoo_alone()], summary=True)
    paper = PAPERS[name]
    credit = f"{paper.metric} at {paper.steps:,} steps, over 3 seeds, from {paper.source}."
    blocks = [_beside_paper(name, credit, measured)] if measured else _paper_alone(name, credit)
    return Section(f"Published: {paper.source}", blocks, summary=True)


def _paper_alone(name: str, credit: str) -> list:
    paper, scores = PAPERS[name], paper_scores(name)
    derived = [
        tables.wins_table({paper.metric: scores}, f"{name}-"),
        tables.ratio_table(scores, "baseline", paper.metric, f"{name}-"),
        *tables.aggregate_blocks(scores, None, plots.styles_for({label: label for label in scores}), paper.metric, f"{name}-"),
    ]
    derived[0].caption += f" {paper.remark}".rstrip()
    for block in derived:
        block.caption += f" Source: {paper.source}."
    caption = f"{credit} These are the paper's figures, not measurements."
    return [tables.score_table(f"{name}-scores", caption, scores, seeds=False, ratios_over="baseline"), *derived]


def _beside_paper(name: str, credit: str, measured: Measured) -> Table | str:
    paper, theirs, ours = PAPERS[name], paper_scores(name), measured.results[PAPERS[name].metric]
    headers = [paper.metric, "Steps measured", *(f"{label}, measured" for label in ours)]
    headers += [f"{label}, paper at {paper.steps // 10**6}M" for label in theirs]
    table = Table(f"{name}-scores", f"The paper's columns hold its {credit} {measured.source_line}", headers, [])
    for env, step in measured.steps.items():
        if (game := f"{game_of(env)}NoFrameskip-v4") in theirs["baseline"]:
            cells = [tables.mean_of_seeds(own[env]) if env in own else tables.MISSING for own in ours.values()]
            table.rows.append([short_env(env), f"{step:,}", *cells, *(tables.number(own[game][0]) for own in theirs.values())])
    return table if table.rows else "The paper has none of these environments."


def _zoo_alone() -> Table:
    means = {agent: row["mean"] for agent, row in sorted(published_table("zoo").items(), key=lambda item: item[0][::-1])}
    rows = [[short_env(env), algo, *_zoo_cells(algo, env)] for algo, env in means]
    rivals = [[mean for (_, other), mean in means.items() if other == env] for _, env in means]
    best = {(down, 2) for down, mean in enumerate(means.values()) if len(rivals[down]) > 1 and mean == max(rivals[down])}
    caption = f"{_ZOO_CAPTION} Each environment's highest is in bold."
    return Table("zoo-scores", caption, ["Environment", "Algorithm", *_ZOO_HEADERS], rows, best)


def _beside_zoo(measured: Measured) -> Table:
    rows: list[list[str]] = []
    best, scores = set(), measured.results[FINAL]
    for name, env, runs in sorted(measured.cells(), key=lambda cell: short_env(cell[1])):
        if sum(env in own for own in scores.values()) > 1 and name in comparison.winners(scores, env):
            best.add((len(rows), 3))
        step, evaluation = f"{measured.steps[env]:,}", "not evaluated"
        if found := evaluation_cells(runs):
            score, played, trained = found
            evaluation = f"{score} in {played} steps" + ("" if trained == step else f", after {trained} of training")
        final = tables.mean_of_seeds(scores[name][env])
        rows.append([short_env(env), name, step, final, evaluation, *_zoo_cells(runs[0].algo, env)])
    caption = f"{_ZOO_CAPTION} sb3-attention evaluate measures the same for a run. For the {FINAL}: {measured.source_line}"
    caption += f" Each environment's highest {FINAL} is in bold." if best else ""
    headers = ["Environment", "Method", "Training steps", FINAL, "Evaluation", *_ZOO_HEADERS]
    return Table("zoo-scores", caption, headers, rows, best)


def _zoo_cells(algo: str, env: str) -> list[str]:
    """Gymnasium has retired many versions that the zoo measured, so another version stands in, by name."""
    for (their_algo, their_env), row in sorted(published_table("zoo").items(), key=lambda item: item[0] != (algo, env)):
        if their_algo == algo and their_env.rsplit("-v", 1)[0] == env.rsplit("-v", 1)[0]:
            version = "" if their_env == env else f" on {their_env}"
            return [f"{tables.number(row['mean'])} ± {tables.number(row['std'])}{version}", f"{row['steps']:,}"]
    # data/zoo.csv has all of the zoo's Atari agents, and only some of its others.
    reason = f"the zoo published no {algo} agent for this game" if game_of(env) else "not among the zoo's figures that we ship"
    return [f"none: {reason}", tables.MISSING]
