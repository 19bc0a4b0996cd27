"""Laying out labelled pictures. A picture lists its text and pixels with their places, so it can be drawn at any size."""

import functools
import math
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

import matplotlib
import numpy as np
from PIL import ImageFont

GAP, SIZE = 8, 17
#: What a figure aims to fit. At a paper's text width, its smallest text then has six points.
PAGE_WIDTH, PAGE_HEIGHT = 1104, 1400
_SMALLEST = 9
Align = Literal["left", "center", "right"]


class Text(NamedTuple):
    """One line. If ``turned``, it reads upwards, and its right end is at the top."""

    text: str
    size: int
    ink: str
    align: Align
    turned: bool


class Pixels(NamedTuple):
    """[H, W, 3] bytes that are stretched over their place. ``cells`` are those of a table, with sharp edges."""

    colours: np.ndarray
    cells: bool


class Placed(NamedTuple):
    left: int
    top: int
    width: int
    height: int
    content: Text | Pixels


@dataclass(frozen=True)
class Picture:
    """Without parts, it is blank space."""

    width: int
    height: int
    parts: Sequence[Placed] = ()

    def at(self, left: int, top: int) -> list[Placed]:
        return [Placed(left + x, top + y, width, height, content) for x, y, width, height, content in self.parts]


@functools.cache
def font(size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(Path(matplotlib.get_data_path()) / "fonts/ttf/DejaVuSans.ttf", size)


@functools.lru_cache(4096)
def length(words: str, size: int = SIZE) -> int:
    return int(font(size).getlength(words)) + 2


def text(
    words: str,
    width: int | None = None,
    height: int | None = None,
    size: int = SIZE,
    ink: str = "black",
    align: Align = "center",
    turned: bool = False,
) -> Picture:
    """One line. Given a ``width``, it shrinks to fit, and at the last loses its end."""
    words = "".join(letter if letter.isprintable() else " " for letter in words)
    width, height = width or length(words, size), height or size + 5
    size = max(min(size, size * width // length(words, size)), _SMALLEST)
    if length(words, size) > width + 2:
        words = words[: max(len(words) * width // length(words, size) - 2, 1)] + "…"
    width, height = (height, width) if turned else (width, height)
    return Picture(width, height, [Placed(0, 0, width, height, Text(words, size, ink, align, turned))])


def heading(words: str, width: int, size: int = 15) -> Picture:
    """Over or under a column of a table. It has the room of two lines, or of three if it needs them."""
    letters = max(int(width / size / 0.55), len(words) // 3 + 2)
    # A name such as ball_speed may break after an underscore.
    wrapped = textwrap.wrap(words.replace("_", "_ "), letters, break_long_words=False)
    lines = words.split("\n") if "\n" in words else wrapped or [""]
    lines[2:] = [" ".join(lines[2:])] if lines[2:] else []
    written = column([text(line.replace("_ ", "_"), width, size + 3, size) for line in lines], 0)
    return layered(Picture(width, max(2 * size + 6, written.height)), written)


def title(words: str, width: int, size: int = 20) -> Picture:
    """On up to three even lines, where shrinking it a little is not enough."""
    count = min(math.ceil(length(words, SIZE) / width), 3)
    lines = [words] if count == 1 else textwrap.wrap(words, len(words) // count + 8)
    return column([text(line, width, size + 6, size if count == 1 else SIZE) for line in lines], 0)


def pixels(colours: np.ndarray, width: int, height: int, cells: bool = False) -> Picture:
    return Picture(width, height, [Placed(0, 0, width, height, Pixels(colours, cells))])


def row(pictures: Sequence[Picture], gap: int = GAP, down: float = 0.5) -> Picture:
    """Side by side. ``down`` is 0 to line up their tops, and 1 for their bottoms."""
    height, left, parts = max(picture.height for picture in pictures), 0, []
    for picture in pictures:
        parts += picture.at(left, int(down * (height - picture.height)))
        left += picture.width + gap
    return Picture(left - gap, height, parts)


def column(pictures: Sequence[Picture], gap: int = GAP, across: float = 0.5) -> Picture:
    """One above another. ``across`` is 0 to line up their left edges, and 1 for their right."""
    width, top, parts = max(picture.width for picture in pictures), 0, []
    for picture in pictures:
        parts += picture.at(int(across * (width - picture.width)), top)
        top += picture.height + gap
    return Picture(width, top - gap, parts)


def wrapped(pictures: Sequence[Picture], gap: int = GAP) -> Picture:
    """In lines of equal length, as few as fit the page's width."""
    across = even_lines(len(pictures), (PAGE_WIDTH + gap) // (max(picture.width for picture in pictures) + gap))
    return column([row(pictures[start : start + across], gap, 0) for start in range(0, len(pictures), across)], gap, 0)


def even_lines(count: int, most: int) -> int:
    """How many to put in a line that holds ``most``, so that the last line is nearly as long as the others."""
    return math.ceil(count / math.ceil(count / max(most, 1)))


def layered(under: Picture, over: Picture) -> Picture:
    """At the size of the first, with the second in its middle."""
    place = ((under.width - over.width) // 2, (under.height - over.height) // 2)
    return Picture(under.width, under.height, [*under.parts, *over.at(*place)])


def framed(picture: Picture, margin: int = GAP) -> Picture:
    """With a margin, and with even sides, which H.264 needs."""
    width, height = (side + side % 2 + 2 * margin for side in (picture.width, picture.height))
    return Picture(width, height, picture.at(margin, margin))


def captioned(picture: Picture, caption: str) -> Picture:
    return column([text(caption, picture.width), picture], gap=1)
