"""An observation's inputs, and how to take each from another moment."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.vec_env import VecNormalize

from sb3_attention.errors import InputError
from sb3_attention.explain.environment import frame_indices
from sb3_attention.explain.names import input_names, row_names
from sb3_attention.explain.play import Player
from sb3_attention.explain.probe import Probe, keys_but_masks, masks_of
from sb3_attention.pictures.legends import age_name
from sb3_attention.policies.normalisation import layers_of
from sb3_attention.policies.spaces import by_key, observation_of, parts_of
from sb3_attention.policies.torsos.tokens import token_sets

#: Observations by key, as ``by_key`` gives them.
Batch = dict[Any, np.ndarray]
MOST_INPUTS = 512


class Input(Protocol):
    def swap(self, obs: Batch, index: int, moments: Batch, generator: np.random.Generator) -> None:
        """In place: give one observation of a batch this input as it was at one of the ``moments``."""


@dataclass(frozen=True)
class Part:
    """
    An entry, a frame, or a whole key. A table and its mask go together.

    :param places: By key, an index into one observation's array.
    """

    places: dict[str | None, tuple]

    def swap(self, obs: Batch, index: int, moments: Batch, generator: np.random.Generator) -> None:
        moment = generator.integers(len(next(iter(moments.values()))))
        for key, place in self.places.items():
            obs[key][(index, *place)] = moments[key][(moment, *place)]


@dataclass(frozen=True)
class Table:
    """
    Which rows are padding: those whose mask is zero, or without a mask the rows of zeros.

    :param zeros: One observation of zeros, as the agent would be shown it. ``None`` if every row is real.
    """

    key: str | None
    n_rows: int
    mask_key: str | None
    zeros: Batch | None

    def rows(self, obs: Batch) -> np.ndarray:
        """A view, as [B, rows, columns]."""
        return obs[self.key].reshape(len(obs[self.key]), self.n_rows, -1)

    def real(self, obs: Batch) -> np.ndarray:
        """[B, rows]"""
        key = self.mask_key or self.key
        if self.zeros is None:
            return np.ones((len(obs[key]), self.n_rows), bool)
        return (obs[key] != self.zeros[key]).reshape(len(obs[key]), self.n_rows, -1).any(axis=2)


@dataclass(frozen=True)
class Column:
    """
    Each real row gets its value from a moment at which it was real: the same moment for as many rows as can be.

    :param drops_empty_rows: Whether the policy is known to ignore a row of zeros.
    """

    table: Table
    column: int
    drops_empty_rows: bool

    def swap(self, obs: Batch, index: int, moments: Batch, generator: np.random.Generator) -> None:
        table, own = self.table, {key: part[index : index + 1] for key, part in obs.items()}
        values, was_real = table.rows(moments)[..., self.column], table.real(moments)
        if not was_real.any():
            return
        chosen = ((1 + generator.permutation(len(values)))[:, None] * was_real).argmax(axis=0)
        # A row that was never real gets another row's value.
        any_row = generator.choice(values[was_real], table.n_rows)
        taken = np.where(was_real.any(axis=0), values[chosen, np.arange(table.n_rows)], any_row)
        column, is_real = table.rows(own)[0, :, self.column], table.real(own)[0]
        before = column.copy()
        column[is_real] = taken[is_real]
        if self.drops_empty_rows:
            # A row must not turn into padding by losing its only number.
            np.copyto(column, before, where=is_real & ~table.real(own)[0])


def inputs_of(player: Player, key: str | None, state_names: Sequence[str] | None) -> list[tuple[str, Input]]:
    """Each input with its name. The player must have been reset. See ``importance`` for the arguments."""
    masks, keys = masks_of(player.policy), keys_but_masks(player.policy)
    inputs: list[Input]
    if key is None and len(keys) > 1:
        names, inputs = keys, [Part({each: (), masks.get(each, each): ()}) for each in keys]
    elif key in masks.values():
        raise InputError(f"{key!r} is a table's mask, which goes with its table. Name one of: {', '.join(keys)}.")
    else:
        probe = Probe(player.model, player.first_input(), key=keys[0] if key is None else key)
        names, inputs = _within(player, probe, masks.get(probe.key))
    if len(inputs) > MOST_INPUTS:
        raise InputError(
            f"This observation has {len(inputs):,} inputs, and at most {MOST_INPUTS} can be ranked, since the episodes "
            "are played again for each. For a map of a large observation, use explain or saliency."
        )
    if state_names and len(state_names) != len(inputs):
        raise InputError(f"--state-names (or state_names=) needs {len(inputs)} names, and {len(state_names)} were given.")
    return list(zip(state_names or names, inputs, strict=True))


def _within(player: Player, probe: Probe, mask_key: str | None) -> tuple[list[str], list[Input]]:
    """The frames, columns or entries of the probe's key, or else the whole of it."""
    env, key, shape = player.env, probe.key, list(probe.space.shape or ())
    if frames := frame_indices(env, key):
        names = [age_name(age) for age in reversed(range(len(frames)))]
        of_mask = frame_indices(env, mask_key or key)
        return names, [Part({key: own, mask_key or key: mask}) for own, mask in zip(frames, of_mask, strict=True)]
    tokens = token_sets(probe.policy).get(key)
    n_entities = tokens.count if tokens and tokens.kind == "entities" else None
    if probe.is_table or n_entities:
        is_padded = mask_key or n_entities or tokens is None
        table = Table(key, n_entities or shape[0], mask_key, _zeros(player) if is_padded else None)
        width = int(np.prod(shape)) // table.n_rows
        names = input_names(env, probe, None, row_names(probe))[1]
        return names or _numbered(width), [Column(table, column, bool(n_entities)) for column in range(width)]
    if len(shape) == 1:
        names = input_names(env, probe, None, [])[0]
        # Those are of a MultiDiscrete's one-hot form.
        names = _numbered(shape[0]) if isinstance(probe.space, spaces.MultiDiscrete) else names
        return names, [Part({key: (entry,)}) for entry in range(shape[0])]
    return [key or "observation"], [Part({key: ()})]


def _numbered(count: int) -> list[str]:
    return [f"input {index}" for index in range(count)]


def _zeros(player: Player) -> Batch:
    """``VecNormalize`` gives padding other values."""
    zeros = {key: np.zeros_like(part[:1]) for key, part in by_key(player.obs).items()}
    for layer in reversed(list(layers_of(player.env))):
        if isinstance(layer, VecNormalize):
            blank: Any = {key: np.zeros((1, *part.shape)) for key, part in parts_of(layer.observation_space).items()}
            normalised = by_key(layer.normalize_obs(observation_of(blank)))
            zeros |= {key: part for key, part in normalised.items() if key in zeros and part.shape == zeros[key].shape}
    return zeros
