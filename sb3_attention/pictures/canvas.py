"""Laying out labelled pictures. Pillow is quick enough to draw every frame of a video, and matplotlib is not."""

import functools
import textwrap
from collections.abc import Sequence
from pathlib import Path

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont

GAP = 8
_ROOMY = 12
# The share of a frame's variance that the shrunken screen must explain.
_SAME_VIEW = 0.9
Picture = Image.Image


@functools.cache
def _font(size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(Path(matplotlib.get_data_path()) / "fonts/ttf/DejaVuSans.ttf", size)


def text(words: str, width: int | None = None, size: int = 15, lines: int = 1) -> Picture:
    """Centred text. With a ``width`` the picture's size is fixed, and the text shrinks to fit."""
    width = width or int(_font(size).getlength(words)) + 2
    picture = Image.new("RGB", (width, lines * (size + 5)), "white")
    if lines > 1:
        words = "\n".join(textwrap.wrap(words, max(int(width / size / 0.55), 4), max_lines=lines, placeholder="…"))
    longest = max(_font(size).getlength(line) for line in words.split("\n"))
    font = _font(max(int(size * min(1, width / max(longest, 1))), 8))
    ImageDraw.Draw(picture).text((width / 2, picture.height / 2), words, "black", font, "mm", align="center")
    return picture


def row(pictures: Sequence[Picture], gap: int = GAP) -> Picture:
    """Side by side, centred."""
    size = (sum(picture.width + gap for picture in pictures) - gap, max(picture.height for picture in pictures))
    joined, left = Image.new("RGB", size, "white"), 0
    for picture in pictures:
        joined.paste(picture, (left, (joined.height - picture.height) // 2))
        left += picture.width + gap
    return joined


def column(pictures: Sequence[Picture], gap: int = GAP) -> Picture:
    """One above another, centred."""
    flip = Image.Transpose.TRANSPOSE
    return row([picture.transpose(flip) for picture in pictures], gap).transpose(flip)


def captioned(picture: Picture, *captions: str) -> Picture:
    return column([*(text(caption, picture.width) for caption in captions), picture], gap=1)


def backdrop(pixels: np.ndarray, height: int) -> Picture:
    """A grey [H, W] or colour [H, W, 3] array at this height. Enlarged pixels stay square."""
    picture = Image.fromarray(pixels).convert("RGB")
    resample = Image.Resampling.NEAREST if height >= picture.height else Image.Resampling.LANCZOS
    return picture.resize((round(picture.width * height / picture.height), height), resample)


def same_view(screen: np.ndarray, frame: np.ndarray) -> bool:
    """Whether a grey frame is the whole screen resized, and not a crop or another camera's picture."""
    # Coarse, so that the way in which it was resized does not matter.
    size = (min(frame.shape[1], 28), min(frame.shape[0], 28))
    colours = np.asarray(Image.fromarray(screen).convert("RGB").resize(size, Image.Resampling.BOX), float).reshape(-1, 3)
    grey = _enlarged(frame, size, Image.Resampling.BOX).ravel().astype(float)
    if not grey.std():
        return not colours.std(axis=0).any()
    colours, grey = colours - colours.mean(axis=0), grey - grey.mean()
    return bool((colours @ np.linalg.lstsq(colours, grey, rcond=None)[0]).var() > _SAME_VIEW * grey.var())


def _enlarged(values: np.ndarray, size: tuple[int, int], resample: Image.Resampling) -> np.ndarray:
    return np.asarray(Image.fromarray(values.astype(np.float32)).resize(size, resample))


def stretched(values: np.ndarray) -> np.ndarray:
    """From the weakest value to the strongest. A map that is high everywhere would paint the whole frame red."""
    return (values - values.min()) / (np.ptp(values) or 1)


def in_red(picture: Picture, values: np.ndarray, dim: float = 1.0) -> Picture:
    """A map from 0 to 1 added to the red channel, as in the self-attention paper."""
    pixels = np.asarray(picture, np.float32) * dim
    pixels[..., 0] += 255 * _enlarged(values, picture.size, Image.Resampling.BILINEAR)
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


class Scale:
    """A colour scale that suits colour-blind readers: viridis, or blue to red around zero."""

    def __init__(self, values: np.ndarray, centred: bool) -> None:
        self.high = float(np.abs(values).max()) or 1.0
        self.low = -self.high if centred else 0.0
        self.colours = matplotlib.colormaps["RdBu_r" if centred else "viridis"]

    def paint(self, values: np.ndarray, size: tuple[int, int]) -> Picture:
        colours = self.colours((values - self.low) / (self.high - self.low), bytes=True)[..., :3]
        return Image.fromarray(colours).resize(size, Image.Resampling.NEAREST)

    def bar(self, title: str) -> Picture:
        ramp = self.paint(np.linspace(self.low, self.high, 200)[None], (200, 14))
        return row([text(title), text(f"{self.low:.2g}", 64), ramp, text(f"{self.high:.2g}", 64)])


def _cell(count: int) -> tuple[int, int]:
    return (76, 46) if count <= _ROOMY else (20, 30)


def cells(values: np.ndarray, scale: Scale, rows: Sequence[str]) -> Picture:
    """A heat map with named rows. Cells show their numbers while there is room."""
    count = values.shape[1]
    width, height = _cell(count)
    painted = scale.paint(values, (width * count, height * len(rows)))
    for (down, across), value in np.ndenumerate(values if count <= _ROOMY else []):
        centre = (width * across + width // 2, height * down + height // 2)
        ink = "black" if np.dot(np.asarray(painted.getpixel(centre)), (0.3, 0.6, 0.1)) > 130 else "white"
        ImageDraw.Draw(painted).text(centre, f"{round(value, 2) + 0:.2f}", ink, _font(13), "mm")
    labels = [row([text(name, 190), Image.new("RGB", (0, height))], 0) for name in rows]
    return row([column(labels, 0), painted], 0)


def matrix(values: np.ndarray, scale: Scale, rows: Sequence[str], columns: Sequence[str]) -> Picture:
    """:func:`cells`, with the columns' names below."""
    width, roomy = _cell(len(columns))[0], len(columns) <= _ROOMY
    names = [text(name, width, 14, 2) if roomy else text(name, 130, 14).rotate(90, expand=True) for name in columns]
    names = [row([Image.new("RGB", (0, 0)), name], width - name.width) for name in names]
    return column([cells(values, scale, rows), row([text("", 190), *names], 0)], 2)
