"""What the models that releases up to 6bf429a saved rely on."""

import contextlib
import contextvars
import inspect
import sys
from collections.abc import Iterator
from types import ModuleType

from gymnasium import spaces
from sb3_contrib.common.maskable import distributions as maskable
from stable_baselines3.common import distributions as sb3
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.policies import BaseModel
from stable_baselines3.common.preprocessing import is_image_space

from sb3_attention.policies.spaces import MIN_SIDE, ImageLayout

_OLD_MODULES = (
    "actor_critic",
    "buffers",
    "continuous",
    "contrib",
    "distributions",
    "extractors",
    "graphs",
    "q_learning",
    "queries",
    "tokens",
)
# A policy that was pickled whole names its distribution's class, which was a subclass of ours.
_OLD_DISTRIBUTIONS = {
    "_Categorical": sb3.CategoricalDistribution,
    "_MultiCategorical": sb3.MultiCategoricalDistribution,
    "_Bernoulli": sb3.BernoulliDistribution,
    "_Gaussian": sb3.DiagGaussianDistribution,
    "_MaskableCategorical": maskable.MaskableCategoricalDistribution,
    "_MaskableMultiCategorical": maskable.MaskableMultiCategoricalDistribution,
    "_MaskableBernoulli": maskable.MaskableBernoulliDistribution,
}
_LOADERS = [inspect.unwrap(owner.load).__code__ for owner in (BaseAlgorithm, BaseModel)]
_AS_SAVED = contextvars.ContextVar("as_saved", default=False)


def keep_importable(*homes: ModuleType) -> None:
    """Saved models name their classes by modules that have gone. A stand-in for them all gets the classes of ``homes``."""
    stand_in = ModuleType("sb3_attention.policies.moved")
    classes = {name: each for home in homes for name, each in vars(home).items() if isinstance(each, type)}
    vars(stand_in).update(classes | _OLD_DISTRIBUTIONS)
    sys.modules.update({f"sb3_attention.policies.{name}": stand_in for name in _OLD_MODULES})


def is_loading() -> bool:
    """
    Whether a saved model is being rebuilt, or one :func:`as_saved`. That must succeed where a new one would be refused.

    SB3 calls the constructor with the same arguments in both cases, so only the call stack tells them apart.
    """
    frame = inspect.currentframe()
    while frame is not None and frame.f_code not in _LOADERS:
        frame = frame.f_back
    return frame is not None or _AS_SAVED.get()


@contextlib.contextmanager
def as_saved() -> Iterator[None]:
    """For a policy that must be built as a saved one was: to take its weights, or to be compared with it."""
    token = _AS_SAVED.set(True)
    try:
        yield
    finally:
        _AS_SAVED.reset(token)


def allows_one_token(space: spaces.Space) -> bool:
    """
    Whether a model is from a release that took a single token, and read a stack of Discrete observations as one.

    A file does not name its release, but every kind of file holds the space. So the space keeps the first answer.
    """
    return vars(space).setdefault("_allows_one_token", is_loading())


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
