"""Drawing a picture. Pillow is quick enough for every frame of a video, and matplotlib keeps text as text."""

import numpy as np
from matplotlib.axes import Axes
from PIL import Image, ImageDraw

from sb3_attention.paper import PaperFigure
from sb3_attention.pictures.canvas import Picture, Pixels, Placed, Text, font

# A picture of the page's width is then seven inches wide.
_DPI = 160
# A table with more cells goes into a PDF or an SVG as an image.
_MAX_SHAPES = 2000
_SHARES = {"left": 0.0, "center": 0.5, "right": 1.0}
# How far a line's baseline lies below its middle, in ems.
_BASELINE = 0.36


def to_image(picture: Picture) -> Image.Image:
    image = Image.new("RGB", (picture.width, picture.height), "white")
    for left, top, width, height, content in picture.parts:
        if isinstance(content, Pixels):
            part = Image.fromarray(content.colours)
            is_enlarged = content.cells or height >= part.height
            resample = Image.Resampling.NEAREST if is_enlarged else Image.Resampling.LANCZOS
            image.paste(part.resize((width, height), resample), (left, top))
        elif content.turned:
            part = Image.new("RGB", (height, width), "white")
            _write(part, Placed(0, 0, height, width, content), content)
            image.paste(part.rotate(90, expand=True), (left, top))
        else:
            _write(image, Placed(left, top, width, height, content), content)
    return image


def _write(image: Image.Image, placed: Placed, words: Text) -> None:
    x, y = placed.left + _SHARES[words.align] * placed.width, placed.top + placed.height / 2 + _BASELINE * words.size
    anchor = {"left": "ls", "center": "ms", "right": "rs"}[words.align]
    ImageDraw.Draw(image).text((round(x), round(y)), words.text, words.ink, font(words.size), anchor)


def to_figure(picture: Picture) -> PaperFigure:
    figure = PaperFigure((picture.width / _DPI, picture.height / _DPI), _DPI, facecolor="white")
    axes = figure.add_axes((0, 0, 1, 1))
    axes.set_axis_off()
    for placed in picture.parts:
        if isinstance(placed.content, Pixels):
            _add_pixels(axes, placed, placed.content)
        else:
            _add_text(axes, placed, placed.content)
    axes.set(xlim=(0, picture.width), ylim=(picture.height, 0))
    figure.keep_text_literal()
    return figure


def _add_pixels(axes: Axes, placed: Placed, content: Pixels) -> None:
    left, right, top, bottom = placed.left, placed.left + placed.width, placed.top, placed.top + placed.height
    rows, columns, _ = content.colours.shape
    # Some PDF viewers blur a small image.
    if content.cells and rows * columns <= _MAX_SHAPES:
        edges = np.linspace(left, right, columns + 1), np.linspace(top, bottom, rows + 1)
        axes.pcolormesh(*edges, content.colours / 255, edgecolors="face", linewidth=0.2)
    else:
        axes.imshow(content.colours, extent=(left, right, bottom, top), origin="upper", aspect="auto", interpolation="none")


def _add_text(axes: Axes, placed: Placed, words: Text) -> None:
    share, drop = _SHARES[words.align], _BASELINE * words.size
    if words.turned:
        x, y = placed.left + placed.width / 2 + drop, placed.top + (1 - share) * placed.height
    else:
        x, y = placed.left + share * placed.width, placed.top + placed.height / 2 + drop
    # The layout was measured in this font.
    look = {"family": ["DejaVu Sans", "sans-serif"], "size": words.size * 72 / _DPI, "color": words.ink}
    axes.text(x, y, words.text, look, ha=words.align, va="baseline", rotation=90 * words.turned, rotation_mode="anchor")
