"""Which extractor a policy gets. ``kwargs`` are the arguments for SB3's constructor."""

import warnings
from typing import Any

from gymnasium import spaces
from stable_baselines3.common.torch_layers import NatureCNN

from sb3_attention.errors import InputError
from sb3_attention.policies.migrations import is_loading
from sb3_attention.policies.spaces import (
    CHANNELS_FIRST,
    check_not_misshapen_image,
    check_not_stacked_frames,
    flattened_images,
    is_image,
    parts_of,
)
from sb3_attention.policies.torsos.axes import ChannelsFirst, channels_first_by_key, image_layout, settled_layout
from sb3_attention.policies.torsos.cnn import VARIANTS, SelfAttentionCNN, TunedCNN, TunedCombinedExtractor
from sb3_attention.policies.torsos.tokens import TokenTorso


def is_normalized(kwargs: dict[str, Any]) -> bool:
    """Whether images come already scaled."""
    return not kwargs.get("normalize_images", True)


def has_our_cnn(kwargs: dict[str, Any]) -> bool:
    return issubclass(kwargs.get("features_extractor_class", object), TunedCNN)


def choose_torso(kwargs: dict[str, Any], default_variant: str | None) -> None:
    """Put the extractor that suits the observation in ``kwargs``, unless they name one."""
    space, normalized = kwargs["observation_space"], is_normalized(kwargs)
    # A copy, because SB3 writes to it.
    torso_kwargs = kwargs["features_extractor_kwargs"] = dict(kwargs.get("features_extractor_kwargs", {}))
    if variant := torso_kwargs.pop("variant", None) or default_variant:
        torso_kwargs["variant"] = variant
    if "features_extractor_class" in kwargs:
        return _check_named(kwargs["features_extractor_class"], variant)
    if not is_loading():
        check_not_stacked_frames(space)
    if isinstance(space, spaces.Dict):
        kwargs["features_extractor_class"] = TunedCombinedExtractor
        if not variant and (missed := flattened_images(space, normalized)):
            warnings.warn(missed, stacklevel=5)
    elif variant:
        kwargs["features_extractor_class"] = SelfAttentionCNN
    elif is_image(space, normalized):
        kwargs["features_extractor_class"] = TunedCNN
    else:
        check_not_misshapen_image(space)


def _check_named(extractor: Any, variant: str | None) -> None:
    if isinstance(extractor, str):
        raise InputError(f"features_extractor_class must be the class itself, not the text {extractor!r}. Import it.")
    if variant in VARIANTS and not issubclass(extractor, SelfAttentionCNN | TunedCombinedExtractor):
        raise InputError(
            f"features_extractor_class={extractor.__name__} would replace the self-attention that was asked for. "
            "Leave it out, or use 'asf' or 'baseline', which work over any extractor."
        )


def pass_on_axes(kwargs: dict[str, Any], channels_first: ChannelsFirst) -> None:
    """Our extractors take ``channels_first``. With any other, it only tells the tools how to draw the observation."""
    space, extractor = kwargs["observation_space"], kwargs.get("features_extractor_class", object)
    stated = {
        key: image_layout(parts_of(space)[key], first) for key, first in channels_first_by_key(space, channels_first).items()
    }
    if stated and isinstance(extractor, type) and issubclass(extractor, TunedCNN | TunedCombinedExtractor | TokenTorso):
        kwargs["features_extractor_kwargs"]["channels_first"] = channels_first
    if extractor is NatureCNN and is_image(space):
        layout = stated.get(None) or settled_layout(space)
        if layout and layout.axes != "CHW":
            raise InputError(f"NatureCNN cannot read an image of shape {space.shape} with its channels last. {CHANNELS_FIRST}")
