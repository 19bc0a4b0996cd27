"""Which earlier steps each decision drew on. A row of weights is by age, with NaN before the episode's start."""

from collections.abc import Sequence

import numpy as np

from sb3_attention.pictures import canvas
from sb3_attention.pictures.canvas import Picture
from sb3_attention.pictures.legends import LEGENDS, age_name
from sb3_attention.pictures.overlays import Scale

_WIDTH, _HEIGHT, _LINE, _NOT_YET = 840, 400, 20, 235


def step_against_age(title: str, rows: Sequence[np.ndarray], cmap: str | None) -> Picture:
    """A column for each step. A step that stays in use is a diagonal line, and a fixed lag is a level one."""
    weights = np.stack(rows, axis=1)
    weights = weights[: np.isfinite(weights).sum(axis=0).max()]
    scale, (n_ages, n_steps) = Scale.of(weights, cmap, from_zero=True), weights.shape
    # Where several cells share a pixel, it shows the largest weight, so that no thin line is lost.
    for axis, room in enumerate((_HEIGHT, _WIDTH)):
        weights = np.fmax.reduceat(weights, np.unique(np.arange(room) * weights.shape[axis] // room), axis=axis)
    cells = canvas.pixels(_colours(weights, scale), _WIDTH, _HEIGHT, cells=True)
    ages = [(canvas.text(age_name(age), 130, _LINE, 15, align="right"), (age + 0.5) / n_ages) for age in _ticks(n_ages)]
    steps = [(canvas.text(f"step {step:,}", 90, _LINE, 15), (step + 0.5) / n_steps) for step in _ticks(n_steps)]
    parts = cells.at(136, _LINE // 2)
    parts += [part for label, place in ages for part in label.at(0, round(place * _HEIGHT))]
    parts += [part for label, place in steps for part in label.at(136 - 45 + round(place * _WIDTH), _HEIGHT + _LINE)]
    plot = Picture(136 + _WIDTH + 45, _HEIGHT + 2 * _LINE, parts)
    heading = canvas.text(f"{title}: {LEGENDS['memory'].title}", plot.width, 30, 21)
    return canvas.column([heading, plot, scale.bar(f"{LEGENDS['memory'].unit} (grey: before the episode)", _WIDTH)], 4)


def one_step(title: str, step: int, weights: np.ndarray, cmap: str | None) -> Picture:
    """For a video, so its size and its scale are the same at every step."""
    scale, age = Scale(0, 1, cmap), int(np.nanargmax(weights))
    cells = canvas.pixels(_colours(weights[None, ::-1], scale), _WIDTH, 40, cells=True)
    ends = [
        canvas.text(age_name(len(weights) - 1), _WIDTH // 2, align="left"),
        canvas.text(age_name(0), _WIDTH // 2, align="right"),
    ]
    caption = f"{title}, step {step}: the most weight is on {age_name(age)} ({weights[age]:.2f})"
    return canvas.column([canvas.captioned(cells, caption), canvas.row(ends, 0), scale.bar(LEGENDS["memory"].unit, _WIDTH)], 2)


def _colours(weights: np.ndarray, scale: Scale) -> np.ndarray:
    return np.where(np.isnan(weights)[..., None], np.uint8(_NOT_YET), scale.colours(weights))


def _ticks(count: int) -> range:
    """From zero, at a round distance that gives at most eight."""
    distances = (digit * 10**power for power in range(9) for digit in (1, 2, 5))
    return range(0, count, next(distance for distance in distances if count <= 8 * distance))
