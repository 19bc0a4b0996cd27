"""Running a policy on another number of entities than it was built for."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch as th
from gymnasium import spaces
from torch.nn import functional as F

from sb3_attention.nn.tokens import TokenEmbedding
from sb3_attention.policies.heads.queries import pointed_key
from sb3_attention.policies.spaces import parts_of, space_of
from sb3_attention.policies.torsos.tokens import TokenTorso, token_torsos


def for_other_count(policy: Any, space: spaces.Space) -> dict[str, spaces.Space]:
    """The spaces with which to load a model for observations that have another number of entities. Else nothing."""
    torsos = token_torsos(policy)
    if not (torsos and torsos[0].takes(space)):
        return {}
    own, other = parts_of(policy.observation_space), parts_of(space)
    if not (resized := {key: other[key] for key in own if other[key].shape != own[key].shape}):
        return {}
    actions = policy.action_space
    if getattr(policy, "pointer", False) and (key := pointed_key(policy, torsos[0])) in resized:
        actions = spaces.Discrete(actions.n + other[key].shape[0] - own[key].shape[0])
    return {"observation_space": space_of(own | resized), "action_space": actions}


class AnyCount:
    """
    For an export, which must record one pass that holds for any number. Observations come as ``by_key`` gives them.

    SB3 passes the layers one flat vector, so they must be told where the entities lie in it.

    :ivar keys: Those whose length is free. For a policy without entities there are none, and this does nothing.
    """

    def __init__(self, policy: Any, torso: Any) -> None:
        self.torso, self.keys = torso, torso.free_keys if isinstance(torso, TokenTorso) else []
        self.embeddings = [each for each in policy.modules() if self.keys and isinstance(each, TokenEmbedding)]
        tables = [each for each in torso.sets if each.key in self.keys] if self.keys else []
        # ONNX Runtime crashes on a set with no rows, so a table gets a spare row of padding. One with an ego is never empty.
        self.spares = {each.key: int(each.ego_row is None) for each in tables}
        parts, masked = parts_of(policy.observation_space), [each for each in tables if each.mask_start is not None]
        self.frames = {each.key: parts[torso.masks[each.key]].shape[0] // each.count for each in masked}
        self.pointed = [pointed_key(policy, torso)] if self.keys and getattr(policy, "pointer", False) else []

    @contextlib.contextmanager
    def fitted(self, parts: dict[Any, th.Tensor]) -> Iterator[dict[Any, th.Tensor]]:
        """Gives the observations with their spare rows. Within it, the policy reads those."""
        padded = dict(parts)
        for key, spare in self.spares.items():
            padded[key] = F.pad(parts[key].float(), (0, 0, 0, spare))
            if key in self.frames:
                # This fails on a mask of another length than its table, which would be misread.
                mask = parts[self.torso.masks[key]].reshape(parts[key].shape[0], self.frames[key], parts[key].shape[1])
                padded[self.torso.masks[key]] = F.pad(mask.float(), (0, spare)).flatten(1)
        sets = self.torso.sets_for({key: padded[key].shape[1] for key in self.keys}) if self.keys else {}
        own = [each.layout for each in self.embeddings]
        try:
            for embedding in self.embeddings:
                embedding.layout = sets[embedding.layout.key]
            yield padded
        finally:
            for embedding, layout in zip(self.embeddings, own, strict=True):
                embedding.layout = layout

    def without_spare(self, scores: th.Tensor, parts: dict[Any, th.Tensor]) -> th.Tensor:
        """A pointer has scored its spare row too."""
        for key in self.pointed:
            if self.spares.get(key):
                scores = th.cat([scores[:, : parts[key].shape[1]], scores[:, parts[key].shape[1] + 1 :]], dim=1)
        return scores
