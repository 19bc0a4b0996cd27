"""The choices of how an episode is drawn."""

from collections.abc import Sequence
from dataclasses import dataclass

from sb3_attention.errors import InputError
from sb3_attention.pictures.overlays import RED, colour_map

MAX_FRAMES = 50
# A picture keeps this many steps in memory while it waits for the last.
_MAX_SPAN = 2000


@dataclass(frozen=True)
class FigureStyle:
    """See :meth:`~sb3_attention.explain.Episode.save`. Building one checks it."""

    frames: int | None = None
    at: Sequence[int] | None = None
    stride: int | None = None
    cmap: str | None = None
    opacity: float | None = None
    fps: float | None = None

    def opacity_for(self, is_grid: bool) -> float:
        """Of a map's peak. A grid's bright codes would look like a map of their own."""
        return self.opacity if self.opacity is not None else 1.0 if self.cmap == RED else 0.85 if is_grid else 0.6

    def __post_init__(self) -> None:
        colour_map(self.cmap)
        if self.opacity is not None and not 0 <= self.opacity <= 1:
            raise InputError(f"The opacity is from 0 to 1, not {self.opacity}.")
        # Browsers slow a faster GIF down.
        if self.fps is not None and not 0.1 <= self.fps <= 50:
            raise InputError(f"A video shows from 0.1 to 50 frames a second, not {self.fps}.")
        if self.at is not None and (self.frames or self.stride):
            raise InputError("--at (or at=) names the steps to show, so leave out the number of frames and the stride.")
        count = self.frames if self.at is None else len(self.at)
        if count is not None and not 1 <= count <= MAX_FRAMES:
            raise InputError(f"A picture shows from 1 to {MAX_FRAMES} frames. Write a .gif or an .mp4 for more.")
        if self.at is not None and min(self.at) < 0:
            raise InputError(f"Steps count from 0, so there is no step {min(self.at)}.")
        if self.stride is not None and not 1 <= self.stride * max((self.frames or 5) - 1, 1) <= _MAX_SPAN:
            raise InputError(f"The stride is at least 1, and the frames span at most {_MAX_SPAN:,} steps. See --at (or at=).")
