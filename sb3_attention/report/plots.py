"""The report's pictures, as PNG bytes."""

import functools
import io
import itertools
import math
import warnings
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator

from sb3_attention.registry import NETWORKS
from sb3_attention.report.stats import Estimate

COLOURS = {name: network.colour for name, network in NETWORKS.items()}
_DASHES = ("-", "--", ":", "-.", (0, (6, 2, 1, 2, 1, 2)), (0, (9, 3)))
Styles = Mapping[str, dict[str, Any]]


class Curve(NamedTuple):
    x: np.ndarray
    y: np.ndarray
    low: np.ndarray
    high: np.ndarray


def styles_for(policies: Mapping[str, str]) -> Styles:
    """A line style for each label, given its policy. A policy keeps its colour, and its variants differ in dashes."""
    ours = {label: policy if policy in COLOURS else label for label, policy in policies.items()}
    spare = itertools.cycle(
        [colour for name, colour in COLOURS.items() if name not in {"baseline", *ours.values()}] or ["#888888"]
    )
    uses: Counter[str] = Counter()
    styles = {}
    for label, policy in ours.items():
        colour = COLOURS.get(policy) or next(spare)
        styles[label] = {"color": colour, "linestyle": _DASHES[uses[colour] % len(_DASHES)]}
        uses[colour] += 1
    return styles


def _png(draw: Callable[..., Figure]) -> Callable[..., bytes]:
    @functools.wraps(draw)
    def drawn(*args: Any, **kwargs: Any) -> bytes:
        # A dollar sign in a label is a dollar sign.
        settings: Any = {"text.parse_math": False, "text.usetex": False, "axes.spines.top": False, "axes.spines.right": False}
        with matplotlib.rc_context(settings), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph")
            buffer = io.BytesIO()
            draw(*args, **kwargs).savefig(buffer, format="png", dpi=100, bbox_inches="tight", metadata={"Software": None})
            return buffer.getvalue()

    return drawn


@_png
def curve_grid(panels: Mapping[str, Mapping[str, Curve]], styles: Styles, x_label: str, y_label: str) -> Figure:
    """A panel for each title, with a line and a band for each label."""
    across = min(math.ceil(math.sqrt(len(panels))), 5)
    down = math.ceil(len(panels) / across)
    width, height = {1: (7, 4), 2: (5, 3.2), 3: (3.8, 2.7)}.get(across, (2.7, 2))
    figure = Figure(figsize=(width * across, height * down + 0.5), layout="constrained")
    for index, (title, curves) in enumerate(panels.items()):
        axes = figure.add_subplot(down, across, index + 1)
        for label, curve in curves.items():
            axes.plot(curve.x, curve.y, linewidth=1.5, marker="o" if np.ptp(curve.x) == 0 else None, **styles[label])
            axes.fill_between(curve.x, curve.low, curve.high, color=styles[label]["color"], alpha=0.15, linewidth=0)
        axes.set_title(title, fontsize=11)
        axes.grid(alpha=0.25)
        axes.xaxis.set_major_locator(MaxNLocator(4 if across > 2 else 6))
        if x_label == "steps":
            axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.set(xlabel=x_label if index + across >= len(panels) else None, ylabel=None if index % across else y_label)
    labels = [label for label in styles if any(label in curves for curves in panels.values())]
    handles = [Line2D([], [], linewidth=2, **styles[label]) for label in labels]
    columns = max(int(10 * width * across / (8 + max(map(len, labels)))), 1)
    figure.legend(handles, labels, loc="outside upper center", ncols=columns, frameon=False)
    return figure


@_png
def intervals(panels: Mapping[str, Mapping[str, Estimate]], styles: Styles) -> Figure:
    """A panel for each title, with a dot and an interval for each label."""
    labels = [label for label in styles if any(label in estimates for estimates in panels.values())]
    figure = Figure(figsize=(1.5 + 3.3 * len(panels), 1 + 0.35 * len(labels)), layout="constrained")
    for axes, (title, estimates) in zip(
        figure.subplots(1, len(panels), sharey=True, squeeze=False)[0], panels.items(), strict=True
    ):
        for label, estimate in estimates.items():
            axes.plot([estimate.low, estimate.high], [labels.index(label)] * 2, linewidth=3, **styles[label])
            axes.plot(estimate.value, labels.index(label), "o", color=styles[label]["color"], markersize=8)
        if title.startswith("Probability"):
            axes.set_xlim(-0.03, 1.03)
            axes.axvline(0.5, color="grey", linewidth=1)
        axes.set_yticks(range(len(labels)), labels)
        axes.set(ylim=(len(labels) - 0.5, -0.5))
        axes.set_title(title, fontsize=11)
        axes.xaxis.set_major_locator(MaxNLocator(5))
        axes.grid(axis="x", alpha=0.25)
    return figure
