"""A table's rows as marks on the rendered frame: a ring around each object, thicker and brighter with its weight."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

from sb3_attention.pictures import canvas, tables
from sb3_attention.pictures.canvas import Picture
from sb3_attention.pictures.overlays import Scale

#: A ring's inner radius and its greatest thickness, as shares of the frame's mean side.
INNER, THICKEST = 0.05, 0.028
#: With more rows than this, rings shrink.
FEW = 16
#: So many of the heaviest objects get a label, if they have this share of the scale.
LABELS, LABELLED = 3, 0.25
# Where a label may go, in order of preference.
_SIDES = np.array([(0, -1), (0, 1), (1, 0), (-1, 0)])
# Pillow draws no smooth edges, so rings are drawn larger.
_ZOOM = 2


def row_weights(values: np.ndarray, n_rows: int) -> np.ndarray:
    """Of a map over a table's numbers, each row's strongest."""
    rows = np.nan_to_num(values).reshape(n_rows, -1)
    return rows[np.arange(n_rows), np.abs(rows).argmax(axis=1)]


def in_view(points: np.ndarray, screen: np.ndarray) -> np.ndarray:
    return np.asarray(((points >= 0) & (points <= screen.shape[1::-1])).all(axis=1))


def marked(
    screen: np.ndarray, points: np.ndarray, weights: np.ndarray, scale: Scale, height: int, names: Sequence[str] = ()
) -> Picture:
    """:param names: The rows' labels. The default is their weights."""
    zoom = height / screen.shape[0]
    width, is_seen = max(round(screen.shape[1] * zoom), 1), in_view(points, screen)
    shares, centres, side = np.abs(weights) / scale.high, zoom * points, (width * height * min(FEW / len(points), 1)) ** 0.5
    inner, radii = side * INNER, side * (INNER + THICKEST * shares) + 1
    rows = [row for row in np.argsort(shares, kind="stable") if is_seen[row]]
    plain = Image.fromarray(screen).convert("RGB").resize((_ZOOM * width, _ZOOM * height), Image.Resampling.BICUBIC)
    image, windows = plain.copy(), Image.new("L", plain.size)
    for row in rows:
        # An edge sets a heavy ring off from a background of any colour.
        if shares[row] >= LABELLED:
            _ring(image, centres[row], inner, radii[row] + 1, "black")
        _ring(image, centres[row], inner, radii[row], tuple(scale.colours(weights[row, None])[0].tolist()))
        _ring(windows, centres[row], 0, 0.9 * inner, 128)
    # An object shows through its neighbours' rings.
    image.paste(plain, mask=windows)
    ImageDraw.Draw(image).rectangle((0, 0, image.width - 1, image.height - 1), None, "grey", _ZOOM)
    parts = list(canvas.pixels(np.asarray(image), width, height).parts)
    # The middles and half sides of what a label should not cover.
    rings, labels = [(centres[row], radii[row]) for row in rows], list[tuple[np.ndarray, np.ndarray]]()
    for row in (row for row in rows[::-1][:LABELS] if shares[row] >= LABELLED):
        words = canvas.text(names[row] if names else tables.brief(weights[row], scale.high), size=15)
        label = canvas.layered(canvas.pixels(np.full((1, 1, 3), 255, np.uint8), words.width + 4, words.height), words)
        half = np.array([label.width, label.height]) / 2
        beside = (centres[row] + _SIDES * (radii[row] + half + 2)).clip(half, (width, height) - half)
        if places := [place for place in beside if not _overlaps(place, half, labels)]:
            place = min(places, key=lambda place: _overlaps(place, half, rings))
            parts += label.at(*(place - half).astype(int).tolist())
            labels.append((place, half))
    return Picture(width, height, parts)


def _overlaps(middle: np.ndarray, half: np.ndarray, boxes: Sequence[tuple[np.ndarray, np.ndarray]]) -> int:
    return sum(bool((np.abs(middle - other) < half + reach).all()) for other, reach in boxes)


def _ring(image: Image.Image, centre: np.ndarray, inner: float, outer: float, ink: str | int | tuple[int, ...]) -> None:
    box = [*(_ZOOM * (centre - outer)), *(_ZOOM * (centre + outer))]
    ImageDraw.Draw(image).ellipse(box, None if inner else ink, ink, round(_ZOOM * (outer - inner)))
