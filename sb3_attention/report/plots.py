"""The report's pictures, each as the bytes of a PNG, a PDF, an SVG, and a narrow SVG for a phone."""

import functools
import io
import itertools
import math
import textwrap
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator

from sb3_attention.paper import PaperFigure
from sb3_attention.registry import NETWORKS
from sb3_attention.report.document import PHONE
from sb3_attention.report.stats import Estimate

COLOURS = {name: network.colour for name, network in NETWORKS.items()}
# Filled and then hollow, so that twelve curves can be followed without colour.
_MARKERS = [(shape, hollow) for hollow in (False, True) for shape in "os^DvX"]
_DASHES = ("-", (0, (1.5, 1)), (0, (5, 1.5)), (0, (5, 1.2, 1, 1.2)))
# No dates, so that the same runs give the same bytes.
_METADATA: dict[str, dict[str, Any]] = {"png": {"Software": None}, "pdf": {"CreationDate": None}, "svg": {"Date": None}}
_MARKS_PER_CURVE = 6
# In inches. On a screen of 390 px, 10-point text is then 12 px high.
_PHONE_WIDTH = 3.9
Styles = Mapping[str, dict[str, Any]]


class Curve(NamedTuple):
    x: np.ndarray
    y: np.ndarray
    low: np.ndarray
    high: np.ndarray


def styles_for(policies: Mapping[str, str]) -> Styles:
    """
    A colour, a marker and dashes for each label, given its policy. A policy looks the same in every report.

    Other methods take the looks that are left, but a policy's first variant keeps its colour.
    """
    places = {name: place for place, name in enumerate(COLOURS)}
    taken = {places[name] for name in ("baseline", *policies.values()) if name in places}
    spare = (place for place in itertools.count() if place not in taken)
    uses: Counter[str] = Counter()
    styles = {}
    for label, policy in policies.items():
        uses[policy] += 1
        place = places[policy] if policy in places and uses[policy] == 1 else next(spare)
        colour = COLOURS[policy] if policy in places and uses[policy] <= 2 else [*COLOURS.values()][place % len(COLOURS)]
        shape, hollow = _MARKERS[place % len(_MARKERS)]
        styles[label] = {
            "color": colour,
            "marker": shape,
            "markerfacecolor": "white" if hollow else colour,
            "linestyle": _DASHES[(place + place // len(_MARKERS)) % len(_DASHES)],
        }
    return styles


def _saved(draw: Callable[..., PaperFigure]) -> Callable[..., dict[str, bytes]]:
    @functools.wraps(draw)
    def drawn(*args: Any, **kwargs: Any) -> dict[str, bytes]:
        # A dollar sign in a label is a dollar sign, also in the ticks that are only made while drawing.
        settings: Any = {"text.parse_math": False, "text.usetex": False, "axes.spines.top": False, "axes.spines.right": False}
        with matplotlib.rc_context(settings), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph")
            files = _files(draw(*args, **kwargs), _METADATA)
            return files | {PHONE: _files(draw(*args, **kwargs, narrow=True), ["svg"])["svg"]}

    return drawn


def _files(figure: PaperFigure, suffixes: Iterable[str]) -> dict[str, bytes]:
    # The layout takes longer than the drawing, so the files share one.
    figure.draw_without_rendering()
    figure.set_layout_engine(None)
    box = figure.get_tightbbox().padded(0.1)
    files = {suffix: io.BytesIO() for suffix in suffixes}
    for suffix, file in files.items():
        figure.savefig(file, format=suffix, dpi=100, bbox_inches=box, metadata=_METADATA[suffix])
    return {suffix: file.getvalue() for suffix, file in files.items()}


@_saved
def curve_grid(
    panels: Mapping[str, Mapping[str, Curve]], styles: Styles, x_label: str, y_label: str, narrow: bool = False
) -> PaperFigure:
    """A panel for each title, with a line and a band for each label. ``narrow`` stacks the panels."""
    across = 1 if narrow else min(math.ceil(math.sqrt(len(panels))), 5)
    down = math.ceil(len(panels) / across)
    width, height = (_PHONE_WIDTH, 2.7) if narrow else {1: (7, 4), 2: (5, 3.2), 3: (3.8, 2.7)}.get(across, (2.7, 2))
    labels = [label for label in styles if any(label in curves for curves in panels.values())]
    columns = max(int(10 * width * across / (8 + max(map(len, labels)))), 1)
    shown = [textwrap.fill(label, 34) if narrow else label for label in labels]
    lines = math.ceil(len("\n".join(shown).splitlines()) / columns)
    figure = PaperFigure(figsize=(width * across, height * down + 0.22 * lines), layout="constrained")
    sizes: dict[str, Any] = {"linewidth": 1.3, "markersize": 6 if across < 3 else 4}
    for index, (title, curves) in enumerate(panels.items()):
        axes = figure.add_subplot(down, across, index + 1)
        for place, (label, curve) in enumerate(curves.items()):
            # Each curve has its markers at other steps, or they would hide each other.
            every = max(len(curve.x) // _MARKS_PER_CURVE, 1)
            marked = slice(every * (place + 1) // (len(curves) + 1), None, every)
            axes.plot(curve.x, curve.y, **sizes, **styles[label])[0].set(marker="")
            # Above every line.
            axes.plot(curve.x[marked], curve.y[marked], zorder=3, **sizes, **styles[label])[0].set(linestyle="")
            alpha = 0.15 if len(curves) <= 4 else 0.08
            axes.fill_between(curve.x, curve.low, curve.high, color=styles[label]["color"], alpha=alpha, linewidth=0)
        axes.set_title(textwrap.fill(title, 32) if narrow else title, fontsize=11)
        axes.grid(alpha=0.25)
        axes.xaxis.set_major_locator(MaxNLocator(4 if across > 2 or narrow else 6))
        if x_label == "steps":
            axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.set(xlabel=x_label if index + across >= len(panels) else None, ylabel=None if index % across else y_label)
    handles = [Line2D([], [], **sizes, **styles[label]) for label in labels]
    figure.legend(handles, shown, loc="outside upper center", ncols=columns, frameon=False, handlelength=3.5)
    return figure


@_saved
def intervals(panels: Mapping[str, Mapping[str, Estimate]], styles: Styles, narrow: bool = False) -> PaperFigure:
    """A panel for each title, with a dot and an interval for each label. ``narrow`` stacks the panels."""
    labels = [label for label in styles if any(label in estimates for estimates in panels.values())]
    shown = [textwrap.fill(label, 16) if narrow else label for label in labels]
    down, across = (len(panels), 1) if narrow else (1, len(panels))
    height = 1 + len(labels) * (0.35 + 0.15 * max(label.count("\n") for label in shown))
    figure = PaperFigure(figsize=(_PHONE_WIDTH if narrow else 1.5 + 3.3 * across, down * height), layout="constrained")
    for axes, (title, estimates) in zip(
        figure.subplots(down, across, sharey=True, squeeze=False).flat, panels.items(), strict=True
    ):
        for label, estimate in estimates.items():
            axes.plot([estimate.low, estimate.high], [labels.index(label)] * 2, linewidth=2, color=styles[label]["color"])
            axes.plot(estimate.value, labels.index(label), markersize=8, **styles[label])
        if title.startswith("Probability"):
            axes.set_xlim(-0.03, 1.03)
            axes.axvline(0.5, color="grey", linewidth=1)
        elif np.ptp(limits := axes.get_xlim()) < 0.1:
            # Finer ticks have labels too long for the panel.
            axes.set_xlim(np.mean(limits) - 0.05, np.mean(limits) + 0.05)
        axes.set_yticks(range(len(labels)), shown)
        axes.set(ylim=(len(labels) - 0.5, -0.5))
        axes.set_title(title, fontsize=11)
        axes.xaxis.set_major_locator(MaxNLocator(5))
        axes.grid(axis="x", alpha=0.25)
    return figure
