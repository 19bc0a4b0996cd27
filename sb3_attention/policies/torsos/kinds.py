"""Which kind of token each key of an observation gives, from its space and the user's options."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from sb3_attention.errors import InputError, did_you_mean
from sb3_attention.nn.tokens import KINDS
from sb3_attention.padding import padding_masks
from sb3_attention.policies.migrations import allows_one_token
from sb3_attention.policies.spaces import check_not_misshapen_image, count_axes, describe, parts_of

Tokens = str | dict[str, str] | None
MaskKey = str | dict[str, str] | None
NRows = int | dict[str, int] | None
TABLES = ("entities", "rows")


def choose_kinds(
    space: spaces.Space, tokens: Tokens, mask_key: MaskKey, ego_key: str | None, n_rows: NRows
) -> tuple[dict[Any, str], dict[Any, str], dict[Any, int]]:
    """By key: the kind of token, a table's mask, and the rows that a vector is cut into. A mask has no kind."""
    parts, padded = parts_of(space), padding_masks(space)
    named = [key for option in (tokens, n_rows) if isinstance(option, Mapping) for key in option]
    mask_keys = mask_key.values() if isinstance(mask_key, Mapping) else [mask_key]
    others = [key for key in (*mask_keys, *padded.values(), ego_key) if key is not None]
    _check_keys(parts, named, others)
    read = {key: part for key, part in parts.items() if key not in others}
    if not read:
        raise InputError("No key is left to attend to, since an ego and a mask give no tokens. Leave ego_key or mask_key out.")
    cuts = _cuts(read, n_rows, tokens)
    defaults = dict.fromkeys(cuts, "rows") | dict.fromkeys(padded.keys() & read.keys(), "entities")
    if is_discrete_stack(space) and not allows_one_token(space):
        defaults[None] = "rows"
    chosen = defaults | _named_kinds(read, tokens, cuts, padded)
    for key, kind in chosen.items():
        _check_kind(key, read[key], kind, key in cuts, key in padded)
    kinds = {key: chosen.get(key) or _default_kind(key, part) for key, part in read.items()}
    masks = {key: mask for key, mask in padded.items() if key in kinds} | by_table("mask_key", mask_key, kinds)
    if ego_key is not None:
        if count_axes(parts[ego_key]) > 2 or ego_key in (*padded, *masks.values()):
            raise InputError(f"ego_key must name a vector that describes the agent. {ego_key!r} is an image, a set or a mask.")
        kinds[ego_key] = "ego"
    return kinds, masks, cuts


def by_table(argument: str, value: Any, kinds: dict[Any, str]) -> dict[Any, Any]:
    """An argument that is given for the only table of rows, or for several by key."""
    if value is None:
        return {}
    tables = [key for key, kind in kinds.items() if kind in TABLES]
    if not isinstance(value, Mapping) and len(tables) > 1:
        raise InputError(f"Say which key {argument} is for, as in {argument}={{{tables[0]!r}: {value!r}}}.")
    given = dict(value) if isinstance(value, Mapping) else dict.fromkeys(tables, value)
    if not given or given.keys() - set(tables):
        raise InputError(f"{argument} is for tokens that are 'entities' or 'rows', which need two axes.")
    return given


def is_discrete_stack(space: spaces.Space) -> bool:
    """Whether it is what ``FrameStackObservation`` makes of a Discrete."""
    return isinstance(space, spaces.MultiDiscrete) and space.nvec.ndim == 1 and len(space) > 1 and np.ptp(space.nvec) == 0


def is_whole(number: Any) -> bool:
    return isinstance(number, int | np.integer) and not isinstance(number, bool)


def called(key: str | None) -> str:
    return "the observation" if key is None else f"the key {key!r}"


def _check_keys(parts: dict[Any, spaces.Space], with_tokens: list[str], without: list[Any]) -> None:
    if None in parts and (with_tokens or without):
        raise InputError(
            "mask_key, ego_key and options by key are for Dict observations. "
            "Without a mask, entities of zeros are padding, and ego_row names an ego among the rows."
        )
    for key in (*without, *with_tokens):
        if key not in parts:
            raise InputError(f"The observation has no key {key!r}.{did_you_mean(str(key), parts)} It has: {', '.join(parts)}.")
        if key in with_tokens and key in without:
            raise InputError(f"{key!r} is a mask or the ego, which gives no tokens. Leave it out of tokens and n_rows.")


def _cuts(read: dict[Any, Any], n_rows: NRows, tokens: Tokens) -> dict[Any, int]:
    """One number for a Dict goes to each vector to which ``tokens`` gives no other kind. If none, the first is refused."""
    if n_rows is None:
        return {}
    vectors = [key for key, part in read.items() if count_axes(part) == 1 or is_discrete_stack(part)]
    able = [key for key in vectors if not isinstance(tokens, Mapping) or tokens.get(key, "rows") in TABLES]
    cuts = dict(n_rows) if isinstance(n_rows, Mapping) else dict.fromkeys(able or list(read)[:1], n_rows)
    for key, count in cuts.items():
        if key not in vectors:
            raise InputError(f"n_rows cuts a vector into rows, but {called(key)} is {describe(read[key])}. Leave it out.")
        if not is_whole(count) or count < 1 or read[key].shape[0] % count:
            raise InputError(
                f"n_rows={count!r} does not divide the {read[key].shape[0]} numbers of {called(key)} into equal rows. "
                "Give the number of steps that are stacked."
            )
    return cuts


def _named_kinds(read: dict[Any, Any], tokens: Tokens, cuts: dict[Any, int], padded: dict[Any, str]) -> dict[Any, str]:
    """One word for a Dict goes to the keys that it can describe. If there are none, the first is refused."""
    if tokens is None or isinstance(tokens, Mapping):
        return dict(tokens or {})
    axes = {"features": (1, 2, 3), "positions": (3,)}.get(str(tokens), (2,))
    able = [key for key, part in read.items() if (2 if key in cuts else min(count_axes(part), 3)) in axes]
    able = [key for key in able if tokens in TABLES or key not in (*cuts, *padded)]
    stacks = [key for key, part in read.items() if is_discrete_stack(part)]
    return dict.fromkeys(able or stacks or list(read)[:1], tokens)


def _check_kind(key: str | None, space: spaces.Space, kind: str, is_cut: bool, is_padded: bool) -> None:
    if kind not in KINDS:
        raise InputError(f"Unknown tokens {kind!r}.{did_you_mean(str(kind), KINDS)} The kinds are: {', '.join(KINDS)}.")
    if (is_cut or is_padded) and kind not in TABLES:
        raise InputError(f"{'n_rows' if is_cut else 'PadEntities'} makes {called(key)} a table, so it cannot give {kind!r}.")
    axes = 2 if is_cut or (kind in TABLES and is_discrete_stack(space)) else count_axes(space)
    if is_padded and axes != 2:
        raise InputError(f"The padded table {key!r} has gained an axis. To stack it, use SB3's VecFrameStack.")
    if not (axes > 0 if kind == "features" else axes in ((2, 3) if kind == "positions" else (2,))):
        needs = {"features": "a Box", "positions": "an image or a grid"}.get(kind, "two axes, [rows, numbers]")
        may_be_stack = axes == 1 and kind in TABLES
        fix = " If it is a flat stack, as VecFrameStack gives, pass the number of steps as n_rows." if may_be_stack else ""
        raise InputError(f"tokens={kind!r} needs {needs}, but {called(key)} is {describe(space)}.{fix}")


def _default_kind(key: str | None, space: spaces.Space) -> str:
    check_not_misshapen_image(space)
    if count_axes(space) > 3:
        raise InputError(
            f"No kind of token suits {called(key)}, {describe(space)}. Reshape it to [rows, numbers] or an image."
        )
    return ("whole", "features", "rows", "positions")[count_axes(space)]
