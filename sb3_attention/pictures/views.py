"""One panel's picture of some steps, with a colour bar: maps on frames, each action's weights, a matrix, or tokens."""

import math
from collections.abc import Sequence

import numpy as np

from sb3_attention.pictures import canvas, overlays, tables
from sb3_attention.pictures.canvas import Picture
from sb3_attention.pictures.legends import DIFFERENCE, LEGENDS
from sb3_attention.pictures.overlays import Scale
from sb3_attention.pictures.steps import Panel, Step
from sb3_attention.pictures.style import FigureStyle

TILE = 252


def is_tile(panel: Panel) -> bool:
    """Whether a step is one frame, so that several go in a row."""
    return _shows_one_map(panel) and not panel.per_frame


def _shows_one_map(panel: Panel) -> bool:
    """An image has one, unless it shows each action's own weights."""
    return panel.is_image and not (panel.kind.name == "weights" and panel.kind.by_action and panel.action is None)


def draw_panels(panels: Sequence[Panel], steps: Sequence[Step], style: FigureStyle) -> list[Picture]:
    """A panel's steps share one scale, except in red, where each has its own, as in the paper."""
    pictures = []
    for index, panel in ((index, panel) for index, panel in enumerate(panels) if panel.kinds):
        views = [_StepView(panel, index, step, style) for step in steps]
        each_alone = style.cmap == overlays.RED and panel.is_image and not panel.difference and len(steps) > 1
        signed = panel.difference and not _shows_one_map(panel)
        shared = Scale.of(np.stack([view.values for view in views]), style.cmap, signed, from_zero=not panel.is_image)
        drawn = [view.draw(Scale.of(view.values, style.cmap) if each_alone else shared) for view in views]
        whole = canvas.row(drawn) if is_tile(panel) else canvas.column(drawn, 2 * canvas.GAP)
        legend, ends = LEGENDS[panel.kind.name], ("a step's weakest", "its strongest") if each_alone else None
        bar = shared.bar(DIFFERENCE.format(legend.unit) if signed else legend.unit, whole.width, ends)
        pictures.append(canvas.column([canvas.text(f"{panel.title}: {legend.title}", whole.width, 30, 21), whole, bar], 4))
    return pictures


class _StepView:
    """One step of the panel that has this ``index``. ``values`` are the numbers that it colours."""

    def __init__(self, panel: Panel, index: int, step: Step, style: FigureStyle) -> None:
        self.panel, self.explanation, self.opacity = panel, step.explanations[index], style.opacity_for(panel.is_grid)
        # The screen is drawn once for each agent.
        self.screen = None if panel.is_further_key and not panel.is_image else step.screen
        took = f", took {panel.name_of(step.action)}" if panel.is_discrete and panel.agent == 0 else ""
        self.caption = f"step {step.index}{took}"
        if panel.target == "value":
            # Whom each of the actions' maps belongs to, and the subject of the chosen map.
            self.owners = [f"value {tables.brief(self.explanation.value)}"]
            self.subject = self.owners[0]
        else:
            numbers = self.explanation.preferences
            named = [f"{name} ({panel.unit} {tables.brief(each)})" for name, each in zip(panel.actions, numbers, strict=True)]
            self.owners = named if panel.kind.by_action else ["all actions"]
            likeliest = named[int(numbers.argmax())] if panel.is_discrete else "the whole action"
            self.subject = likeliest if panel.action is None else named[panel.action]
        if not _shows_one_map(panel):
            panel.check_legible()
        if _shows_one_map(panel) or (panel.rows and not panel.kind.by_row):
            self.values = self.explanation.saliency
        else:
            values = self.explanation.action_maps[: len(self.owners)]
            self.values = values - values.mean(axis=0) if panel.difference else values

    def draw(self, scale: Scale) -> Picture:
        frames = self.explanation.frames
        if frames is not None:
            view = self._each_frame if self.panel.per_frame else self._one_map if is_tile(self.panel) else self._each_action
            return view(frames, scale)
        table = self._tokens(scale) if self.panel.rows else self._matrix(scale)
        if self.screen is None:
            return canvas.captioned(table, self.caption)
        height = min(230, 400 * self.screen.shape[0] // self.screen.shape[1])
        return canvas.row([canvas.captioned(overlays.shown(self.screen, max(height, 1)), self.caption), table])

    def _overlay(self, frame: np.ndarray, values: np.ndarray, scale: Scale) -> Picture:
        under, height = (self.screen, 420) if self.panel.colour and self.screen is not None else (frame, TILE)
        return overlays.overlay(
            under, values, scale, self.opacity, height, not self.panel.is_grid and values.shape == frame.shape
        )

    def _one_map(self, frames: np.ndarray, scale: Scale) -> Picture:
        subject = self.subject if self.panel.kind.by_action else self.owners[0]
        parts = [canvas.captioned(self._overlay(frames[-1], self.values, scale), f"map for {subject}")]
        if self.panel.is_grid and self.screen is not None:
            # A grid of codes means little without the screen, though that may show another view.
            parts = [overlays.shown(self.screen, TILE), canvas.text("on the agent's own grid:", TILE), *parts]
        return canvas.captioned(canvas.column(parts, 1), self.caption)

    def _each_frame(self, frames: np.ndarray, scale: Scale) -> Picture:
        tiles = []
        for index, (frame, values) in enumerate(zip(frames, self.values, strict=True)):
            tile = overlays.overlay(frame, values, scale, self.opacity, TILE, not self.panel.is_grid)
            share = values.sum() / (self.values.sum() or 1)
            tiles.append(canvas.captioned(tile, f"frame t{index + 1 - len(frames) or ''}: {share:.0%} of the map"))
        return canvas.captioned(canvas.row(tiles), f"{self.caption}; map for {self.subject}")

    def _each_action(self, frames: np.ndarray, scale: Scale) -> Picture:
        maps = [self._overlay(frames[-1], values, scale) for values in self.values]
        bare = self.screen if (self.panel.colour or self.panel.is_grid) and self.screen is not None else frames[-1]
        tiles = [
            canvas.captioned(overlays.shown(bare, maps[0].height), self.caption),
            *map(canvas.captioned, maps, self.owners),
        ]
        across = math.ceil(len(tiles) / math.ceil(len(tiles) / 5))
        return canvas.column([canvas.row(tiles[start : start + across]) for start in range(0, len(tiles), across)])

    def _matrix(self, scale: Scale) -> Picture:
        """A row for each action, and a column for each input."""
        inputs, observation = self.panel.inputs, self.explanation.observation.reshape(1, -1).astype(float)
        labels = [tables.names_down(self.owners, tables.room_for([*self.panel.actions, "value"]) + 90, 42)]
        parts = [tables.cells(self.values, scale, 42), tables.names_across(inputs, tables.cell_width(len(inputs)), below=True)]
        if self.screen is None and observation.size == len(inputs):
            # With no screen, the observation itself shows the situation.
            parts.insert(0, tables.cells(observation, Scale.of(observation, signed=True), 30))
            labels.insert(0, tables.names_down(["observation"], 110, 30))
        return canvas.row([canvas.column(labels, 4, 1), canvas.column(parts, 4)], down=0)

    def _tokens(self, scale: Scale) -> Picture:
        """Each row's name and numbers, and then the weight that each action gives it, or a map over its own columns."""
        panel, padding = self.panel, self.explanation.padding
        if panel.kind.by_row:
            values, title = (
                self.values[:, :: len(panel.columns)].T,
                "weight from each action" if panel.kind.by_action else "weight",
            )
            # Turned names take room by their length, which must not change in a video.
            is_turned = len(self.owners) > tables.ROOMY
            headings = panel.actions if is_turned else ["\n(".join(name.rsplit(" (", 1)) for name in self.owners]
        else:
            values, headings, title = self.values.reshape(len(panel.rows), -1), panel.columns, f"map for {self.subject}"
        shown = panel.columns[: tables.ROOMY]
        numbers = self.explanation.observation.reshape(len(panel.rows), -1)[:, : len(shown)].astype(float)
        left = canvas.column([tables.names_across(shown, 58, below=False), tables.cells(numbers, None, 24, padding)], 2)
        names = tables.names_across(headings, tables.cell_width(len(headings)), below=False)
        right = canvas.captioned(canvas.column([names, tables.cells(values, scale, 24, padding)], 2), title)
        left = canvas.captioned(left, "observation" if shown == panel.columns else f"observation (first {len(shown)} columns)")
        return canvas.row([tables.names_down(panel.rows, tables.room_for(panel.rows), 24, padding), left, right], down=1)
