"""What the models that releases up to 6bf429a saved rely on."""

import contextlib
import contextvars
import inspect
from collections.abc import Iterator

from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.policies import BaseModel
from stable_baselines3.common.preprocessing import is_image_space

from sb3_attention.policies.spaces import MIN_SIDE, ImageLayout

_LOADERS = [inspect.unwrap(owner.load).__code__ for owner in (BaseAlgorithm, BaseModel)]
_AS_SAVED = contextvars.ContextVar("as_saved", default=False)


def is_loading() -> bool:
    """
    Whether a saved model is being rebuilt, which must succeed even where a new one would be refused.

    SB3 calls the constructor with the same arguments in both cases, so only the call stack tells them apart.
    """
    frame = inspect.currentframe()
    while frame is not None and frame.f_code not in _LOADERS:
        frame = frame.f_back
    return frame is not None or _AS_SAVED.get()


@contextlib.contextmanager
def as_saved() -> Iterator[None]:
    """For a policy that is built to take a trained model's weights."""
    token = _AS_SAVED.set(True)
    try:
        yield
    finally:
        _AS_SAVED.reset(token)


def released_layout(space: spaces.Space, normalized_image: bool = False, as_grid: bool = False) -> ImageLayout:
    """The guess by which a saved model without ``channels_first`` reads three axes. It must never change."""
    first, middle, last = space.shape or ()
    channels_first = is_image_space(space) or last >= min(first, MIN_SIDE)
    if not as_grid and isinstance(space, spaces.Box) and min(middle, last if channels_first else first) >= MIN_SIDE:
        return ImageLayout("CHW" if channels_first else "HWC", is_grid=False)
    if is_image_space(space):
        return ImageLayout("HWC" if first == middle != last else "WCH" if first == last != middle else "CHW", is_grid=True)
    if first == middle == last:
        return ImageLayout("CHW" if normalized_image else "HWC", is_grid=True)
    return ImageLayout("CHW" if middle == last or (first != middle and first <= last) else "HWC", is_grid=True)
