"""From paths to a table of runs, or to a report's folder."""

import os
import warnings
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from sb3_attention.errors import InputError
from sb3_attention.registry import PUBLISHED, normalise_name
from sb3_attention.report import scores
from sb3_attention.report.collect import collect_runs
from sb3_attention.report.document import PHONE, Figure, Section, Table, to_html, to_markdown
from sb3_attention.report.identity import independent_runs
from sb3_attention.report.labels import label_methods
from sb3_attention.report.measured import Measured
from sb3_attention.report.metric import SUCCESS_RATE, Metric
from sb3_attention.report.output import free_names, own_files, replace_archive, replace_files
from sb3_attention.report.published import published_section
from sb3_attention.runs.archive import ARCHIVE
from sb3_attention.runs.csv_format import csv_line
from sb3_attention.runs.history import with_histories
from sb3_attention.runs.run import SUCCESS, Run

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]


class ReportWarning(UserWarning):
    """What a report says in its notes: a run that is left out, an assumption, an unfair comparison."""


def read_runs(
    sources: Paths,
    baseline: str | None = None,
    steps: int | None = None,
    env: str | Iterable[str] = (),
    label: str = "",
    metric: str = "r",
) -> pd.DataFrame:
    """
    The table of ``runs.csv``, with a row for each run. Nothing is written.

    Each of the report's notes is issued as a :class:`ReportWarning`. The arguments are :func:`write_report`'s.
    """
    notes: list[str] = []
    logged = collect_runs(_as_list(sources), notes, None, _as_list(env), label)
    _, measured = _measure(logged, baseline, steps, Metric(metric), notes)
    for note in dict.fromkeys([*notes, *measured.cautions()]):
        warnings.warn(note.removeprefix("Warning: "), ReportWarning, stacklevel=2)
    table = pd.DataFrame(_rows(measured))
    # A column of None alone would not be numeric.
    return table.assign(**{name: pd.to_numeric(table[name]) for name in ("seed", "episodes", "learning_speed", "eval_score")})


def write_report(
    sources: Paths,
    output: str | os.PathLike[str] = "report",
    baseline: str | None = None,
    published: str | Iterable[str] = (),
    steps: int | None = None,
    env: str | Iterable[str] = (),
    label: str = "",
    metric: str = "r",
) -> list[Section]:
    """
    Write ``report.html``, ``report.md``, ``runs.csv``, ``episodes.csv.gz``, and each table and plot. Returns the sections.

    :param sources: A folder of logs or an archive, or several. Each is ``PATH`` or ``LABEL=PATH``.
    :param output: The report's folder. An earlier report's files go. Yours stay, and ours is then named ``new-NAME``.
    :param baseline: The label that the others are compared with.
    :param published: Any of ``"asf"``, ``"self-attention"`` and ``"zoo"``.
    :param steps: The step at which to score the runs.
    :param env: The environment of runs whose files do not name it, as ``ID`` or ``ID=PATH``, or several.
    :param label: The method of runs that have no records, in place of their folders' names.
    :param metric: What to score: a monitor file's column, such as ``"is_success"``, or a logged scalar, such as
        ``"train/loss"``. The default is the return.
    """
    paths, output, scored_by = _as_list(sources), Path(output).expanduser(), Metric(metric)
    published = list(dict.fromkeys(map(normalise_name, _as_list(published))))
    if unknown := [name for name in published if name not in PUBLISHED]:
        raise InputError(f"There are no published figures named {unknown[0]!r}. Choose from: {', '.join(PUBLISHED)}.")
    if published and not scored_by.is_return:
        raise InputError(f"Published figures are returns, and cannot stand beside {metric}. Leave out one of the two.")
    if output.exists() and not output.is_dir():
        raise InputError(f"{output} is a file. -o names the report's folder.")
    notes: list[str] = []
    runs: list[Run] = []
    measured, sections, files = None, [], {}
    if paths or not published:
        logged = collect_runs(paths, notes, (output / ARCHIVE).resolve(), _as_list(env), label)
        runs, measured = _measure(logged, baseline, steps, scored_by, notes)
        sections = measured.sections()
        rows = _rows(measured)
        files["runs.csv"] = "\n".join([csv_line(rows[0]), *(csv_line(row.values()) for row in rows), ""]).encode(
            errors="replace"
        )
    papers = [published_section(name, measured) for name in published]
    for block in (block for section in sections + papers for block in section.blocks if isinstance(block, Figure | Table)):
        files |= {f"{block.name}.{suffix}": content for suffix, content in block.files.items() if suffix != PHONE}
    old = own_files(output)
    names = free_names(output, [*files, "report.md", "report.html"], old, notes)
    if runs:
        replace_archive(output / ARCHIVE, runs, SUCCESS if scored_by.is_return else SUCCESS + scored_by.names, notes)
    if notes:
        warnings_first = sorted(dict.fromkeys(notes), key=lambda note: not note.startswith("Warning"))
        # A long list would bury the tables.
        sections.insert(1 if len(warnings_first) <= 10 else len(sections), Section("Notes", [warnings_first], summary=True))
    sections += papers
    title = measured.title() if measured else "Published results"
    for name, render in (("report.md", to_markdown), ("report.html", to_html)):
        files[name] = render(title, sections).encode(errors="replace")
    replace_files(output, old, {names[name]: content for name, content in files.items()})
    return sections


def _as_list(paths: Paths) -> list[str]:
    return [os.fspath(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]


def _measure(
    logged: list[Run], baseline: str | None, steps: int | None, metric: Metric, notes: list[str]
) -> tuple[list[Run], Measured]:
    """Every run, labelled and joined to its parents, and the comparison of those that count."""
    if steps is not None and not steps == int(steps) > 0:
        raise InputError(f"steps must be a whole number above zero, not {steps!r}.")
    runs = with_histories(logged, notes)
    label_methods(runs, notes)
    scored = metric.score_all(independent_runs(runs, notes), notes)
    compared, common = scores.at_common_step(scored, steps and int(steps), notes)
    if not compared:
        raise InputError("\n".join(["There is no run to report on.", *list(dict.fromkeys(notes))[:20]]))
    return runs, Measured(compared, common, baseline, notes, metric)


def _rows(measured: Measured) -> list[dict[str, object]]:
    """Those of ``runs.csv``. Its last two columns are there only where they apply."""
    metric, successes = measured.metric, [SUCCESS_RATE.score(run) for run in measured.runs]
    rows = []
    for run, success in zip(measured.runs, successes, strict=True):
        row: dict[str, object] = {name: getattr(run, name) for name in ("label", "env", "algo", "policy", "seed")}
        row |= {"steps": int(run.steps[-1]), "episodes": len(run.scores) if run.has_episodes else None}
        figures = {
            "final_score": scores.final_score(run),
            "learning_speed": scores.learning_speed(run),
            "max_score": float(scores.at_peak([run])[0]),
            "eval_score": run.evaluation.get(
                "mean" if metric.is_return else "success_rate" if metric.names == SUCCESS else ""
            ),
        }
        # A loss can be far smaller than any return.
        row |= {name: figure and round(figure, 6 if metric.is_return else 12) for name, figure in figures.items()}
        row |= {"path": run.path, "source": run.source}
        row |= {"success_rate": success and round(scores.final_score(success), 6)} if any(successes) else {}
        rows.append(row if metric.is_return else row | {"metric": metric.name})
    return rows
