"""Saying which kind of file each score came from."""

from collections.abc import Iterable, Sequence

from sb3_attention.report.labels import group_by
from sb3_attention.report.metric import Metric
from sb3_attention.runs.run import EVALUATIONS, MONITOR, SOURCES, Run

_DEFINITIONS = {
    MONITOR: "the mean of the last 100 training episodes",
    EVALUATIONS: "the mean of the latest evaluation's episodes",
}
_LOGGED_MEAN = "SB3's logged mean of the latest training episodes (100 by default)"


def sources_of(runs: Iterable[Run]) -> list[str]:
    """Best first."""
    return sorted({run.source for run in runs}, key=list(SOURCES).index)


def name_sources(runs: Iterable[Run]) -> str:
    return " and ".join(SOURCES[source] for source in sources_of(runs))


def shown_names(runs: Sequence[Run]) -> dict[str, str]:
    """Each label as tables and plots show it. Where sources are mixed it carries its own, and so does any copy in a paper."""
    methods, is_mixed = group_by(runs, lambda run: run.label), len(sources_of(runs)) > 1
    return {label: f"{label} [{name_sources(own)}]" if is_mixed else label for label, own in methods.items()}


def source_line(runs: Sequence[Run]) -> str:
    return f"Source: {name_sources(runs)}." if len(sources_of(runs)) == 1 else "Sources are mixed: each method names its own."


def definition(runs: Sequence[Run], metric: Metric) -> str:
    """What a point of these runs' curves is."""
    logged = _LOGGED_MEAN if metric.is_of_episodes else "the latest logged value"
    (_, first), *others = ((source, _DEFINITIONS.get(source, logged)) for source in sources_of(runs))
    return first + "".join(f"; from {SOURCES[source]}, {text}" for source, text in others)
