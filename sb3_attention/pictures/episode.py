"""A recorded episode, and the files that it becomes."""

import io
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sb3_attention.errors import InputError
from sb3_attention.files import atomic
from sb3_attention.paper import PaperFigure
from sb3_attention.pictures.look import Look
from sb3_attention.pictures.moments import About, Moment, arrays_of
from sb3_attention.pictures.page import MAX_STEPS, write_page
from sb3_attention.pictures.render import to_figure, to_image
from sb3_attention.pictures.strip import strip
from sb3_attention.pictures.video import write_video

DEFAULT_STEPS = 3000


class Steps(NamedTuple):
    """How many steps a format plays at most by default, and at most on request."""

    default: int = DEFAULT_STEPS
    limit: int | None = None


STILLS = (".png", ".pdf", ".svg")
FORMATS = dict.fromkeys((".png", ".gif", ".mp4", ".pdf", ".svg"), Steps()) | {
    ".html": Steps(limit=MAX_STEPS),
    ".npz": Steps(200, 2000),
}
# Where a strip of frames ends by default. Many games stand still for their first hundred steps.
STRIP_END = 150
MAX_ARRAY_BYTES = 2 * 10**9


def default_steps(path: Path, steps: int | None, look: Look) -> Callable[[bool], int]:
    """Refuse a file that cannot hold these steps. The result gives, with or without images, where to cut an episode."""
    suffix = path.suffix.lower()
    if suffix not in FORMATS or path.is_dir():
        raise InputError(f"Cannot write {path}. Name a file that ends in one of: {', '.join(FORMATS)}.")
    if (look.at is not None and suffix not in STILLS) or (look.stride and suffix in (".html", ".npz")):
        raise InputError(f"A {path.suffix} file has no choice of steps. --at is for pictures, and --stride for videos too.")
    if look.fps and suffix not in (".gif", ".mp4"):
        raise InputError(f"--fps is for a .gif or an .mp4, not a {path.suffix} file.")
    default, limit = FORMATS[suffix]
    if limit and steps and steps > limit:
        raise InputError(f"A {path.suffix} file holds at most {limit:,} steps. Play fewer, or write an .mp4 file.")
    return lambda is_image: STRIP_END if is_image and suffix in STILLS else default


@dataclass(repr=False)
class Episode:
    """What ``record`` returns. ``episode["saliency"]`` is that array of the NPZ file, with the steps on its first axis."""

    env_id: str
    agents: list[About]
    moments: Iterable[Moment]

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
        :param opacity: Of a map over a frame, from 0 to 1.
        :param fps: The frames a second of a .gif or an .mp4. The default is 15 for images, and else 25.
        """
        path, suffix, look = Path(path), Path(path).suffix.lower(), Look(frames, at, stride, cmap, opacity, fps)
        default_steps(path, len(self.moments) if isinstance(self.moments, list) else None, look)
        with atomic(path) as partial:
            if suffix == ".png":
                to_image(strip(self.agents, self.moments, look)).save(partial, "png")
            elif suffix in STILLS:
                to_figure(strip(self.agents, self.moments, look)).savefig(partial, format=suffix[1:])
            elif suffix == ".html":
                write_page(partial, self.env_id, self.agents, self.moments, look)
            elif suffix == ".npz":
                with partial.open("wb") as file:
                    np.savez_compressed(file, allow_pickle=False, **self.arrays)
            else:
                write_video(partial, self.agents, self.moments, look)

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
        return to_figure(strip(self.agents, self.moments, Look(frames, at, stride, cmap, opacity)))

    @cached_property
    def arrays(self) -> dict[str, np.ndarray]:
        """Everything that an NPZ file holds."""
        steps, size = defaultdict[str, list[Any]](list), 0
        for moment in self.moments:
            for name, values in arrays_of(moment, self.agents).items():
                steps[name].append(values)
                size += values.nbytes
            if size > MAX_ARRAY_BYTES:
                raise InputError(f"These arrays would pass {MAX_ARRAY_BYTES / 1e9:g} GB. Use --steps {moment.index} or fewer.")
        first = self.agents[0]
        names = {"labels": self._labels, "action_names": first.actions, "state_names": first.inputs}
        for about in self.agents:
            if about.key is not None:
                steps[about.array_name("observation_keys", self.agents)].append(about.key)
        return {name: np.array(values) for name, values in (steps | names).items()}

    @property
    def _labels(self) -> list[str]:
        return [about.label for about in self.agents if not about.is_further_key]

    def __getitem__(self, name: str) -> np.ndarray:
        return self.arrays[name]

    def __len__(self) -> int:
        return len(list(self.moments))

    def __repr__(self) -> str:
        return f"<Episode of {', '.join(self._labels)} on {self.env_id}: {len(self)} steps>"

    def _repr_png_(self) -> bytes:
        """For notebooks."""
        to_image(strip(self.agents, self.moments, Look())).save(buffer := io.BytesIO(), "png")
        return buffer.getvalue()
