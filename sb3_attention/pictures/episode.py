"""A recorded episode, and the files that it becomes."""

import io
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from sb3_attention.errors import InputError
from sb3_attention.files import atomic
from sb3_attention.paper import PaperFigure
from sb3_attention.pictures.page import MAX_STEPS, write_page
from sb3_attention.pictures.render import to_figure, to_image
from sb3_attention.pictures.sequences import strip, write_video
from sb3_attention.pictures.steps import Panel, Step, array_name, arrays_of
from sb3_attention.pictures.style import FigureStyle

DEFAULT_STEPS, MAX_ARRAY_BYTES = 3000, 2 * 10**9
STILLS, VIDEOS = (".png", ".pdf", ".svg"), (".gif", ".mp4")
# The formats that hold every step, and how many at most.
_MAX_STEPS = {".html": MAX_STEPS, ".npz": 2000}


def check_file(path: Path, steps: int | None, style: FigureStyle) -> str:
    """Refuse a file that cannot show so many steps in that style. The result is its suffix, in lower case."""
    suffix, formats = path.suffix.lower(), (*STILLS, *VIDEOS, *_MAX_STEPS)
    if suffix not in formats or path.is_dir():
        raise InputError(f"Cannot write {path}. Name a file that ends in one of: {', '.join(formats)}.")
    if (style.at is not None and suffix not in STILLS) or (style.stride and suffix in _MAX_STEPS):
        raise InputError(f"A {suffix} file has no choice of steps. --at is for pictures, and --stride for videos too.")
    if style.fps and suffix not in VIDEOS:
        raise InputError(f"--fps is for a .gif or an .mp4, not a {suffix} file.")
    if steps and steps > _MAX_STEPS.get(suffix, steps):
        raise InputError(f"A {suffix} file holds at most {_MAX_STEPS[suffix]:,} steps. Play fewer, or write an .mp4 file.")
    return suffix


@dataclass(repr=False)
class Episode:
    """What ``record`` returns. ``episode["saliency"]`` is that array of the NPZ file, with the steps on its first axis."""

    env_id: str
    panels: list[Panel]
    steps: Iterable[Step]

    def save(
        self,
        path: str | Path,
        frames: int | None = None,
        *,
        at: Sequence[int] | None = None,
        stride: int | None = None,
        cmap: str | None = None,
        opacity: float | None = None,
        fps: float | None = None,
    ) -> None:
        """
        :param path: It ends in .png, .pdf, .svg, .gif, .mp4, .html or .npz.
        :param frames: How many steps a .png, .pdf or .svg shows.
        :param at: Which steps it shows.
        :param stride: Show the last steps, this far apart. A video shows every step of this many.
        :param cmap: A matplotlib colour map's name, or ``"red"`` for the self-attention paper's overlay.
        :param opacity: Of a map's peak over a frame, from 0 to 1.
        :param fps: The frames a second of a .gif or an .mp4. The default is 15 for images, the environment's
            ``render_fps`` where objects are marked on its screen, and else 25.
        """
        style = FigureStyle(frames, at, stride, cmap, opacity, fps)
        suffix = check_file(Path(path), len(self.steps) if isinstance(self.steps, list) else None, style)
        with atomic(Path(path)) as partial:
            if suffix == ".png":
                to_image(strip(self.panels, self.steps, style)).save(partial, "png")
            elif suffix in STILLS:
                to_figure(strip(self.panels, self.steps, style)).savefig(partial, format=suffix[1:])
            elif suffix == ".html":
                write_page(partial, self.env_id, self.panels, self.steps, style)
            elif suffix == ".npz":
                with partial.open("wb") as file:
                    np.savez_compressed(file, allow_pickle=False, **self.arrays)
            else:
                write_video(partial, self.panels, self.steps, style)

    def figure(
        self,
        frames: int | None = None,
        *,
        at: Sequence[int] | None = None,
        stride: int | None = None,
        cmap: str | None = None,
        opacity: float | None = None,
    ) -> PaperFigure:
        """The picture that :meth:`save` writes, as a matplotlib figure."""
        return to_figure(strip(self.panels, self.steps, FigureStyle(frames, at, stride, cmap, opacity)))

    @cached_property
    def arrays(self) -> dict[str, np.ndarray]:
        """Everything that an NPZ file holds."""
        columns, size = defaultdict[str, list[Any]](list), 0
        for step in self.steps:
            for name, values in arrays_of(step, self.panels).items():
                columns[name].append(values)
                size += values.nbytes
            if size > MAX_ARRAY_BYTES:
                raise InputError(f"These arrays would pass {MAX_ARRAY_BYTES / 1e9:g} GB. Use --steps {step.index} or fewer.")
        first = self.panels[0]
        names = {"labels": self._labels, "action_names": first.actions, "state_names": first.inputs}
        for panel in self.panels:
            if panel.key is not None:
                columns[array_name("observation_keys", panel, self.panels)].append(panel.key)
        return {name: np.array(values) for name, values in (columns | names).items()}

    @property
    def _labels(self) -> list[str]:
        return [panel.label for panel in self.panels if not panel.is_further_key]

    def __getitem__(self, name: str) -> np.ndarray:
        return self.arrays[name]

    def __len__(self) -> int:
        return len(list(self.steps))

    def __repr__(self) -> str:
        return f"<Episode of {', '.join(self._labels)} on {self.env_id}: {len(self)} steps>"

    def _repr_png_(self) -> bytes:
        """For notebooks."""
        to_image(strip(self.panels, self.steps, FigureStyle())).save(buffer := io.BytesIO(), "png")
        return buffer.getvalue()
