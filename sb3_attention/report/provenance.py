"""Saying which kind of file each score came from."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from sb3_attention.report.document import Table
from sb3_attention.report.reference import short
from sb3_attention.runs.run import Run
from sb3_attention.runs.sources import EVALUATIONS, MONITOR, PROGRESS, SOURCES, TENSORBOARD

_DEFINITIONS = {
    MONITOR: "the mean of the last 100 training episodes",
    TENSORBOARD: "SB3's logged mean of the latest training episodes (100 by default)",
    PROGRESS: "SB3's logged mean of the latest training episodes (100 by default)",
    EVALUATIONS: "the mean of the latest evaluation's episodes",
}


def _sources(runs: Iterable[Run]) -> list[str]:
    return sorted({run.source for run in runs}, key=list(SOURCES).index)


def _named(runs: Iterable[Run]) -> str:
    return " and ".join(SOURCES[source] for source in _sources(runs))


def shown_names(runs: Sequence[Run]) -> dict[str, str]:
    """Each label as tables and plots show it. Where sources are mixed it carries its own, and so does any copy in a paper."""
    labels, is_mixed = dict.fromkeys(run.label for run in runs), len(_sources(runs)) > 1
    return {label: label + f" [{_named(run for run in runs if run.label == label)}]" * is_mixed for label in labels}


def source_line(runs: Sequence[Run]) -> str:
    return f"Source: {_named(runs)}." if len(_sources(runs)) == 1 else "Sources are mixed: each method names its own."


def definition(runs: Sequence[Run]) -> str:
    """What a point of these runs' curves is."""
    first, *others = _sources(runs)
    return _DEFINITIONS[first] + "".join(f"; from {SOURCES[source]}, {_DEFINITIONS[source]}" for source in others)


def peak_caution(runs: Sequence[Run]) -> str:
    has_means = bool({TENSORBOARD, PROGRESS} & {*_sources(runs)})
    return " The first logged means count too, though they average fewer episodes." * has_means


def mixed_warning(runs: Sequence[Run]) -> list[str]:
    warning = f"Warning: this report mixes scores from {_named(runs)}, so a difference may be due to the source."
    return [warning] * (len(_sources(runs)) > 1)


def source_tables(groups: Mapping[str, Mapping[str, Sequence[Run]]]) -> list[Table]:
    """Where sources are mixed, how many runs have each."""
    sources = _sources(run for own in groups.values() for runs in own.values() for run in runs)
    rows = []
    for name, own in groups.items():
        for env, runs in own.items():
            counts = Counter(run.source for run in runs)
            rows.append([name, short(env), *(str(counts[source]) for source in sources)])
    headers = ["Method", "Environment", *(SOURCES[source] for source in sources)]
    return [Table("sources", "The number of runs whose scores come from each source.", headers, rows)] * (len(sources) > 1)
