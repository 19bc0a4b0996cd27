"""A policy and a batch of observations, for forward passes that leave the policy as it was."""

import contextlib
import copy
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.preprocessing import is_image_space
from torch import nn

from sb3_attention.errors import InputError
from sb3_attention.nn import AttentionWeights
from sb3_attention.nn.modes import evaluating, without_cudnn
from sb3_attention.padding import padding_masks
from sb3_attention.policies.spaces import (
    CHANNELS_FIRST,
    Layout,
    by_key,
    count_outputs,
    from_channels_first,
    image_keys,
    observation_of,
    parts_of,
    to_channels_first,
)
from sb3_attention.policies.torsos.tokens import masks_read
from sb3_attention.policies.trained.model_axes import layout_of
from sb3_attention.policies.trained.outputs import LstmState, RecurrentOutputs, outputs_of, policy_of, scored_space
from sb3_attention.registry import is_users


class PolicyInput(NamedTuple):
    """The arguments of ``predict``. The state may also be sb3-contrib's ``RNNStates``, which holds the critic's too."""

    obs: Any
    state: Any = None
    episode_start: np.ndarray | None = None
    action_masks: np.ndarray | None = None


class LayerCall(NamedTuple):
    """One call of a layer, which may have several in a pass."""

    layer: nn.Module
    args: tuple
    kwargs: dict[str, Any]
    output: Any

    @property
    def gives_map(self) -> bool:
        return isinstance(self.output, th.Tensor) and self.output.ndim == 4


class Probe:
    """
    See :func:`~sb3_attention.explain.saliency` for the arguments.

    ``inputs`` is the part of the observation to explain: all of it, or one key of a Dict.
    """

    def __init__(
        self, model: Any, given: PolicyInput, target: str = "action", key: str | None = None, layer: str | None = None
    ) -> None:
        if target not in ("action", "value"):
            raise InputError(f"target must be 'action' or 'value', not {target!r}.")
        policy = self.policy = policy_of(model)
        self.heads, self.target, self.layer = outputs_of(policy), target, layer
        self.modules: dict[str, nn.Module] = dict(policy.named_modules())
        self.extractor = self.heads.actor_extractor if target == "action" else self.heads.critic_extractor
        _check_channel_order(policy.observation_space, given.obs)
        self.obs: dict[str | None, th.Tensor] = by_key(policy.obs_to_tensor(given.obs)[0])
        self.key = _choose_key(policy, key)
        self.space = parts_of(policy.observation_space)[self.key]
        layout = layout_of(policy, self.key)
        self.is_image, self.is_grid = layout is not None, layout is not None and layout.is_grid
        self.is_table = not self.is_image and len(self.space.shape or ()) == 2
        self.axes: Layout = layout.axes if layout else "HWC"
        self.actions = scored_space(policy)
        self.n_outputs = count_outputs(self.actions) if target == "action" else 1
        self.state = self._recurrent_state(given.state, given.episode_start)
        self.masks = None
        if given.action_masks is not None and target == "action":
            self.masks = th.as_tensor(np.asarray(given.action_masks), device=policy.device).bool().reshape(self.size, -1)

    @property
    def size(self) -> int:
        return len(self.inputs)

    @property
    def inputs(self) -> th.Tensor:
        return self.obs[self.key]

    @property
    def images(self) -> th.Tensor:
        """``inputs`` as [B, C, H, W]."""
        return to_channels_first(self.inputs, self.axes)

    @property
    def torsos(self) -> dict[str | None, nn.Module]:
        """The extractor's part for each key of a Dict, if it keeps them as SB3's does."""
        parts = dict(self.extractor.named_children()).get("extractors")
        return dict(parts.items()) if isinstance(parts, nn.ModuleDict) else {}

    @property
    def torso(self) -> nn.Module:
        """The part of the extractor that reads ``inputs``."""
        return self.torsos.get(self.key, self.extractor)

    def replace(self, **attributes: Any) -> "Probe":
        other = copy.copy(self)
        vars(other).update(attributes)
        return other

    def select(self, index: Any) -> "Probe":
        """The same probe on some of the observations. ``index`` may repeat them."""
        state = self.state and tuple(part[:, index].contiguous() for part in self.state)
        masks = None if self.masks is None else self.masks[index]
        return self.replace(obs={key: part[index] for key, part in self.obs.items()}, state=state, masks=masks)

    def scrambled(self) -> "Probe | None":
        """With other values under its key, to find which layers read that. ``None`` if there is no other key."""
        if len(self.obs) == 1 or not isinstance(self.space, spaces.Box | spaces.MultiBinary):
            return None
        noise = th.rand(self.inputs.shape, generator=th.Generator().manual_seed(0))
        return self.replace(
            obs=self.obs | {self.key: (noise if self.inputs.is_floating_point() else 255 * noise).to(self.inputs)}
        )

    def outputs(self, inputs: th.Tensor | None = None, grad: bool = False) -> th.Tensor:
        """
        [B, A] scores or [B, 1] values, in evaluation mode.

        :param inputs: In place of its own. Images are given channels first.
        :param grad: Whether to record gradients, whatever the caller's mode.
        """
        obs: Any = self.obs
        if inputs is not None:
            inputs = from_channels_first(inputs, self.axes) if self.is_image else inputs
            # Convolutions are quicker on channels-last memory, but a user's layers may call `view`.
            obs = obs | {self.key: inputs.contiguous() if is_users(type(self.extractor).__module__) else inputs}
        # Switching every module's mode takes as long as a small network's pass.
        mode = evaluating(self.policy) if any(each.training for each in self.modules.values()) else contextlib.nullcontext()
        with mode, without_cudnn(), th.inference_mode(False), th.set_grad_enabled(grad):
            return (self.heads.scores if self.target == "action" else self.heads.value)(observation_of(obs), self.state)

    def trace(self, layers: Iterable[nn.Module]) -> list[LayerCall]:
        """The calls of these layers in one pass, in the order in which they return."""
        calls = []

        def note(layer: nn.Module, args: tuple, kwargs: dict[str, Any], output: Any) -> None:
            # A block may go on to change its weights in place.
            calls.append(LayerCall(layer, args, kwargs, output.clone() if isinstance(layer, AttentionWeights) else output))

        with contextlib.ExitStack() as hooks:
            for layer in set(layers):
                hooks.enter_context(layer.register_forward_hook(note, with_kwargs=True))
            self.outputs()
        return calls

    def _recurrent_state(self, state: Any, episode_start: np.ndarray | None) -> LstmState | None:
        if state is None or not isinstance(self.heads, RecurrentOutputs):
            return None
        is_critics = self.target == "value" and self.policy.lstm_critic is not None
        if hasattr(state, "vf"):
            state = state.vf if is_critics else state.pi
        elif is_critics:
            raise InputError("The critic has an LSTM of its own, so target='value' needs state=RNNStates(pi, vf).")
        starts = np.zeros(1) if episode_start is None else np.asarray(episode_start)
        keep = th.as_tensor(starts == 0, device=self.policy.device).reshape(1, -1, 1)
        hidden, cell = (th.as_tensor(part, dtype=th.float32, device=self.policy.device) * keep for part in state)
        return hidden, cell


def masks_of(policy: Any) -> dict[str | None, str]:
    """By table, the key that says which of its rows are present: that of ``PadEntities``, or the policy's ``mask_key``."""
    return padding_masks(policy.observation_space) | masks_read(policy)


def keys_but_masks(policy: Any) -> list[Any]:
    masks = masks_of(policy).values()
    return [key for key in parts_of(policy.observation_space) if key not in masks]


def likely_keys(policy: Any) -> list[str | None]:
    """A Dict's images, or else its grids, or the tables or other keys that attention says it lies on, or all."""
    space = policy.observation_space
    if not isinstance(space, spaces.Dict):
        return [None]
    marked = {key for each in policy.modules() if isinstance(each, AttentionWeights) for key in each.parts or ()}
    keys = keys_but_masks(policy)
    return (
        [*image_keys(space, not policy.normalize_images)]
        or [key for key in space if (layout := layout_of(policy, key)) and layout.is_grid]
        or [key for key in keys if key in marked and len(space[key].shape or ()) == 2]
        or [key for key in keys if key in marked or not marked.intersection(keys)]
    )


def _choose_key(policy: Any, key: str | None) -> str | None:
    keys = parts_of(policy.observation_space)
    if key in keys:
        return key
    if None in keys:
        raise InputError("key is for Dict observations. Leave it out.")
    if key is None and len(candidates := likely_keys(policy)) == 1:
        return candidates[0]
    raise InputError(f"Say which key of the observation to explain: one of {', '.join(map(repr, keys_but_masks(policy)))}.")


def _check_channel_order(space: spaces.Space, obs: Any) -> None:
    """SB3 transposes pixels by itself, and for floats says only that the shape is unexpected."""
    for key, part in parts_of(space).items():
        shape, given = part.shape or (), np.shape(by_key(obs).get(key, ()))
        if len(shape) == 3 and shape != given[-3:] == (*shape[1:], *shape[:1]) and not is_image_space(part):
            raise InputError(f"The observation has its channels last, and the model takes {shape}. {CHANNELS_FIRST}")
