"""Figures that can go in a paper as they are."""

import io
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.text import Text

# Text stays text, and in a PDF it is TrueType: many venues refuse matplotlib's usual Type 3 fonts.
_SAVING: Any = {"pdf.fonttype": 42, "ps.fonttype": 42, "svg.fonttype": "none", "svg.hashsalt": "sb3-attention"}


class PaperFigure(Figure):
    """A figure whose text can be searched and edited in a PDF or an SVG, wherever it is saved from."""

    def savefig(self, *args: Any, **kwargs: Any) -> None:
        with matplotlib.rc_context(_SAVING):
            super().savefig(*args, **kwargs)

    def _repr_png_(self) -> bytes:
        """For notebooks, where a figure shows itself only once pyplot is in use."""
        self.savefig(buffer := io.BytesIO(), format="png")
        return buffer.getvalue()

    def keep_text_literal(self) -> None:
        """Call it last. Users' names may hold ``$`` or ``_``, which are no maths."""
        for text in self.findobj(Text):
            text.set(parse_math=False, usetex=False)
