"""One agent's picture of some steps, with a colour bar: maps on frames, each action's weights, a matrix, or tokens."""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from sb3_attention.pictures import canvas, colours, screens, tables
from sb3_attention.pictures.canvas import Picture
from sb3_attention.pictures.colours import Scale
from sb3_attention.pictures.legends import DIFFERENCE, LEGENDS
from sb3_attention.pictures.look import Look
from sb3_attention.pictures.moments import About, Explained, Moment

TILE = 252


def is_tile(about: About) -> bool:
    """Whether a step is one frame, so that several go in a row."""
    return about.is_image and not about.per_frame and not _shows_every_gate(about)


def _shows_every_gate(about: About) -> bool:
    return about.kind.name == "weights" and about.kind.by_action and about.action is None


def panel(agents: Sequence[About], index: int, moments: Sequence[Moment], look: Look) -> Picture:
    """The steps share one scale, except in red, where each has its own, as in the paper."""
    about, steps = agents[index], [(moment, moment.agents[index]) for moment in moments]
    if about.is_further_key and not about.is_image:
        # The screen is drawn once.
        steps = [(dataclasses.replace(moment, screen=None), seen) for moment, seen in steps]
    on_frames = about.is_image and not _shows_every_gate(about)
    maps = [seen.saliency if on_frames else _per_action(about, seen) for _, seen in steps]
    each_alone = look.cmap == colours.RED and about.is_image and not about.difference and len(steps) > 1
    shared = Scale.of(np.stack(maps), look.cmap, about.difference and not on_frames, from_zero=not about.is_image)
    view = _frames if on_frames else _gates if about.is_image else _tokens if about.rows else _matrix
    pictures = [
        view(about, moment, seen, values, Scale.of(values, look.cmap) if each_alone else shared, look)
        for (moment, seen), values in zip(steps, maps, strict=True)
    ]
    whole = canvas.row(pictures) if is_tile(about) else canvas.column(pictures, 2 * canvas.GAP)
    legend = LEGENDS[about.kind.name]
    unit = DIFFERENCE.format(legend.unit) if shared.signed else legend.unit
    bar = shared.bar(unit, whole.width, ("a step's weakest", "its strongest") if each_alone else None)
    title = f"{about.title}: {legend.title}"
    return canvas.column([canvas.text(title, whole.width, 30, 21), whole, bar], 4)


def _happened(about: About, moment: Moment) -> str:
    plays = about.is_discrete and about.agent == 0
    return f"step {moment.index}" + (f", took {about.name_of(moment.action)}" if plays else "")


def _subject(about: About, seen: Explained) -> str:
    if about.target == "value":
        return f"value {tables.brief(seen.value)}"
    if about.action is None and not about.is_discrete:
        return "the whole action"
    return _named(about, seen)[int(seen.preferences.argmax()) if about.action is None else about.action]


def _named(about: About, seen: Explained) -> list[str]:
    pairs = zip(about.actions, seen.preferences, strict=True)
    return [f"{name} ({about.unit} {tables.brief(number)})" for name, number in pairs]


def _askers(about: About, seen: Explained) -> list[str]:
    """Whom each of ``_per_action``'s maps belongs to."""
    if about.target == "value":
        return [_subject(about, seen)]
    return _named(about, seen) if about.kind.by_action else ["all actions"]


def _per_action(about: About, seen: Explained) -> np.ndarray:
    about.check_legible()
    if about.rows and not about.kind.by_row:
        return seen.saliency.reshape(len(about.rows), -1)
    values = seen.maps(about.target, about.method)[: len(_askers(about, seen))]
    return values - values.mean(axis=0) if about.difference else values


def _overlay(about: About, moment: Moment, seen: Explained, values: np.ndarray, scale: Scale, look: Look) -> Picture:
    assert seen.frames is not None
    frame, height = (moment.screen, 420) if about.colour and moment.screen is not None else (seen.frames[-1], TILE)
    is_smooth = not about.is_grid and values.shape == seen.frames[-1].shape
    return colours.overlay(frame, values, scale, look.opacity_for(about.is_grid), height, is_smooth)


def _other_view(about: About, moment: Moment) -> list[Picture]:
    """A grid of codes means little without the screen, though it may show another view."""
    if not about.is_grid or moment.screen is None:
        return []
    return [screens.shown(moment.screen, TILE), canvas.text("on the agent's own grid:", TILE)]


def _frames(about: About, moment: Moment, seen: Explained, values: np.ndarray, scale: Scale, look: Look) -> Picture:
    subject = f"map for {_subject(about, seen)}" if about.kind.by_action or about.target == "value" else "map for all actions"
    if not about.per_frame:
        tile = canvas.captioned(_overlay(about, moment, seen, values, scale, look), subject)
        return canvas.captioned(canvas.column([*_other_view(about, moment), tile], 1), _happened(about, moment))
    assert seen.frames is not None
    shares = values.sum(axis=(1, 2)) / (values.sum() or 1)
    tiles = [
        canvas.captioned(
            colours.overlay(frame, own, scale, look.opacity_for(about.is_grid), TILE, not about.is_grid),
            f"frame t{index + 1 - len(values) or ''}: {share:.0%} of the map",
        )
        for index, (frame, own, share) in enumerate(zip(seen.frames, values, shares, strict=True))
    ]
    return canvas.captioned(canvas.row(tiles), f"{_happened(about, moment)}; {subject}")


def _gates(about: About, moment: Moment, seen: Explained, values: np.ndarray, scale: Scale, look: Look) -> Picture:
    assert seen.frames is not None
    maps = [_overlay(about, moment, seen, own, scale, look) for own in values]
    bare = moment.screen if (about.colour or about.is_grid) and moment.screen is not None else seen.frames[-1]
    tiles = [canvas.captioned(screens.shown(bare, maps[0].height), _happened(about, moment))]
    tiles += [canvas.captioned(*pair) for pair in zip(maps, _askers(about, seen), strict=True)]
    across = math.ceil(len(tiles) / math.ceil(len(tiles) / 5))
    return canvas.column([canvas.row(tiles[start : start + across]) for start in range(0, len(tiles), across)])


def _matrix(about: About, moment: Moment, seen: Explained, values: np.ndarray, scale: Scale, _: Look) -> Picture:
    names, parts = _askers(about, seen), [tables.cells(values, scale, 42)]
    labels = [tables.names_down(names, tables.room_for([*about.actions, "value"]) + 90, 42)]
    if moment.screen is None and seen.observation.size == len(about.inputs):
        # With no screen, the observation itself shows the situation.
        observation = seen.observation.reshape(1, -1).astype(float)
        parts.insert(0, tables.cells(observation, Scale.of(observation, signed=True), 30))
        labels.insert(0, tables.names_down(["observation"], 110, 30))
    parts.append(tables.names_across(about.inputs, tables.cell_width(len(about.inputs)), below=True))
    return _beside_screen(about, moment, canvas.row([canvas.column(labels, 4, 1), canvas.column(parts, 4)], down=0))


def _tokens(about: About, moment: Moment, seen: Explained, values: np.ndarray, scale: Scale, _: Look) -> Picture:
    """Each row's name and numbers, and then the weight that each action gives it, or a map over its own columns."""
    count, padding = len(about.rows), seen.padding
    if about.kind.by_row:
        values, title = values[:, :: len(about.columns)].T, "weight from each action"
        headings = ["\n(".join(name.rsplit(" (", 1)) for name in _askers(about, seen)]
    else:
        headings, title = about.columns, f"map for {_subject(about, seen)}"
    if len(headings) > tables.ROOMY and about.kind.by_row:
        # Turned names take room by their length, which must not change in a video.
        headings = about.actions
    numbers = seen.observation.reshape(count, -1)[:, : tables.ROOMY].astype(float)
    shown = about.columns[: tables.ROOMY]
    left = canvas.column([tables.names_across(shown, 58, below=False), tables.cells(numbers, None, 24, padding)], 2)
    names = tables.names_across(headings, tables.cell_width(len(headings)), below=False)
    right = canvas.column([names, tables.cells(values, scale, 24, padding)], 2)
    about_left = "observation" + f" (first {len(shown)} columns)" * (len(shown) < len(about.columns))
    about_right = title if about.kind.by_action or not about.kind.by_row else "weight"
    parts = [tables.names_down(about.rows, tables.room_for(about.rows), 24, padding)]
    parts += [canvas.captioned(left, about_left), canvas.captioned(right, about_right)]
    return _beside_screen(about, moment, canvas.row(parts, down=1))


def _beside_screen(about: About, moment: Moment, table: Picture) -> Picture:
    if moment.screen is None:
        return canvas.captioned(table, _happened(about, moment))
    height = min(230, 400 * moment.screen.shape[0] // moment.screen.shape[1])
    return canvas.row([canvas.captioned(screens.shown(moment.screen, max(height, 1)), _happened(about, moment)), table])
