"""What every policy's constructor does before and after SB3's own."""

import warnings
from typing import Any, ClassVar, Literal, Protocol

import torch as th
from gymnasium import spaces
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor, NatureCNN

from sb3_attention.errors import InputError
from sb3_attention.policies.compatibility import check_builder
from sb3_attention.policies.heads import gates as focus
from sb3_attention.policies.heads import queries
from sb3_attention.policies.loading import refuse_mismatched_layers
from sb3_attention.policies.migrations import is_loading
from sb3_attention.policies.precision import set_precision
from sb3_attention.policies.spaces import (
    CHANNELS_FIRST,
    check_not_misshapen_image,
    check_not_stacked_frames,
    count_outputs,
    flattened_images,
    is_image,
    parts_of,
)
from sb3_attention.policies.torsos.axes import ChannelsFirst, channels_first_by_key, image_layout, settled_layout
from sb3_attention.policies.torsos.cnn import VARIANTS, GridCNN, SelfAttentionCNN, TunedCNN, TunedCombinedExtractor
from sb3_attention.policies.torsos.tokens import TokenTorso
from sb3_attention.registry import ALGORITHMS, QUERY_OPTIONS

NetArch = list[int] | dict[str, list[int]] | None
Extractor = type[BaseFeaturesExtractor] | None
Kwargs = dict[str, Any] | None
Head = Literal["gates", "queries"] | None


class OurPolicy(Protocol):
    """What each family's class declares, and what :func:`prepare` sets on it."""

    #: Which algorithms can train it. See ``Algorithm.family``.
    family: ClassVar[str]
    #: The self-attention variant, unless ``features_extractor_kwargs`` names another.
    variant: ClassVar[str | None]
    #: What the actor has in place of plain hidden layers.
    head: ClassVar[Head]
    n_outputs: int
    precision: str
    #: The constructor's arguments as given. SB3's own list for ``policy.save`` leaves some out.
    arguments: dict[str, Any]


def prepare(policy: OurPolicy, arguments: dict[str, Any]) -> dict[str, Any]:
    """
    Settle the policy's own options, and return the arguments for SB3's constructor.

    :param arguments: The constructor's ``locals()``, in which ``None`` asks for the default.
    """
    # Its `kwargs` are for a later SB3, and let a wrong algorithm's arguments get as far as the check.
    given = {key: value for key, value in arguments.items() if key not in ("self", "__class__", "kwargs")}
    kwargs = {key: value for key, value in given.items() if value is not None} | arguments["kwargs"]
    check_builder(policy, kwargs)
    # Only after that check, because ARS passes no schedule.
    if "lr_schedule" not in kwargs:
        raise TypeError(f"{type(policy).__name__} needs an lr_schedule.")
    policy.arguments = {key: value for key, value in kwargs.items() if key != "lr_schedule"}
    policy.n_outputs, policy.precision = count_outputs(kwargs["action_space"]), kwargs.pop("precision", "fp32")
    kwargs.pop("cuda_graphs", None)
    channels_first = kwargs.pop("channels_first", None)
    if policy.family == "Maskable" and isinstance(kwargs["action_space"], spaces.MultiBinary):
        # So that either value can be masked, each bit has two logits.
        policy.n_outputs *= 2
    if policy.head != "gates" and (stray := ", ".join(sorted(kwargs.keys() & focus.OPTIONS))):
        raise InputError(f"{type(policy).__name__} has no gate for {stray} to set. Use 'asf' or 'san-asf'.")
    if policy.head != "queries" and (stray := ", ".join(sorted(kwargs.keys() & QUERY_OPTIONS))):
        raise InputError(f"{type(policy).__name__} has no queries for {stray} to set. Use 'action-queries'.")
    if policy.head == "queries":
        queries.settle(policy, kwargs)
        _pass_on_axes(kwargs, channels_first)
        return kwargs
    own_torso = kwargs.get("features_extractor_class", GridCNN) is GridCNN
    _choose_torso(policy, kwargs)
    _pass_on_axes(kwargs, channels_first)
    cnn_net_arch = next(list(each.cnn_net_arch) for each in ALGORITHMS.values() if each.family == policy.family)
    if policy.head:
        focus.settle(policy, kwargs, own_torso, cnn_net_arch)
    # SB3 gives its default for images to NatureCNN alone, and not to subclasses.
    if issubclass(kwargs.get("features_extractor_class", object), TunedCNN) and (cnn_net_arch or not policy.head):
        kwargs.setdefault("net_arch", cnn_net_arch)
    return kwargs


def finish(policy: Any) -> None:
    set_precision(policy, policy.precision)
    refuse_mismatched_layers(policy)
    for module in policy.modules():
        if hasattr(module, "optimizer"):
            _fuse(module.optimizer)


def _choose_torso(policy: OurPolicy, kwargs: dict[str, Any]) -> None:
    space, normalized = kwargs["observation_space"], not kwargs["normalize_images"]
    # A copy, because SB3 writes to it.
    torso_kwargs = kwargs["features_extractor_kwargs"] = dict(kwargs.get("features_extractor_kwargs", {}))
    if variant := torso_kwargs.pop("variant", None) or policy.variant:
        torso_kwargs["variant"] = variant
    if "features_extractor_class" in kwargs:
        return _check_named(kwargs["features_extractor_class"], variant)
    if not is_loading():
        check_not_stacked_frames(space)
    if isinstance(space, spaces.Dict):
        kwargs["features_extractor_class"] = TunedCombinedExtractor
        if not variant and (missed := flattened_images(space, normalized)):
            warnings.warn(missed, stacklevel=4)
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


def _pass_on_axes(kwargs: dict[str, Any], channels_first: ChannelsFirst) -> None:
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


def _fuse(optimizer: Any) -> None:
    """Switch Adam to its fused kernel, unless the user chose a kernel. Every other setting stays."""
    if type(optimizer) is th.optim.Adam:
        for group in (optimizer.defaults, *optimizer.param_groups):
            if group["fused"] is None and group["foreach"] is None and not group["differentiable"]:
                group["fused"] = True
