"""The pictures of one step: a map on a frame, a map for each stacked frame, each action's gates, or a matrix."""

import math

import numpy as np
from PIL import Image

from sb3_attention.pictures import canvas
from sb3_attention.pictures.canvas import Picture
from sb3_attention.pictures.moments import About, Explained, Moment

TILE = 252


def title(about: About) -> str:
    return f"{about.label}: {about.method}"


def shows_every_gate(about: About) -> bool:
    return about.gates is not None and about.action is None


def draw(about: About, moment: Moment, seen: Explained) -> Picture:
    frames = seen.frames
    if frames is None:
        return _matrix(about, moment, seen)
    backdrop = (
        canvas.backdrop(moment.screen, 420)
        if about.colour and moment.screen is not None
        else canvas.backdrop(frames[-1], TILE)
    )
    if shows_every_gate(about):
        return _gates(about, moment, seen, backdrop)
    saliency, caption = canvas.stretched(seen.saliency), f"step {moment.index}, {_subject(about, seen)}"
    if not about.per_frame:
        # A bright red sprite would hide the map, so the colour screen is dimmed.
        return canvas.captioned(canvas.in_red(backdrop, saliency, 0.6 if about.colour else 1), caption)
    shares = saliency.sum(axis=(1, 2)) / (saliency.sum() or 1)
    tiles = [
        canvas.captioned(
            canvas.in_red(canvas.backdrop(frame, TILE), values),
            f"frame t{index + 1 - len(frames) or ''}: {share:.0%} of the map",
        )
        for index, (frame, values, share) in enumerate(zip(frames, saliency, shares, strict=True))
    ]
    return canvas.captioned(canvas.row(tiles), caption)


def _subject(about: About, seen: Explained) -> str:
    if about.target == "value":
        return f"value {seen.value:.2f}"
    if about.action is None and not about.is_discrete:
        return "the whole action"
    return _named(about, seen)[int(seen.preferences.argmax()) if about.action is None else about.action]


def _named(about: About, seen: Explained) -> list[str]:
    return [f"{name} ({about.unit} {number:.2f})" for name, number in zip(about.actions, seen.preferences, strict=True)]


def _per_action(about: About, seen: Explained) -> tuple[np.ndarray, list[str], canvas.Scale, str]:
    """A map for each action, their names, and a colour scale with its title."""
    about.check_legible()
    values, rows = seen.maps(about.target, about.method), _named(about, seen)
    if about.target == "value":
        rows = [_subject(about, seen)]
    elif about.method == "attention" and about.gates != "each":
        values, rows = values[:1], ["all actions"]
    name = "weight" if about.gates else "attention received" if about.method == "attention" else "change in score"
    if about.difference:
        values, name = values - values.mean(axis=0), "weight minus the actions' mean"
    return values, rows, canvas.Scale(values, about.difference), name


def _gates(about: About, moment: Moment, seen: Explained, frame: Picture) -> Picture:
    values, rows, scale, name = _per_action(about, seen)
    tiles = [canvas.captioned(frame, f"step {moment.index}")]
    for gates, caption in zip(values, rows, strict=True):
        tiles.append(canvas.captioned(Image.blend(frame, scale.paint(gates, frame.size), 0.65), caption))
    across = math.ceil(len(tiles) / math.ceil(len(tiles) / 5))
    grid = [canvas.row(tiles[start : start + across]) for start in range(0, len(tiles), across)]
    return canvas.column([*grid, scale.bar(name)])


def _matrix(about: About, moment: Moment, seen: Explained) -> Picture:
    values, rows, scale, name = _per_action(about, seen)
    if about.rows:
        values = values[:, :: len(about.inputs) // len(about.rows)]
    parts = [canvas.matrix(values, scale, rows, about.rows or about.inputs), scale.bar(name)]
    if moment.screen is not None:
        return canvas.row(
            [canvas.captioned(canvas.backdrop(moment.screen, 230), f"step {moment.index}"), canvas.column(parts, 2)]
        )
    # With no screen, the observation itself shows the situation.
    observation = seen.observation.reshape(len(about.rows) or -1, -1 if about.rows else 1).T.astype(float)
    if observation.size == len(about.inputs):
        columns = [name.removeprefix(f"{about.rows[0]}, ") for name in about.inputs[: len(observation)]] if about.rows else []
        parts.insert(0, canvas.cells(observation, canvas.Scale(observation, centred=True), columns or ["observation"]))
    return canvas.row([canvas.text(f"step {moment.index}", 90), canvas.column(parts, 2)])
