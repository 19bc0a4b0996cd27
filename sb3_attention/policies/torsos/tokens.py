"""Which tokens an observation gives, and the two extractors that read them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.preprocessing import get_flattened_obs_dim
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import nn

from sb3_attention.errors import InputError, did_you_mean
from sb3_attention.nn.queries import QueryLayers
from sb3_attention.nn.tokens import KINDS, TokenSet
from sb3_attention.policies.compatibility import check_not_normalised
from sb3_attention.policies.loading import refuse_mismatched_layers
from sb3_attention.policies.spaces import check_not_misshapen_image, count_axes, describe, parts_of
from sb3_attention.policies.torsos.axes import ChannelsFirst, channels_first_by_key
from sb3_attention.policies.torsos.cnn import GridCNN, TunedCNN

Tokens = str | dict[str, str] | None
MaskKey = str | dict[str, str] | None
EgoRow = int | dict[str, int] | None
_TABLES = ("entities", "rows")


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
    ) -> None:
        parts = parts_of(observation_space)
        kinds, masks = _kinds(parts, tokens, mask_key)
        tables = [key for key, kind in kinds.items() if kind in _TABLES]
        egos = _by_table("ego_row", ego_row, tables)
        stated = channels_first_by_key(observation_space, channels_first)
        readers = {key: _reader(part, kinds.get(key), normalized_image, stated.get(key)) for key, part in parts.items()}
        starts, size = {}, 0
        for key, reader in readers.items():
            starts[key] = size
            size += reader.features_dim if isinstance(reader, TunedCNN) else get_flattened_obs_dim(parts[key])
        super().__init__(observation_space, size)
        self.sets = []
        for key, kind in kinds.items():
            shape, numbers = _layout(parts[key], kind, readers[key])
            _check_table(key, shape[0], parts.get(masks[key]) if key in masks else None, egos.get(key))
            mask_start = starts[masks[key]] if key in masks else None
            self.sets.append(TokenSet(kind, shape, numbers, starts[key], key, mask_start, egos.get(key)))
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

    def takes(self, space: spaces.Space) -> bool:
        """Whether ``space`` is its own, but for the number of entities. No parameter depends on that."""
        own, other = parts_of(self._observation_space), parts_of(space)
        free = {key for each in self.sets if each.kind == "entities" for key in (each.key, self.masks.get(each.key, each.key))}
        return own.keys() == other.keys() and all(
            (own[key].shape or ())[key in free :] == (other[key].shape or ())[key in free :] for key in own
        )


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
    ) -> None:
        if n_queries < 1:
            raise InputError(f"n_queries must be at least 1, not {n_queries}.")
        super().__init__(observation_space, tokens, mask_key, ego_row, normalized_image, channels_first)
        self.gather = QueryLayers(self.sets, n_queries, [], nn.Tanh, width, n_heads, n_layers, asker="query")
        self._features_dim = n_queries * width

    def forward(self, observations: Any) -> th.Tensor:
        return self.gather(super().forward(observations)).flatten(1)


class _Flat(nn.Flatten):
    """Also for a Box with no axes."""

    def forward(self, input: th.Tensor) -> th.Tensor:
        return input.reshape(input.shape[0], -1)


def _kinds(parts: dict[Any, spaces.Space], tokens: Tokens, mask_key: MaskKey) -> tuple[dict[Any, str], dict[Any, str]]:
    """The kind of token that each key gives, and each table's mask. A mask gives none."""
    if None in parts and (isinstance(tokens, Mapping) or mask_key is not None):
        raise InputError(
            "mask_key, and tokens by key, are for Dict observations. Without a mask, entities of zeros are padding."
        )
    mask_keys = list(mask_key.values()) if isinstance(mask_key, Mapping) else [mask_key] * (mask_key is not None)
    for key in (*mask_keys, *(tokens if isinstance(tokens, Mapping) else ())):
        if key not in parts:
            raise InputError(f"The observation has no key {key!r}.{did_you_mean(str(key), parts)} It has: {', '.join(parts)}.")
    read = {key: part for key, part in parts.items() if key not in mask_keys}
    if isinstance(tokens, Mapping):
        chosen = dict(tokens)
    elif tokens is None:
        chosen = {}
    else:
        # One word for a Dict goes to the keys that it can describe. If there are none, the first is refused below.
        able = [
            key for key, part in read.items() if _can_give(part, tokens) and (tokens != "positions" or count_axes(part) == 3)
        ]
        chosen = dict.fromkeys(able or list(read)[:1], tokens)
    for key, kind in chosen.items():
        if kind not in KINDS:
            raise InputError(f"Unknown tokens {kind!r}.{did_you_mean(str(kind), KINDS)} The kinds are: {', '.join(KINDS)}.")
        if key not in read:
            raise InputError(f"{key!r} is a mask, which gives no tokens. Leave it out of tokens.")
        if not _can_give(read[key], kind):
            needs = {"features": "a Box", "positions": "an image or a grid"}.get(kind, "two axes, [rows, numbers]")
            raise InputError(f"tokens={kind!r} needs {needs}, but {_called(key)} is {describe(read[key])}.")
    kinds = {key: chosen.get(key) or _default_kind(key, part) for key, part in read.items()}
    return kinds, _by_table("mask_key", mask_key, [key for key, kind in kinds.items() if kind in _TABLES])


def _can_give(space: spaces.Space, kind: Any) -> bool:
    return count_axes(space) > 0 if kind == "features" else count_axes(space) in ((2, 3) if kind == "positions" else (2,))


def _default_kind(key: str | None, space: spaces.Space) -> str:
    check_not_misshapen_image(space)
    if count_axes(space) > 3:
        raise InputError(
            f"No kind of token suits {_called(key)}, {describe(space)}. Reshape it to [rows, numbers] or an image."
        )
    return ("whole", "features", "rows", "positions")[count_axes(space)]


def _called(key: str | None) -> str:
    return "the observation" if key is None else f"the key {key!r}"


def _by_table(argument: str, value: Any, tables: list[Any]) -> dict[Any, Any]:
    """An argument that is given for the only table of rows, or for several by key."""
    if value is None:
        return {}
    if not isinstance(value, Mapping) and len(tables) > 1:
        raise InputError(f"Say which key {argument} is for, as in {argument}={{{tables[0]!r}: {value!r}}}.")
    given = dict(value) if isinstance(value, Mapping) else dict.fromkeys(tables, value)
    if not given or given.keys() - set(tables):
        raise InputError(f"{argument} is for tokens that are 'entities' or 'rows', which need two axes.")
    return given


def _check_table(key: str | None, count: int, mask: spaces.Space | None, ego_row: Any) -> None:
    if mask is not None and (not count_axes(mask) or mask.shape not in ((count,), (count, 1))):
        raise InputError(f"The mask needs a number for each of the {count} rows of {key!r}, but it is {describe(mask)}.")
    is_index = isinstance(ego_row, int | np.integer) and not isinstance(ego_row, bool)
    if ego_row is not None and not (is_index and -count <= ego_row < count):
        raise InputError(f"ego_row is the index of one of the {count} rows, such as 0 or -1, and not {ego_row!r}.")


def _reader(space: spaces.Space, kind: str | None, normalized_image: bool, channels_first: bool | None) -> nn.Module:
    if kind != "positions":
        return _Flat()
    return (GridCNN if count_axes(space) == 2 else TunedCNN)(space, None, normalized_image, channels_first)


def _layout(space: spaces.Space, kind: str, reader: nn.Module) -> tuple[tuple[int, ...], int]:
    """The tokens' shape, and the numbers in each."""
    if isinstance(reader, TunedCNN):
        return reader.map_shape[1:], reader.map_shape[0]
    size = get_flattened_obs_dim(space)
    count = {"whole": 1, "features": size}.get(kind) or (space.shape or ())[0]
    return (count,), size // count
