"""From a map's numbers to colours, on a frame or alone, and the colour bar that explains them."""

from dataclasses import dataclass

import matplotlib
import numpy as np
from matplotlib.colors import Colormap, LinearSegmentedColormap
from PIL import Image

from sb3_attention.errors import InputError, did_you_mean
from sb3_attention.pictures import canvas

# Both suit colour-blind readers.
DEFAULT, DEFAULT_SIGNED = "viridis", "RdBu_r"
#: The self-attention paper's: the map is added to the frame's red channel.
RED = "red"
# The share of a frame's variance that the shrunken screen must explain to be the same view.
_SAME_VIEW = 0.9


def colour_map(name: str | None, signed: bool = False) -> Colormap:
    if name == RED:
        return LinearSegmentedColormap.from_list(RED, ["#0070ff"] * signed + ["black", "red"])
    if name is not None and name not in matplotlib.colormaps:
        hint = did_you_mean(name, [RED, *matplotlib.colormaps])
        raise InputError(f"Unknown colour map {name!r}.{hint} Give 'red', or one of matplotlib's, such as 'inferno'.")
    return matplotlib.colormaps[name or (DEFAULT_SIGNED if signed else DEFAULT)]


@dataclass(frozen=True)
class Scale:
    """The numbers at the two ends of a colour map."""

    low: float
    high: float
    cmap: str | None = None
    signed: bool = False

    @classmethod
    def of(cls, values: np.ndarray, cmap: str | None = None, signed: bool = False, from_zero: bool = False) -> "Scale":
        """It spans the values: from zero, a map that is high everywhere would be of one colour."""
        values = np.nan_to_num(values, posinf=0, neginf=0)
        low, high = float(values.min()), float(values.max())
        if signed:
            return cls(-(max(-low, high) or 1.0), max(-low, high) or 1.0, cmap, signed)
        low = min(low, 0.0) if from_zero or low == high else low
        return cls(low, high if high > low else low + 1, cmap)

    def colours(self, values: np.ndarray) -> np.ndarray:
        return colour_map(self.cmap, self.signed)((values - self.low) / (self.high - self.low), bytes=True)[..., :3]

    def bar(self, title: str, width: int, ends: tuple[str, str] | None = None) -> canvas.Picture:
        """Its size does not depend on the numbers, so a video's frames all have one size."""
        width = min(width, 420)
        ramp = canvas.pixels(self.colours(np.linspace(self.low, self.high, 256)[None]), width, 14)
        low, high = ends or told_apart(self.low, self.high)
        numbers = [canvas.text(low, width // 2, size=15, align="left"), canvas.text(high, width // 2, size=15, align="right")]
        return canvas.column([canvas.text(title, width, size=15), ramp, canvas.row(numbers, 0)], 1)


def told_apart(low: float, high: float) -> tuple[str, str]:
    """With as many digits as that takes."""
    digits = next((digits for digits in range(2, 8) if high - low > 3 * max(-low, high) * 10.0 ** (1 - digits)), 8)
    return f"{low:.{digits}g}", f"{high:.{digits}g}"


def overlay(frame: np.ndarray, values: np.ndarray, scale: Scale, opacity: float, height: int, smooth: bool) -> canvas.Picture:
    """A map over a grey or colour frame. Unless ``smooth``, each of its positions is a square."""
    size = (max(round(frame.shape[1] * height / frame.shape[0]), 1), height)
    resample = Image.Resampling.NEAREST if height >= len(frame) else Image.Resampling.LANCZOS
    under = np.asarray(Image.fromarray(frame).convert("RGB").resize(size, resample), np.float32)
    over = scale.colours(_resized(values, size, Image.Resampling.BILINEAR if smooth else Image.Resampling.NEAREST))
    # Red is added to the frame. A bright red sprite would hide it, so a colour screen is dimmed.
    kept = 1 - opacity if scale.cmap != RED else 0.6 if frame.ndim == 3 else 1
    mixed = under * kept + over * opacity
    return canvas.pixels(mixed.clip(0, 255).round().astype(np.uint8), *size)


def shown(pixels: np.ndarray, height: int) -> canvas.Picture:
    """A grey [H, W] or colour [H, W, 3] array at this height."""
    colours = np.asarray(Image.fromarray(pixels).convert("RGB"))
    return canvas.pixels(colours, max(round(pixels.shape[1] * height / pixels.shape[0]), 1), height)


def same_view(screen: np.ndarray, frame: np.ndarray) -> bool:
    """Whether a grey frame is the whole screen resized, and not a crop or another camera's picture."""
    # Coarse, so that the way in which it was resized does not matter.
    size = (min(frame.shape[1], 28), min(frame.shape[0], 28))
    colours = np.asarray(Image.fromarray(screen).convert("RGB").resize(size, Image.Resampling.BOX), float).reshape(-1, 3)
    grey = _resized(frame, size, Image.Resampling.BOX).ravel().astype(float)
    if not grey.std():
        return not colours.std(axis=0).any()
    colours, grey = colours - colours.mean(axis=0), grey - grey.mean()
    return bool((colours @ np.linalg.lstsq(colours, grey, rcond=None)[0]).var() > _SAME_VIEW * grey.var())


def _resized(values: np.ndarray, size: tuple[int, int], resample: Image.Resampling) -> np.ndarray:
    return np.asarray(Image.fromarray(values.astype(np.float32)).resize(size, resample))
