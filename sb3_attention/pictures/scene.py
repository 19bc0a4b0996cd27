"""A table's rows as marks on the rendered frame: a ring around each object, thicker and brighter with its weight."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

from sb3_attention.pictures import canvas, tables
from sb3_attention.pictures.canvas import Picture
from sb3_attention.pictures.overlays import Scale

# A ring's inner radius and its greatest thickness, as shares of the frame's mean side. The page's script has the same.
_INNER, _THICKEST = 0.042, 0.03
# So many of the heaviest objects get a label, if they have this share of the scale.
_LABELS, _LABELLED = 3, 0.25
# Pillow draws no smooth edges, so rings are drawn larger.
_ZOOM = 2


def row_weights(values: np.ndarray, n_rows: int) -> np.ndarray:
    """Of a map over a table's numbers, each row's strongest."""
    rows = np.nan_to_num(values).reshape(n_rows, -1)
    return rows[np.arange(n_rows), np.abs(rows).argmax(axis=1)]


def in_view(points: np.ndarray, screen: np.ndarray) -> np.ndarray:
    return ((points >= 0) & (points <= screen.shape[1::-1])).all(axis=1)


def marked(
    screen: np.ndarray, points: np.ndarray, weights: np.ndarray, scale: Scale, height: int, names: Sequence[str] = ()
) -> Picture:
    """:param names: The rows' labels. The default is their weights."""
    zoom = height / screen.shape[0]
    width = max(round(screen.shape[1] * zoom), 1)
    image = Image.fromarray(screen).convert("RGB").resize((_ZOOM * width, _ZOOM * height), Image.Resampling.BICUBIC)
    draw, side = ImageDraw.Draw(image), (width * height) ** 0.5
    shares, colours = np.abs(weights) / scale.high, scale.colours(weights)
    radii = side * (_INNER + _THICKEST * shares) + 1
    rows = [row for row in np.argsort(shares, kind="stable") if in_view(points[row, None], screen)]
    for row in rows:
        centre, radius = _ZOOM * zoom * points[row], _ZOOM * radii[row]
        thickness = round(radius - _ZOOM * side * _INNER)
        # An edge sets a heavy ring off from a background of any colour.
        for edge, ink in [(_ZOOM, (0, 0, 0))] * int(shares[row] >= _LABELLED) + [(0, tuple(colours[row].tolist()))]:
            draw.ellipse([*(centre - radius - edge), *(centre + radius + edge)], None, ink, thickness + 2 * edge)
    parts = list(canvas.pixels(np.asarray(image), width, height).parts)
    for row in (row for row in rows[-_LABELS:] if shares[row] >= _LABELLED):
        words = canvas.text(names[row] if names else tables.brief(weights[row], scale.high), size=15)
        label = canvas.layered(canvas.pixels(np.full((1, 1, 3), 255, np.uint8), words.width + 4, words.height), words)
        x, y = zoom * points[row]
        top = y - radii[row] - label.height - 2 if y > radii[row] + label.height + 2 else y + radii[row] + 2
        parts += label.at(int(np.clip(x - label.width / 2, 0, width - label.width)), int(top))
    return Picture(width, height, parts)
