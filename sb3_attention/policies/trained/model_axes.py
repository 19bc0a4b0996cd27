"""How a model that is already built reads an image or a grid. The tools ask here."""

from typing import Any

from torch import nn

from sb3_attention.policies.spaces import ImageLayout, Layout, is_image, parts_of
from sb3_attention.policies.torsos.axes import channels_first_by_key, image_layout, settled_layout
from sb3_attention.policies.torsos.cnn import TunedCNN
from sb3_attention.policies.trained.outputs import outputs_of, policy_of


def layout_of(model: Any, key: str | None = None) -> ImageLayout | None:
    """
    The axes of the observation, or of a Dict's ``key``, in the model's own ``observation_space``.

    ``None`` if it is no image or grid to this model. Only this package's grid convolutions make it a grid.

    :param model: Any SB3 model or policy.
    """
    policy = policy_of(model)
    space, reader = parts_of(policy.observation_space)[key], outputs_of(policy).actor_extractor
    if isinstance(by_key := getattr(reader, "extractors", None), nn.ModuleDict) and str(key) in by_key:
        reader = by_key[str(key)]
    for torso in reader.modules():
        if isinstance(torso, TunedCNN) and torso._observation_space.shape == space.shape:
            return ImageLayout(torso.axes, torso.reads_grid)
    stated = channels_first_by_key(policy.observation_space, getattr(policy, "arguments", {}).get("channels_first")).get(key)
    convolution = next((layer for layer in reader.modules() if isinstance(layer, nn.Conv2d)), None)
    if not (is_image(space, not policy.normalize_images) or (stated is not None and convolution)):
        return None
    if layout := settled_layout(space) if stated is None else image_layout(space, stated):
        return layout._replace(is_grid=False)
    # Where both ends fit the first convolution, torch's own order holds.
    ends: dict[int, Layout] = {space.shape[2]: "HWC", space.shape[0]: "CHW"}
    return ImageLayout(ends.get(convolution.in_channels, "CHW"), is_grid=False) if convolution else None
