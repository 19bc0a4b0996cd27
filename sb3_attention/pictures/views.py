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


def draw_panels(panels: Sequence[Panel], steps: Sequence[Step], style: FigureStyle) -> list[Picture]:
    """Where several agents would not fit a page, each shows one action."""
    drawn, pictures = [(index, panel) for index, panel in enumerate(panels) if panel.kinds], []
    # A scene stands alone, but for the keys that share its weights.
    scenes = {panel.agent: panel.method for panel in panels if panel.has_scene and not panel.table}
    drawn = [(at, panel) for at, panel in drawn if is_tiled(panel) or scenes.get(panel.agent, panel.method) == panel.method]
    for index, panel in drawn:
        views = [StepMaps(panel, index, step) for step in steps]
        is_crowded = panels[-1].agent > 0 and (is_tiled(panel) or len(steps) > 1)
        most = MAX_ACTIONS if not is_tiled(panel) else _MAX_TILES if len(steps) == 1 else MAX_ACROSS
        actions = actions_to_show(views, most if compares_actions(panel) and not is_crowded else 1)
        if is_tiled(panel):
            body = draw_tiles(views, actions, style, canvas.PAGE_HEIGHT // len(drawn))
        else:
            body = draw_tables(views, actions, style, with_screen=index == 0 or panel.has_scene)
        pictures.append(canvas.column([canvas.title(headline(panel, len(actions), panel.has_scene), body.width), body], 6))
    return pictures
