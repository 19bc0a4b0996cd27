"""A vector's or a table's maps as heat maps with numbers, beside the screen. The steps share one scale."""

from collections.abc import Sequence

import numpy as np

from sb3_attention.pictures import canvas, overlays, scene, tables
from sb3_attention.pictures.canvas import Picture
from sb3_attention.pictures.legends import DIFFERENCE, LEGENDS, SAME
from sb3_attention.pictures.overlays import Scale
from sb3_attention.pictures.step_maps import TAKEN, Map, StepMaps
from sb3_attention.pictures.steps import Panel
from sb3_attention.pictures.style import FigureStyle


def draw_tables(steps: Sequence[StepMaps], actions: Sequence[int], style: FigureStyle, with_screen: bool) -> Picture:
    panel = steps[0].panel
    panel.check_legible()
    maps = [step.of_actions(actions) for step in steps]
    values = np.stack([each.values for own in maps for each in own])
    scale, blocks = Scale.of(values, style.cmap, panel.difference, from_zero=True), []
    for step, own in zip(steps, maps, strict=True):
        table = _tokens(step, own, scale) if panel.rows else _matrix(step, own, scale)
        if with_screen and step.step.screen is not None:
            blocks.append(canvas.row([canvas.captioned(_screen(step, step.step.screen, scale, own), step.caption), table]))
        else:
            blocks.append(canvas.captioned(table, step.caption))
    body, unit = canvas.wrapped(blocks, 2 * canvas.GAP), LEGENDS[panel.kind.name].unit
    bar = scale.bar(DIFFERENCE.format(unit) if panel.difference else unit, body.width)
    if panel.difference and not values.any():
        bar = canvas.layered(Picture(bar.width, bar.height), canvas.text(SAME, bar.width))
    return canvas.column([body, bar])


def _screen(step: StepMaps, screen: np.ndarray, scale: Scale, maps: Sequence[Map]) -> Picture:
    """In a scene, the weights of the first action that was picked, or else of the explained one, are marked on it."""
    height = max(min(300 if step.panel.rows else 230 if len(maps) > 1 else 130, 290 * screen.shape[0] // screen.shape[1]), 1)
    if (points := step.explanation.points) is None:
        return overlays.shown(screen, height)
    shown = maps[0] if step.panel.picked else step.explained
    marked = scene.marked(screen, points, scene.row_weights(shown.values, len(points)), scale, height, step.panel.rows)
    return canvas.captioned(marked, f"rings for {shown.label}")


def _matrix(step: StepMaps, maps: Sequence[Map], scale: Scale) -> Picture:
    """A row for each action, and a column for each input."""
    panel, height = step.panel, 40 if 1 < len(maps) <= 6 else 26
    inputs, observation = panel.inputs, step.explanation.observation.reshape(1, -1).astype(float)
    room = tables.room_for([TAKEN + name for name in (*panel.actions, "the value")]) + 65
    labels = [tables.names_down([each.label for each in maps], room, height)]
    cells = tables.cells(np.stack([each.values for each in maps]), scale, height)
    parts = [cells, tables.names_across(inputs, tables.cell_width(len(inputs)), below=True)]
    if step.step.screen is None and observation.size == len(inputs) and (panel.agent == 0 or len(maps) > 1):
        # With no screen, the observation itself shows the situation.
        parts.insert(0, tables.cells(observation, Scale.of(observation, signed=True), 30))
        labels.insert(0, tables.names_down(["observation"], 110, 30))
    return canvas.row([canvas.column(labels, 4, 1), canvas.column(parts, 4)], down=0)


def _tokens(step: StepMaps, maps: Sequence[Map], scale: Scale) -> Picture:
    """Each row's name and numbers, and then the weight that each action gives it, or each map over its own columns."""
    panel, padding = step.panel, step.explanation.padding
    shown = panel.columns[: tables.ROOMY]
    numbers = step.explanation.observation.reshape(len(panel.rows), -1)[:, : len(shown)].astype(float)
    left = canvas.column([tables.names_across(shown, 58, below=False), tables.cells(numbers, None, 24, padding)], 2)
    left = canvas.captioned(left, "observation" if shown == panel.columns else f"observation (first {len(shown)} columns)")
    if panel.kind.by_row:
        weights = np.stack([scene.row_weights(each.values, len(panel.rows)) for each in maps], axis=1)
        parts = [
            canvas.captioned(canvas.column([_askers(panel, maps), tables.cells(weights, scale, 24, padding)], 2), "weight")
        ]
    else:
        names, parts = tables.names_across(panel.columns, tables.cell_width(len(panel.columns)), below=False), []
        for each in maps:
            cells = tables.cells(each.values.reshape(len(panel.rows), -1), scale, 24, padding)
            parts.append(canvas.captioned(canvas.column([names, cells], 2), f"map for {each.label}"))
    return canvas.row([tables.names_down(panel.rows, tables.room_for(panel.rows), 24, padding), left, *parts], down=1)


def _askers(panel: Panel, maps: Sequence[Map]) -> Picture:
    """The headings of the actions' columns. Their room must not change in a video."""
    if len(maps) <= tables.ROOMY:
        headings = [f"{each.name}\n({each.number})" if each.number else each.name for each in maps]
        return tables.names_across(headings, tables.cell_width(len(maps)), below=False)
    room = tables.room_for([TAKEN + name for name in panel.actions], 150)
    return tables.names_across([each.name for each in maps], tables.cell_width(len(maps)), below=False, room=room)
