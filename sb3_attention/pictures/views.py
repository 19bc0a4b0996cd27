"""One panel's picture of some steps, under its title: as tiles, which are maps on frames or on the scene, or as tables."""

from collections.abc import Sequence

from sb3_attention.pictures import canvas
from sb3_attention.pictures.canvas import Picture
from sb3_attention.pictures.step_maps import StepMaps, actions_to_show, headline
from sb3_attention.pictures.steps import MAX_ACTIONS, Panel, Step
from sb3_attention.pictures.style import FigureStyle
from sb3_attention.pictures.table_views import draw_tables
from sb3_attention.pictures.tiles import MAX_ACROSS, draw_tiles

#: The height of a frame that stands alone.
TILE = 252
# All of Atari's actions, at one step.
_MAX_TILES = 18


def is_tiled(panel: Panel) -> bool:
    return panel.is_image or (panel.has_scene and not panel.table)


def compares_actions(panel: Panel) -> bool:
    """Whether it shows each action's map, if it has the figure to itself."""
    if panel.picked or panel.difference:
        return bool(panel.picked) or panel.action is None or not is_tiled(panel)
    if not is_tiled(panel):
        return not panel.rows or panel.kind.by_row
    return panel.is_image and panel.kind.name == "weights" and panel.kind.by_action and panel.action is None


def panels_to_draw(panels: Sequence[Panel]) -> list[tuple[int, Panel]]:
    """With their indices. A scene goes first, and of its agent's other vectors only those with the same kind of map."""
    scenes = {panel.agent: panel.method for panel in panels if panel.has_scene and not panel.table}
    drawn = [
        (index, panel)
        for index, panel in enumerate(panels)
        if panel.kinds and (is_tiled(panel) or scenes.get(panel.agent, panel.method) == panel.method)
    ]
    return sorted(drawn, key=lambda pair: (pair[1].agent, not pair[1].has_scene))


def draw_panels(panels: Sequence[Panel], steps: Sequence[Step], style: FigureStyle) -> list[Picture]:
    """Where all of their actions would not fit a page, several agents show one each, and so does what is beside a scene."""
    drawn, pictures = panels_to_draw(panels), []
    for index, panel in drawn:
        views, first = [StepMaps(panel, index, step) for step in steps], drawn[0][1]
        has_company = panels[-1].agent > 0 or (first.has_scene and is_tiled(first) and panel is not first)
        is_crowded = has_company and (is_tiled(panel) or len(steps) > 1)
        most = MAX_ACTIONS if not is_tiled(panel) else _MAX_TILES if len(steps) == 1 else MAX_ACROSS
        actions = actions_to_show(views, most if compares_actions(panel) and not is_crowded else 1)
        if is_tiled(panel):
            body = draw_tiles(views, actions, style, canvas.PAGE_HEIGHT // len(drawn))
        else:
            body = draw_tables(views, actions, style, with_screen=panel is first or panel.has_scene)
        pictures.append(canvas.column([canvas.title(headline(panel, len(actions), panel.has_scene), body.width), body], 6))
    return pictures
