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
#: A map over a frame is clear up to its median, taken within these shares of its scale.
CLEAR = (0.1, 0.6)


def colour_map(name: str | None, signed: bool = False) -> Colormap:
    if name == RED:
        return LinearSegmentedColormap.from_list(RED, ["#0070ff", "black", "red"] if signed else ["black", "red"])
    if name is not None and name not in matplotlib.colormaps:
        hint = did_you_mean(name, [RED, *matplotlib.colormaps])
        raise InputError(f"Unknown colour map {name!r}.{hint} Give 'red', or one of matplotlib's, such as 'inferno'.")
    return matplotlib.colormaps[name or (DEFAULT_SIGNED if signed else DEFAULT)]


@dataclass(frozen=True)
class Scale:
    """
    The numbers at the two ends of a colour map.

    :param clear: The share of it that leaves a frame untouched. From there the opacity grows, to be full half way to the top.
    """

    low: float
    high: float
    cmap: str | None = None
    signed: bool = False
    clear: float = CLEAR[0]

    @classmethod
    def of(cls, values: np.ndarray, cmap: str | None = None, signed: bool = False, from_zero: bool = False) -> "Scale":
        """It spans the values: from zero, a map that is high everywhere would be of one colour."""
        values = np.nan_to_num(values, posinf=0, neginf=0)
        low, high = float(values.min()), float(values.max())
        if signed:
            return cls(-(max(-low, high) or 1.0), max(-low, high) or 1.0, cmap, signed)
        low = min(low, 0.0) if from_zero or low == high or low < high / 20 else low
        high = high if high > low else low + 1
        return cls(low, high, cmap, clear=float(np.clip((np.median(values) - low) / (high - low), *CLEAR)))

    def colours(self, values: np.ndarray) -> np.ndarray:
        return colour_map(self.cmap, self.signed)((values - self.low) / (self.high - self.low), bytes=True)[..., :3]

    def strength(self, values: np.ndarray) -> np.ndarray:
        """From 0 where a map is low, and leaves what lies under it untouched, to 1 where it is high."""
        if self.cmap == RED:
            return np.ones_like(values)
        shares = np.abs(values) / self.high if self.signed else (values - self.low) / (self.high - self.low)
        return np.interp(np.nan_to_num(shares), (self.clear, (1 + self.clear) / 2), (0, 1))

    def over(self, under: np.ndarray, values: np.ndarray, opacity: float) -> np.ndarray:
        """[H, W, 3] bytes: a grey [H, W] or colour [H, W, 3] frame, with a map of its size laid over it."""
        alpha = opacity * self.strength(values)[..., None]
        # Red is added to the frame. A bright red sprite would hide it, so a colour screen is dimmed.
        kept = 1 - alpha if self.cmap != RED else 0.6 if under.ndim == 3 else 1
        return (np.atleast_3d(under)[..., :3] * kept + self.colours(values) * alpha).clip(0, 255).round().astype(np.uint8)

    def bar(self, title: str, width: int, frame: np.ndarray | None = None, opacity: float = 1) -> canvas.Picture:
        """
        Its size does not depend on the numbers, so a video's frames all have one size.

        :param frame: The one that the map lies over. The bar then shows the colours as they look on its background.
        """
        width, values = min(width, 420), np.linspace(self.low, self.high, 256)[None]
        if frame is None:
            colours = self.colours(values)
        else:
            colours = self.over(np.median(frame, axis=(0, 1), keepdims=True), values, opacity)
        low, high = told_apart(self.low, self.high)
        numbers = [canvas.text(low, width // 2, size=15, align="left"), canvas.text(high, width // 2, size=15, align="right")]
        parts = [canvas.pixels(colours, width, 10), canvas.row(numbers, 0)]
        return canvas.column([canvas.text(title, width, size=15), *parts] if title else parts, 1)


def told_apart(low: float, high: float) -> tuple[str, str]:
    """With as many digits as that takes."""
    digits = next((digits for digits in range(2, 8) if high - low > 3 * max(-low, high) * 10.0 ** (1 - digits)), 8)
    return f"{low:.{digits}g}", f"{high:.{digits}g}"


def overlay(frame: np.ndarray, values: np.ndarray, scale: Scale, opacity: float, height: int, smooth: bool) -> canvas.Picture:
    """A map over a grey or colour frame. Unless ``smooth``, each of its positions is a square."""
    size = (max(round(frame.shape[1] * height / frame.shape[0]), 1), height)
    resample = Image.Resampling.NEAREST if height >= len(frame) else Image.Resampling.LANCZOS
    under = np.asarray(Image.fromarray(frame).resize(size, resample))
    values = _resized(values, size, Image.Resampling.BILINEAR if smooth else Image.Resampling.NEAREST)
    return canvas.pixels(scale.over(under, values, opacity), *size)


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
