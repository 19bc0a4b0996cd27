"""Maps on frames, or marks on the scene, in a grid. Each step has a scale of its own, so that a weak map can be read too."""

import math
from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from sb3_attention.pictures import canvas, overlays, scene, tables
from sb3_attention.pictures.canvas import GAP, PAGE_WIDTH, Picture
from sb3_attention.pictures.legends import SAME, age_name
from sb3_attention.pictures.overlays import Scale
from sb3_attention.pictures.step_maps import Map, StepMaps
from sb3_attention.pictures.style import FigureStyle

MAX_ACROSS = 6
# A tile's shortest side and greatest height, and the height of the words and the bar around it.
_SHORTEST, _HIGHEST, _TRIMMINGS = 130, 480, 110
# The width that a caption needs. A picture grows taller than a page before its tiles shrink below it.
_CAPTION = 170


def draw_tiles(steps: Sequence[StepMaps], actions: Sequence[int], style: FigureStyle, room: int) -> Picture:
    """
    One map for each step goes in a line. Several actions, or stacked frames, get a line for each step.

    :param room: The height to keep within, if the tiles stay large enough.
    """
    panel, frame = steps[0].panel, _frame(steps[0])
    # A grid of codes means little without the screen, though that may show another view.
    with_screen = panel.is_grid and steps[0].step.screen is not None
    count = panel.n_frames if panel.per_frame else len(actions)
    aspect = frame.shape[1] / frame.shape[0]
    most = min(int(PAGE_WIDTH / (_SHORTEST * max(aspect, 1) + GAP)), MAX_ACROSS + with_screen)
    across = canvas.even_lines(count or len(steps), most)
    down = len(steps) * math.ceil(count / across) if count else math.ceil(len(steps) / across) * (1 + with_screen)
    height = _tile_height(aspect, across + (with_screen and count > 0), room / down)
    blocks = []
    for step in steps:
        maps = _each_frame(step) if panel.per_frame else step.of_actions(actions)
        tiles, bar = _tiles(step, maps, style, height)
        screen = [overlays.shown(step.step.screen, height)] if with_screen and step.step.screen is not None else []
        if count:
            tiles = [
                canvas.column([canvas.text(own.label, tile.width, size=15), tile, *_out_of_view(step, own, tile.width)], 0)
                for own, tile in zip(maps, tiles, strict=True)
            ]
            grid = canvas.row([*screen, _lines(tiles, across)], down=1 if count <= across else 0.5)
            caption = step.caption + (f"; map for {step.explained.label}" if panel.per_frame else "")
            words = canvas.text(caption, max(grid.width - bar.width, 200), align="left")
            blocks.append(canvas.column([canvas.row([words, bar], 0, 0), grid], 0))
        else:
            lines = [canvas.text(step.caption, bar.width, size=16), *screen]
            lines += [canvas.text(f"map for {maps[0].label}", bar.width, size=16), tiles[0]]
            blocks.append(canvas.column([canvas.column(lines, 0), bar, *_out_of_view(step, maps[0], bar.width)], 3))
    return canvas.column(blocks, 2 * GAP) if count else _lines(blocks, across)


def _tile_height(aspect: float, across: int, room: float) -> int:
    """For so many tiles in a line, which with its words may take this ``room``."""
    by_width = ((PAGE_WIDTH + GAP) // across - GAP) / aspect
    by_room = max(room - _TRIMMINGS, _CAPTION / min(aspect, 1))
    # A wide frame may have the area of a square one.
    return max(int(min(by_width, by_room, _HIGHEST / max(aspect, 1) ** 0.5)), 1)


def _lines(pictures: Sequence[Picture], across: int) -> Picture:
    return canvas.column([canvas.row(pictures[start : start + across]) for start in range(0, len(pictures), across)], across=0)


def _frame(step: StepMaps) -> np.ndarray:
    """What the maps lie on."""
    frames, screen = step.explanation.frames, step.step.screen
    frame = frames[-1] if frames is not None and (not step.panel.colour or step.panel.per_frame) else screen
    assert frame is not None
    return frame


def _each_frame(step: StepMaps) -> list[Map]:
    maps = step.explanation.saliency
    shares = maps.sum(axis=(1, 2)) / (maps.sum() or 1)
    return [Map(maps[at], age_name(len(maps) - 1 - at), f"{share:.0%} of the map") for at, share in enumerate(shares)]


def _tiles(step: StepMaps, maps: Sequence[Map], style: FigureStyle, height: int) -> tuple[list[Picture], Picture]:
    """A tile for each map, and the bar of the scale that they share."""
    panel, explanation, frame = step.panel, step.explanation, _frame(step)
    values, opacity = np.stack([each.values for each in maps]), style.opacity_for(panel.is_grid)
    scale = Scale.of(values, style.cmap, panel.difference, from_zero=panel.has_scene)
    if explanation.points is not None:
        weights = [scene.row_weights(each, len(panel.rows)) for each in values]
        tiles = [scene.marked(frame, explanation.points, each, scale, height) for each in weights]
    else:
        assert explanation.frames is not None
        is_sized = values.shape[1:] == explanation.frames.shape[1:]
        if panel.kind.name == "blur" and not is_sized:
            # The outer patches' centres lie on the frame's edges.
            values = ndimage.zoom(
                values, (1, *np.divide(explanation.frames.shape[1:], values.shape[1:])), order=1, mode="nearest"
            )
        smooth = not panel.is_grid and (is_sized or panel.kind.name != "weights")
        under = explanation.frames if panel.per_frame else [frame] * len(maps)
        tiles = [overlays.overlay(*pair, scale, opacity, height, smooth) for pair in zip(under, values, strict=True)]
    width = tiles[0].width if len(maps) == 1 else 380
    bar = scale.bar("", width - 3 * GAP, None if panel.has_scene else frame, opacity)
    if not values.any():
        return tiles, canvas.layered(
            Picture(width, bar.height), canvas.text(SAME if panel.difference else "zero everywhere", width, size=15)
        )
    return tiles, canvas.layered(Picture(width, bar.height), bar)


def _out_of_view(step: StepMaps, shown: Map, width: int) -> list[Picture]:
    """A line for the weight that a scene has no mark for."""
    points, panel = step.explanation.points, step.panel
    if points is None or not panel.kind.by_row or panel.difference:
        return []
    unseen = scene.row_weights(shown.values, len(points))[~scene.in_view(points, _frame(step))].sum()
    return [canvas.text(f"{tables.brief(unseen)} lies on objects out of view" if unseen >= 0.005 else "", width, size=15)]
