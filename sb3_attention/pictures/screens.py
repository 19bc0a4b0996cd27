"""The environment's screen, and the frames that an agent is given."""

import numpy as np
from PIL import Image

from sb3_attention.pictures import canvas

# The share of a frame's variance that the shrunken screen must explain.
_SAME_VIEW = 0.9


def resized(values: np.ndarray, size: tuple[int, int], resample: Image.Resampling) -> np.ndarray:
    return np.asarray(Image.fromarray(values.astype(np.float32)).resize(size, resample))


def shown(pixels: np.ndarray, height: int) -> canvas.Picture:
    """A grey [H, W] or colour [H, W, 3] array at this height."""
    colours = np.asarray(Image.fromarray(pixels).convert("RGB"))
    return canvas.pixels(colours, max(round(pixels.shape[1] * height / pixels.shape[0]), 1), height)


def same_view(screen: np.ndarray, frame: np.ndarray) -> bool:
    """Whether a grey frame is the whole screen resized, and not a crop or another camera's picture."""
    # Coarse, so that the way in which it was resized does not matter.
    size = (min(frame.shape[1], 28), min(frame.shape[0], 28))
    colours = np.asarray(Image.fromarray(screen).convert("RGB").resize(size, Image.Resampling.BOX), float).reshape(-1, 3)
    grey = resized(frame, size, Image.Resampling.BOX).ravel().astype(float)
    if not grey.std():
        return not colours.std(axis=0).any()
    colours, grey = colours - colours.mean(axis=0), grey - grey.mean()
    return bool((colours @ np.linalg.lstsq(colours, grey, rcond=None)[0]).var() > _SAME_VIEW * grey.var())
