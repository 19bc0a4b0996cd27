"""From paths to a report's folder."""

from collections.abc import Sequence
from pathlib import Path

from sb3_attention.errors import InputError
from sb3_attention.files import write_text
from sb3_attention.report import scores
from sb3_attention.report.collect import collect
from sb3_attention.report.copies import independent
from sb3_attention.report.document import Figure, Section, to_html, to_markdown
from sb3_attention.report.keep import replace_archive
from sb3_attention.report.labels import label_methods
from sb3_attention.report.measured import Measured
from sb3_attention.report.published import published_section
from sb3_attention.runs.archive import ARCHIVE
from sb3_attention.runs.cells import csv_line
from sb3_attention.runs.history import with_histories
from sb3_attention.runs.run import Run

TITLE = "Did attention help?"
HEADER = "label,env,algo,policy,seed,steps,episodes,final_score,learning_speed,max_score,eval_score,path"


def write_report(
    sources: Sequence[str], output: Path, baseline: str | None = None, published: Sequence[str] = (), steps: int | None = None
) -> list[Section]:
    """
    :param sources: Each is ``PATH`` or ``LABEL=PATH``.
    :param baseline: The label that the others are compared with.
    :param published: Any of ``"asf"``, ``"self-attention"`` and ``"zoo"``.
    :param steps: The step at which to score the runs.
    """
    if output.exists() and not output.is_dir():
        raise InputError(f"{output} is a file. -o names the report's folder.")
    notes: list[str] = []
    measured, sections = None, []
    if sources:
        logged = collect(sources, notes, ignore=(output / ARCHIVE).resolve())
        runs = with_histories(logged, notes)
        label_methods(runs, notes)
        compared, common = scores.at_common_step(independent(runs, notes), steps, notes)
        if not compared:
            raise InputError("\n".join(["There is no run to report on.", *list(dict.fromkeys(notes))[:20]]))
        measured = Measured(compared, common, baseline, notes)
        sections = measured.sections()
        replace_archive(output / ARCHIVE, logged, runs, notes)
    if notes:
        warnings_first = sorted(dict.fromkeys(notes), key=lambda note: not note.startswith("Warning"))
        # A long list would bury the tables.
        sections.insert(1 if len(warnings_first) <= 10 else len(sections), Section("Notes", [warnings_first], summary=True))
    sections += [published_section(name, measured) for name in dict.fromkeys(published)]

    output.mkdir(parents=True, exist_ok=True)
    if measured is not None:
        write_text(output / "runs.csv", "\n".join([HEADER, *(csv_line(_row(run)) for run in measured.runs), ""]))
    for figure in (block for section in sections for block in section.blocks if isinstance(block, Figure)):
        (output / figure.name).write_bytes(figure.png)
    title = TITLE if measured else "Published results"
    write_text(output / "report.md", to_markdown(title, sections))
    write_text(output / "report.html", to_html(title, sections))
    return sections


def _row(run: Run) -> list[object]:
    figures = [
        scores.final_score(run),
        scores.learning_speed(run),
        float(scores.at_peak([run])[0]),
        run.evaluation.get("mean"),
    ]
    rounded = [None if figure is None else round(figure, 6) for figure in figures]
    return [run.label, run.env, run.algo, run.policy, run.seed, int(run.steps[-1]), len(run.scores), *rounded, run.path]
