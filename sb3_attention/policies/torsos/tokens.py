"""The two extractors that read an observation's tokens."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import torch as th
from gymnasium import spaces
from stable_baselines3.common.preprocessing import get_flattened_obs_dim
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import nn

from sb3_attention.errors import InputError
from sb3_attention.nn.queries import QueryLayers
from sb3_attention.nn.tokens import TokenSet
from sb3_attention.padding import check_padded, padding_masks
from sb3_attention.policies.compatibility import check_not_normalised
from sb3_attention.policies.loading import refuse_mismatched_layers
from sb3_attention.policies.migrations import allows_one_token
from sb3_attention.policies.spaces import count_axes, describe, parts_of
from sb3_attention.policies.torsos.axes import ChannelsFirst, channels_first_by_key
from sb3_attention.policies.torsos.cnn import GridCNN, TunedCNN
from sb3_attention.policies.torsos.kinds import (
    TABLES,
    MaskKey,
    NRows,
    Tokens,
    by_table,
    called,
    choose_kinds,
    is_discrete_stack,
    is_whole,
)

EgoRow = int | dict[str, int] | None


class TokenTorso(BaseFeaturesExtractor):
    """
    The observation as one flat vector, in which ``sets`` say where the tokens lie. An image gives its last map.

    See :class:`~sb3_attention.ActionQueryPolicy` for the arguments.
    """

    def __init__(
        self,
        observation_space: spaces.Space,
        tokens: Tokens = None,
        mask_key: MaskKey = None,
        ego_row: EgoRow = None,
        normalized_image: bool = False,
        channels_first: ChannelsFirst = None,
        ego_key: str | None = None,
        n_rows: NRows = None,
    ) -> None:
        check_padded(observation_space)
        parts = parts_of(observation_space)
        kinds, masks, cuts = choose_kinds(observation_space, tokens, mask_key, ego_key, n_rows)
        if ego_key is not None and ego_row is not None:
            raise InputError("ego_key and ego_row both say who asks. Give one of them.")
        egos = by_table("ego_row", ego_row, kinds)
        stated = channels_first_by_key(observation_space, channels_first)
        readers = {key: _reader(part, kinds.get(key), normalized_image, stated.get(key)) for key, part in parts.items()}
        starts, size = {}, 0
        for key, reader in readers.items():
            starts[key] = size
            size += reader.features_dim if isinstance(reader, TunedCNN) else get_flattened_obs_dim(parts[key])
        super().__init__(observation_space, size)
        self.sets = []
        for key, kind in kinds.items():
            shape, numbers = _layout(parts[key], kind, readers[key], cuts.get(key))
            _check_ego_row(shape[0], egos.get(key))
            mask = masks.get(key)
            mask_start = None if mask is None else starts[mask] + _mask_offset(observation_space, key, mask, shape[0])
            self.sets.append(TokenSet(kind, shape, numbers, starts[key], key, mask_start, egos.get(key)))
        _check_several_tokens(observation_space, self.sets)
        self.masks = masks
        # Under SB3's name for a Dict's parts, which is where the tools look for them.
        self.extractors = None if None in parts else nn.ModuleDict({str(key): each for key, each in readers.items()})
        self.whole = readers.get(None)
        check_not_normalised([key for key, kind in kinds.items() if kind == "entities"] + list(masks.values()))
        refuse_mismatched_layers(self)

    def forward(self, observations: Any) -> th.Tensor:
        if self.whole is not None:
            return self.whole(observations)
        assert self.extractors is not None
        return th.cat([read(observations[key]) for key, read in self.extractors.items()], dim=1)

    def reader(self, key: str | None) -> nn.Module | None:
        return self.whole if self.extractors is None else self.extractors[str(key)]

    def keeps_cells(self, key: str | None) -> bool:
        """Whether a key's tokens are its own rows or cells, and not the positions of a smaller map."""
        reader = self.reader(key)
        return not isinstance(reader, TunedCNN) or all(getattr(each, "stride", (1, 1)) == (1, 1) for each in reader.cnn)

    @property
    def free_keys(self) -> list[str | None]:
        """The tables of entities and their masks. No parameter depends on the length of their first axis."""
        parts = parts_of(self._observation_space)
        tables = [each.key for each in self.sets if each.kind == "entities" and count_axes(parts[each.key]) == 2]
        return [*tables, *(self.masks[key] for key in tables if key in self.masks)]

    def sets_for(self, lengths: Mapping[Any, int]) -> dict[str | None, TokenSet]:
        """``sets`` by key, for an observation in which each of ``free_keys`` has this length."""
        parts = parts_of(self._observation_space)
        more = {key: length - parts[key].shape[0] for key, length in lengths.items()}
        growth = (more.get(key, 0) * math.prod(part.shape[1:]) for key, part in parts.items())
        shifts = dict(zip(parts, itertools.accumulate(growth, initial=0), strict=False))
        sets = {}
        for each in self.sets:
            shape, mask_start = (lengths[each.key],) if each.key in lengths else each.shape, each.mask_start
            if mask_start is not None:
                # A mask lies at the end of its key.
                mask = self.masks[each.key]
                mask_start += shifts[mask] + more.get(mask, 0) - more.get(each.key, 0)
            sets[each.key] = replace(each, shape=shape, start=each.start + shifts[each.key], mask_start=mask_start)
        return sets

    def takes(self, space: spaces.Space) -> bool:
        """Whether ``space`` is its own, but for the number of entities."""
        own, other = (
            {key: (part.shape or ())[1:] if key in self.free_keys else part.shape for key, part in parts_of(each).items()}
            for each in (self._observation_space, space)
        )
        return own == other


class TokenAttention(TokenTorso):
    """
    A features extractor for any SB3 policy: a few learned queries attend to the tokens, and their results are the features.

    See :class:`~sb3_attention.ActionQueryPolicy` for the other arguments.

    :param n_queries: How many. There are ``n_queries * width`` features.
    """

    def __init__(
        self,
        observation_space: spaces.Space,
        tokens: Tokens = None,
        n_queries: int = 2,
        width: int = 64,
        n_heads: int = 4,
        n_layers: int = 0,
        ego_row: EgoRow = None,
        mask_key: MaskKey = None,
        normalized_image: bool = False,
        channels_first: ChannelsFirst = None,
        ego_key: str | None = None,
        n_rows: NRows = None,
    ) -> None:
        if n_queries < 1:
            raise InputError(f"n_queries must be at least 1, not {n_queries}.")
        super().__init__(observation_space, tokens, mask_key, ego_row, normalized_image, channels_first, ego_key, n_rows)
        self.gather = QueryLayers(self.sets, n_queries, [], nn.Tanh, width, n_heads, n_layers, asker="query")
        self._features_dim = n_queries * width

    def forward(self, observations: Any) -> th.Tensor:
        return self.gather(super().forward(observations)).flatten(1)


def token_sets(policy: Any) -> dict[str | None, TokenSet]:
    """By key, what a policy makes of it. Empty for one that reads no tokens."""
    return {each.key: each for torso in token_torsos(policy) for each in torso.sets}


def is_ego(policy: Any, key: str | None) -> bool:
    return any(each.key == key and each.kind == "ego" for each in token_sets(policy).values())


def masks_read(policy: Any) -> dict[str | None, str]:
    """By table, the key that a policy takes for its mask."""
    return {key: mask for torso in token_torsos(policy) for key, mask in torso.masks.items()}


def token_torsos(policy: Any) -> list[TokenTorso]:
    return [each for each in policy.modules() if isinstance(each, TokenTorso)]


class _Flat(nn.Flatten):
    """Also for a Box with no axes."""

    def forward(self, input: th.Tensor) -> th.Tensor:
        return input.reshape(input.shape[0], -1)


def _mask_offset(space: spaces.Space, key: str, mask_key: str, count: int) -> int:
    """Where in its key a table's mask begins. ``VecFrameStack`` joins those of ``PadEntities``, and the latest counts."""
    mask = parts_of(space)[mask_key]
    if padding_masks(space).get(key) == mask_key and count_axes(mask) == 1 and mask.shape[0] % count == 0:
        return mask.shape[0] - count
    if not count_axes(mask) or mask.shape not in ((count,), (count, 1)):
        raise InputError(f"The mask needs a number for each of the {count} rows of {key!r}, but it is {describe(mask)}.")
    return 0


def _check_ego_row(count: int, ego_row: Any) -> None:
    if ego_row is not None and not (is_whole(ego_row) and -count <= ego_row < count):
        raise InputError(f"ego_row is the index of one of the {count} rows, such as 0 or -1, and not {ego_row!r}.")


def _check_several_tokens(space: spaces.Space, sets: list[TokenSet]) -> None:
    only, *others = (each for each in sets if each.kind != "ego")
    if others or only.count > 1 or allows_one_token(space):
        return
    part = parts_of(space)[only.key]
    if only.kind == "positions":
        fix = "Make the image larger, since a side under 44 pixels gives one position."
    elif is_discrete_stack(part):
        fix = "Pass tokens='rows', which makes each of its entries a token."
    elif only.kind in TABLES and only.size > 1:
        fix = "Give it more rows, or pass tokens='features', which makes each number a token."
    elif isinstance(part, spaces.MultiDiscrete):
        fix = "Gymnasium's FlattenObservation makes each of its one-hot numbers a token."
    else:
        fix = "Stack its latest steps, as with Gymnasium's FrameStackObservation(env, 8), which makes each step a token."
    raise InputError(
        f"The observation gives a single token, so there is nothing to attend to: {called(only.key)} is {describe(part)}. "
        f"{fix} Or use another policy, such as 'baseline'."
    )


def _reader(space: spaces.Space, kind: str | None, normalized_image: bool, channels_first: bool | None) -> nn.Module:
    if kind != "positions":
        return _Flat()
    return (GridCNN if count_axes(space) == 2 else TunedCNN)(space, None, normalized_image, channels_first)


def _layout(space: spaces.Space, kind: str, reader: nn.Module, n_rows: int | None) -> tuple[tuple[int, ...], int]:
    """The tokens' shape, and the numbers in each."""
    if isinstance(reader, TunedCNN):
        return reader.map_shape[1:], reader.map_shape[0]
    size = int(get_flattened_obs_dim(space))
    count = {"whole": 1, "ego": 1, "features": size}.get(kind) or n_rows or (space.shape or ())[0]
    return (count,), size // count
