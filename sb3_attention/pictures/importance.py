"""What ``importance`` found, as a bar chart."""

import math
import textwrap
from collections.abc import Sequence
from typing import Any

from sb3_attention.errors import InputError
from sb3_attention.paper import PaperFigure

# The start of a row's keys, and its panel's colour, title and axis.
_PANELS = (
    ("decision", "#56B4E9", "How far do the decisions move?", "Change in the decision"),
    ("return", "#E69F00", "How does the return change?", "Change in return"),
)


def importance_bars(rows: Sequence[dict[str, Any]], title: str, episodes: int, top: int) -> PaperFigure:
    """The first ``top`` rows, each with its two changes and their intervals."""
    if top < 1:
        raise InputError(f"top is the number of inputs to show, so it must be at least 1, not {top}.")
    shown = rows[:top]
    figure = PaperFigure((7.5, 1.6 + 0.3 * len(shown)), dpi=150, layout="constrained")
    for axes, (what, colour, question, label) in zip(figure.subplots(1, 2, sharey=True), _PANELS, strict=True):
        for place, row in enumerate(shown):
            mean, low, high = (row[f"{what}_{part}"] for part in ("change", "low", "high"))
            if math.isnan(mean):
                axes.text(0.02, place, "unknown: episodes were cut", va="center", transform=axes.get_yaxis_transform())
            else:
                axes.barh(place, mean, 0.7, xerr=[[mean - low], [high - mean]], color=colour, capsize=2)
        axes.axvline(0, color="black", linewidth=0.8)
        axes.set(xlabel=label, ylim=(len(shown) - 0.5, -0.5))
        axes.set_title(question, fontsize="medium")
        axes.set_yticks(range(len(shown)), [textwrap.fill(row["name"], 30, max_lines=2, placeholder="…") for row in shown])
        axes.spines[["top", "right"]].set_visible(False)
    which = "each input" if len(shown) == len(rows) else f"the top {len(shown)} of {len(rows)} inputs"
    figure.suptitle(f"{title}: {which} taken from other moments", wrap=True)
    figure.supxlabel(f"Lines are 95% intervals over {episodes:,} episodes.", fontsize="small")
    figure.keep_text_literal()
    return figure
