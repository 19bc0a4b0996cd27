"""Running a policy on any number of entities, in a way that an export can record."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch as th
from torch.nn import functional as F

from sb3_attention.nn.tokens import TokenEmbedding
from sb3_attention.policies.heads.queries import pointed_key
from sb3_attention.policies.spaces import parts_of
from sb3_attention.policies.torsos.tokens import TokenTorso


class AnyCount:
    """
    SB3 passes the layers one flat vector, so they must be told where the entities lie in it.

    Observations come by key, which is ``""`` if there is no Dict. For a policy without entities, this does nothing.

    :ivar keys: Those whose length is free.
    """

    def __init__(self, policy: Any, torso: Any) -> None:
        self.torso = torso
        self.free_keys = torso.free_keys if isinstance(torso, TokenTorso) else []
        self.keys = [key or "" for key in self.free_keys]
        self.embeddings = [each for each in policy.modules() if self.keys and isinstance(each, TokenEmbedding)]
        self.tables = [each for each in self.torso.sets if each.key in self.free_keys] if self.keys else []
        # ONNX Runtime crashes on a set with no rows, so a table gets a spare row of padding. One with an ego is never empty.
        self.spares = {each.key: int(each.ego_row is None) for each in self.tables}
        spaces = parts_of(policy.observation_space)
        masked = [each for each in self.tables if each.mask_start is not None]
        self.frames = {each.key: spaces[self.torso.masks[each.key]].shape[0] // each.count for each in masked}
        self.pointed = None
        if self.keys and getattr(policy, "pointer", False) and self.spares.get(key := pointed_key(policy, self.torso)):
            self.pointed = key or ""

    @contextlib.contextmanager
    def fitted(self, parts: dict[str, th.Tensor]) -> Iterator[dict[str, th.Tensor]]:
        """Gives the observations with their spare rows. Within it, the policy reads those."""
        padded = dict(parts)
        for key, spare in self.spares.items():
            table = parts[key or ""]
            padded[key or ""] = F.pad(table.float(), (0, 0, 0, spare))
            if key in self.frames:
                # This fails on a mask of another length than its table, which would be misread.
                mask = parts[self.torso.masks[key]].reshape(table.shape[0], self.frames[key], table.shape[1])
                padded[self.torso.masks[key]] = F.pad(mask.float(), (0, spare)).flatten(1)
        sets = self.torso.sets_for({key: padded[key or ""].shape[1] for key in self.free_keys}) if self.keys else {}
        own = [each.layout for each in self.embeddings]
        try:
            for embedding in self.embeddings:
                embedding.layout = sets[embedding.layout.key]
            yield padded
        finally:
            for embedding, layout in zip(self.embeddings, own, strict=True):
                embedding.layout = layout

    def without_spare(self, scores: th.Tensor, parts: dict[str, th.Tensor]) -> th.Tensor:
        """A pointer has scored its spare row too."""
        if self.pointed is None:
            return scores
        count = parts[self.pointed].shape[1]
        return th.cat([scores[:, :count], scores[:, count + 1 :]], dim=1)
