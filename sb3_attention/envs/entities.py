"""From an observation with a varying number of things to one that SB3 can store."""

from collections.abc import Iterator, Mapping
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import batch_space, iterate

from sb3_attention.errors import InputError
from sb3_attention.padding import is_set, mask_key_of


class PadEntities(gym.ObservationWrapper, gym.utils.RecordConstructorArgs):
    """
    Turns each ``Sequence``, and a ``Graph``'s nodes, into a table with a row for each thing and zeros below them.

    The observation becomes a Dict. A table keeps its key, or is called ``"entities"`` or ``"nodes"`` if it had none.
    ``KEY__mask`` holds 1 for each real row, and action queries and ``TokenAttention`` read it with no option.
    A row is its thing as ``gymnasium.spaces.flatten`` gives it, so a Discrete is one-hot. A graph's edges are dropped.

    Things keep their order, so an environment's ``deciding_row`` and ``row_pixels()`` hold for the table too.

    :param env: Its observation is a ``Sequence``, a ``Graph``, or a Dict with some.
    :param rows: The most things that a set can hold, or that number for each key. More is an error.
    """

    def __init__(self, env: gym.Env, rows: int | dict[str, int]) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, rows=rows)
        gym.ObservationWrapper.__init__(self, env)
        space = env.observation_space
        self._only_key = None if isinstance(space, spaces.Dict) else "nodes" if isinstance(space, spaces.Graph) else "entities"
        parts: Any = space if self._only_key is None else {self._only_key: space}
        keys = [key for key in parts if is_set(parts[key])]
        if not keys:
            raise InputError(
                f"PadEntities needs a Sequence or a Graph, alone or as a key of a Dict, but the observation is {space}. "
                "A table that is padded already needs only tokens='entities' in policy_kwargs."
            )
        counts = dict(rows) if isinstance(rows, Mapping) else dict.fromkeys(keys, rows)
        if counts.keys() != set(keys):
            raise InputError(f"rows must be one number, or one for each of: {', '.join(map(repr, keys))}.")
        self._tables = {key: _Table(key, parts[key], counts[key]) for key in keys}
        padded = dict(parts.items())
        for key, table in self._tables.items():
            if mask_key_of(key) in padded:
                raise InputError(f"PadEntities needs the key {mask_key_of(key)!r} for a mask. Give yours another name.")
            # A Box, since VecFrameStack takes no MultiBinary.
            padded |= {key: table.space, mask_key_of(key): spaces.Box(0, 1, (counts[key],), np.float32)}
        self.observation_space = spaces.Dict(list(padded.items()))
        item = self._tables[keys[0]].item
        if len(keys) == 1 and isinstance(item, spaces.Dict) and not env.has_wrapper_attr("column_names"):
            self.column_names = list(_column_names(item))

    def observation(self, observation: Any) -> dict[str, Any]:
        padded = dict(observation) if self._only_key is None else {self._only_key: observation}
        for key, table in self._tables.items():
            padded[key], padded[mask_key_of(key)] = table.fill(padded[key])
        return padded


class _Table:
    """One set's padding."""

    def __init__(self, key: str, space: Any, rows: int) -> None:
        if isinstance(rows, bool) or not isinstance(rows, int | np.integer) or rows < 1:
            raise InputError(f"rows must be a whole number of at least 1, not {rows!r}.")
        self.key, self.is_graph = key, isinstance(space, spaces.Graph)
        self.item = space.node_space if self.is_graph else space.feature_space
        if not self.item.is_np_flattenable:
            raise InputError(f"Each thing in {key!r} must have a fixed size to be a row, but it is {self.item}.")
        self.stacked = batch_space(self.item) if self.is_graph or space.stack else None
        row: Any = spaces.flatten_space(self.item)
        # The bounds must admit the padding. Those of float64 may be infinite as float32.
        with np.errstate(over="ignore"):
            low, high = row.low.astype(np.float32).clip(max=0), row.high.astype(np.float32).clip(min=0)
        self.space = spaces.Box(np.tile(low, (rows, 1)), np.tile(high, (rows, 1)))

    def fill(self, observation: Any) -> tuple[np.ndarray, np.ndarray]:
        """The table and its mask."""
        things = observation.nodes if self.is_graph else observation
        things = list(things if self.stacked is None else iterate(self.stacked, things))
        table = np.zeros(self.space.shape, np.float32)
        if len(things) > len(table):
            raise InputError(f"{self.key!r} holds {len(things)} things, and PadEntities has rows={len(table)}. Raise rows.")
        for row, thing in zip(table, things, strict=False):
            numbers: Any = spaces.flatten(self.item, thing)
            if numbers.shape != row.shape:
                raise InputError(f"A thing in {self.key!r} has {numbers.size} number(s), and its space says {row.size}.")
            row[:] = numbers
        return table, (np.arange(len(table)) < len(things)).astype(np.float32)


def _column_names(item: spaces.Dict) -> Iterator[str]:
    for key, part in item.items():
        size = spaces.flatdim(part)
        first = int(part.start) if isinstance(part, spaces.Discrete) else 0
        yield from [str(key)] if size == 1 else (f"{key} {first + index}" for index in range(size))
