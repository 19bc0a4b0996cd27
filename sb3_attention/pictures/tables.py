"""Heat maps with names: actions by inputs for a vector, and rows by actions for tokens."""

from collections.abc import Sequence

import numpy as np

from sb3_attention.pictures import canvas
from sb3_attention.pictures.canvas import Picture
from sb3_attention.pictures.overlays import Scale

#: Up to this many columns, a cell has room for its number.
ROOMY = 12
_PADDING, _PADDING_INK = 235, "#666666"


def brief(number: float, largest: float = 1.0) -> str:
    """With decimals that suit the largest number beside it."""
    if largest < 0.01 or not abs(number) < 100:
        return f"{number:.{1 if largest < 0.01 else 3}g}"
    decimals = 2 if largest >= 0.1 else 3
    return f"{round(float(number), decimals) + 0:.{decimals}f}"


def cell_width(count: int) -> int:
    return 84 if count <= 4 else 70 if count <= 8 else 58 if count <= ROOMY else 20


def cells(values: np.ndarray, scale: Scale | None, height: int, padding: np.ndarray | None = None) -> Picture:
    """Without a scale, the numbers alone. Rows of padding are grey."""
    width = cell_width(values.shape[1]) if scale else 58
    padding = np.zeros(len(values), bool) if padding is None else padding
    colours = scale.colours(values).copy() if scale else np.full((*values.shape, 3), 255, np.uint8)
    colours[padding] = _PADDING
    painted = canvas.pixels(colours, width * values.shape[1], height * len(values), cells=True)
    if values.shape[1] > ROOMY:
        return painted
    largest = max(-scale.low, scale.high) if scale else 1.0
    inks = np.where(colours @ (0.3, 0.6, 0.1) > 130, "black", "white")
    lines = [
        canvas.row([canvas.text(brief(value, largest), width, height, 15, ink) for value, ink in zip(*pair, strict=True)], 0)
        for pair in zip(values, inks.tolist(), strict=True)
    ]
    blank = canvas.text("" if scale else "padding", painted.width, height, 15, _PADDING_INK)
    shown = [blank if hidden else line for line, hidden in zip(lines, padding, strict=True)]
    return canvas.layered(painted, canvas.column(shown, 0))


def names_down(names: Sequence[str], width: int, height: int, padding: np.ndarray | None = None) -> Picture:
    inks = ["black"] * len(names) if padding is None else np.where(padding, _PADDING_INK, "black").tolist()
    lines = [canvas.text(name, width, height, 16, ink, "right") for name, ink in zip(names, inks, strict=True)]
    return canvas.column(lines, 0)


def names_across(names: Sequence[str], width: int, below: bool, room: int | None = None) -> Picture:
    """Over or under columns of this width. Where those are narrow, the names are turned, and take this ``room``."""
    if len(names) <= ROOMY:
        return canvas.row([canvas.heading(name, width) for name in names], 0, down=0 if below else 1)
    room = room or room_for(names, 150)
    return canvas.row(
        [canvas.text(name, room, width, 15, align="right" if below else "left", turned=True) for name in names], 0
    )


def room_for(names: Sequence[str], most: int = 220) -> int:
    return min(max(map(canvas.length, names)), most)
