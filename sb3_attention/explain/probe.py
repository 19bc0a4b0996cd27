"""A policy and a batch of observations, set up to be asked questions."""

import contextlib
import copy
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.preprocessing import is_image_space
from torch import nn
from torch.nn import functional as F

from sb3_attention.errors import InputError
from sb3_attention.nn import AttentionWeights
from sb3_attention.policies.spaces import (
    CHANNELS_FIRST,
    Layout,
    count_outputs,
    from_channels_first,
    image_keys,
    to_channels_first,
)
from sb3_attention.policies.trained.model_axes import layout_of
from sb3_attention.policies.trained.outputs import (
    LstmState,
    QOutputs,
    RecurrentOutputs,
    evaluating,
    outputs_of,
    policy_of,
    scored_space,
)


class Probe:
    """
    Use it inside :meth:`undisturbed`. See :func:`~sb3_attention.explain.saliency` for the arguments.

    ``inputs`` is the part of the observation to explain: all of it, or one key of a Dict.
    """

    def __init__(
        self,
        model: Any,
        obs: Any,
        target: str = "action",
        state: Any = None,
        episode_start: np.ndarray | None = None,
        action_masks: np.ndarray | None = None,
        key: str | None = None,
        layer: str | None = None,
    ) -> None:
        if target not in ("action", "value"):
            raise InputError(f"target must be 'action' or 'value', not {target!r}.")
        policy = self.policy = policy_of(model)
        self.heads, self.target, self.layer = outputs_of(policy), target, layer
        self.extractor = self.heads.actor_extractor if target == "action" else self.heads.critic_extractor
        _check_order(policy.observation_space, obs)
        self.obs = policy.obs_to_tensor(obs)[0]
        self.key = _choose_key(policy, key)
        self.space = policy.observation_space if self.key is None else policy.observation_space[self.key]
        layout = layout_of(policy, self.key)
        self.is_image, self.is_grid = layout is not None, layout is not None and layout.is_grid
        self.axes: Layout = layout.axes if layout else "HWC"
        self.size = len(self.inputs)
        self.actions = scored_space(policy)
        self.n_outputs = count_outputs(self.actions) if target == "action" else 1
        self.state = self._lstm_state(state, episode_start)
        self.masks = None
        if action_masks is not None and target == "action":
            self.masks = th.as_tensor(np.asarray(action_masks), device=policy.device).bool().reshape(self.size, -1)

    @contextlib.contextmanager
    def undisturbed(self) -> Iterator[None]:
        """Evaluation mode and no gradients, whatever the caller's. Every module gets its own mode back."""
        cudnn = th.backends.cudnn.enabled
        try:
            # cuDNN's TF32 rounding can exceed a perturbation's effect, and its LSTM has no backward in evaluation mode.
            # `cudnn.flags` would raise if the caller has set `fp32_precision`.
            th.backends.cudnn.enabled = False
            with evaluating(self.policy), th.inference_mode(False), th.no_grad():
                yield
        finally:
            th.backends.cudnn.enabled = cudnn

    @property
    def inputs(self) -> th.Tensor:
        return self.obs if self.key is None else self.obs[self.key]

    @property
    def images(self) -> th.Tensor:
        """``inputs`` as [B, C, H, W]."""
        return to_channels_first(self.inputs, self.axes)

    @property
    def is_table(self) -> bool:
        """Whether ``inputs`` are rows of numbers."""
        return not self.is_image and len(self.space.shape or ()) == 2

    @property
    def torsos(self) -> dict[str | None, nn.Module]:
        """The extractor's part for each key of a Dict, if it keeps them as SB3's does."""
        parts = dict(self.extractor.named_children()).get("extractors")
        return dict(parts.items()) if isinstance(parts, nn.ModuleDict) else {}

    @property
    def torso(self) -> nn.Module:
        """The part of the extractor that reads ``inputs``."""
        return self.torsos.get(self.key, self.extractor)

    def rows(self, index: Any) -> "Probe":
        """The same probe on some of the observations. ``index`` may repeat them."""
        part = copy.copy(self)
        part.obs = self.obs[index] if self.key is None else {key: value[index] for key, value in self.obs.items()}
        part.state = self.state and (self.state[0][:, index].contiguous(), self.state[1][:, index].contiguous())
        part.masks = None if self.masks is None else self.masks[index]
        part.size = len(part.inputs)
        return part

    def scrambled(self) -> "Probe | None":
        """With other values under its key, to find which layers read that. ``None`` if there is no other key."""
        if self.key is None or len(self.obs) == 1 or not isinstance(self.space, spaces.Box | spaces.MultiBinary):
            return None
        noise = th.rand(self.inputs.shape, generator=th.Generator().manual_seed(0)).to(self.inputs.device)
        other = copy.copy(self)
        other.obs = self.obs | {self.key: (noise if self.inputs.is_floating_point() else 255 * noise).to(self.inputs.dtype)}
        return other

    def at_layer(self, layer: str | None) -> "Probe":
        other = copy.copy(self)
        other.layer = layer
        return other

    def outputs(self, inputs: th.Tensor | None = None) -> th.Tensor:
        """[B, A] scores or [B, 1] values, optionally with other ``inputs``. Images are given channels first."""
        obs = self.obs
        if inputs is not None:
            inputs = from_channels_first(inputs, self.axes) if self.is_image else inputs
            obs = inputs if self.key is None else {**obs, self.key: inputs}
        return (self.heads.scores if self.target == "action" else self.heads.value)(obs, self.state)

    def decision(self, scores: th.Tensor, deterministic: bool = False) -> th.Tensor:
        """
        [B, A]: probabilities, or the means of continuous actions.

        :param deterministic: Put all the probability on the best action, as a Q-network always does.
        """
        if isinstance(self.actions, spaces.Box):
            return scores.tanh() if self.policy.squash_output else scores
        if isinstance(self.actions, spaces.MultiBinary):
            return (scores > 0).float() if deterministic else scores.sigmoid()
        groups = self._groups(scores)
        if deterministic or isinstance(self.heads, QOutputs):
            return th.cat([F.one_hot(group.argmax(dim=1), group.shape[1]) for group in groups], dim=1).float()
        return th.cat([group.softmax(dim=1) for group in groups], dim=1)

    def choose(self, action: Any = None) -> th.Tensor:
        """[B, 1, A]: the weight of each output in the score to explain."""
        if self.target == "value":
            return th.ones(self.size, 1, 1, device=self.policy.device)
        if action is not None:
            index = np.asarray(action).reshape(-1)
            if (
                index.dtype.kind not in "iu"
                or len(index) not in (1, self.size)
                or not 0 <= index.min() <= index.max() < self.n_outputs
            ):
                raise InputError(f"action must be an index from 0 to {self.n_outputs - 1}, or one for each observation.")
            index = np.broadcast_to(index, self.size).astype(np.int64)
            return F.one_hot(th.as_tensor(index, device=self.policy.device), self.n_outputs)[:, None].float()
        scores = self.outputs()
        if isinstance(self.actions, spaces.Box | spaces.MultiBinary):
            # Each output in the direction that it points.
            return th.where(scores < 0, -1.0, 1.0)[:, None]
        return self.decision(scores, deterministic=True)[:, None]

    def each_output(self) -> th.Tensor:
        """[B, A, A]: as :meth:`choose`, for every output in turn."""
        return th.eye(self.n_outputs, device=self.policy.device).expand(self.size, -1, -1)

    def _groups(self, scores: th.Tensor) -> tuple[th.Tensor, ...]:
        """The logits of each choice that makes up an action, masked."""
        if self.masks is not None:
            scores = scores.masked_fill(~self.masks, th.finfo(scores.dtype).min)
        space = self.actions
        return scores.split(space.nvec.tolist() if isinstance(space, spaces.MultiDiscrete) else self.n_outputs, dim=1)

    def _lstm_state(self, state: Any, episode_start: np.ndarray | None) -> LstmState | None:
        if state is None or not isinstance(self.heads, RecurrentOutputs):
            return None
        critics = self.target == "value" and self.policy.lstm_critic is not None
        if hasattr(state, "vf"):
            state = state.vf if critics else state.pi
        elif critics:
            raise InputError("The critic has an LSTM of its own, so target='value' needs state=RNNStates(pi, vf).")
        starts = np.zeros(1) if episode_start is None else np.asarray(episode_start)
        keep = th.as_tensor(starts == 0, device=self.policy.device).reshape(1, -1, 1)
        hidden, cell = (th.as_tensor(part, dtype=th.float32, device=self.policy.device) * keep for part in state)
        return hidden, cell


def _check_order(space: spaces.Space, obs: Any) -> None:
    """SB3 turns pixels round by itself, and for floats says only that the shape is unexpected."""
    if isinstance(space, spaces.Dict) and isinstance(obs, dict):
        for key in space.keys() & obs.keys():
            _check_order(space[key], obs[key])
    elif isinstance(space, spaces.Box) and len(space.shape) == 3:
        is_turned = space.shape != np.shape(obs)[-3:] == (*space.shape[1:], space.shape[0])
        if is_turned and not is_image_space(space):
            raise InputError(f"The observation has its channels last, and the model takes {space.shape}. {CHANNELS_FIRST}")


def likely_keys(policy: Any) -> list[str]:
    """A Dict's images, or else its grids, or the tables or other keys that attention says it lies on, or all."""
    space = policy.observation_space
    marked = {key for each in policy.modules() if isinstance(each, AttentionWeights) for key in each.parts or ()}
    return (
        image_keys(space, not policy.normalize_images)
        or [key for key in space if (layout := layout_of(policy, key)) and layout.is_grid]
        or [key for key in space if key in marked and len(space[key].shape or ()) == 2]
        or [key for key in space if key in marked or not marked.intersection(space)]
    )


def _choose_key(policy: Any, key: str | None) -> str | None:
    space = policy.observation_space
    if not isinstance(space, spaces.Dict):
        if key is not None:
            raise InputError("key is for Dict observations. Leave it out.")
        return None
    candidates = likely_keys(policy)
    if key is None and len(candidates) == 1:
        return candidates[0]
    if key not in space.spaces:
        raise InputError(f"Say which key of the observation to explain: one of {', '.join(map(repr, space.spaces))}.")
    return key
