"""What ``PadEntities`` and the policies agree on. It goes by the keys' names, which outlast any wrapper and any file."""

from typing import Any

from gymnasium import spaces

from sb3_attention.errors import InputError


def mask_key_of(key: str) -> str:
    """Where ``PadEntities`` puts a table's mask."""
    return f"{key}__mask"


def padding_masks(space: spaces.Space) -> dict[Any, str]:
    """For each table that ``PadEntities`` has made, the key of its mask."""
    keys = space.spaces if isinstance(space, spaces.Dict) else {}
    return {key: mask_key_of(key) for key in keys if mask_key_of(key) in keys}


def is_set(space: spaces.Space) -> bool:
    """Whether it holds a varying number of things."""
    return isinstance(space, spaces.Sequence | spaces.Graph)


def check_padded(space: spaces.Space) -> None:
    """Refuse an observation with a set that is not yet a table. SB3 would fail on it without saying why."""
    for part in space.spaces.values() if isinstance(space, spaces.Dict) else [space]:
        if is_set(part):
            raise InputError(
                f"The observation has a {type(part).__name__}, and SB3 needs a fixed size. Wrap the environment in "
                "sb3_attention.envs.PadEntities(env, rows=N), where N is the most things that it can hold. In the zoo's "
                "hyperparameters, that is env_wrapper: [{sb3_attention.envs.PadEntities: {rows: N}}]. "
                "For a saved agent, it is --env-wrapper sb3_attention.envs.PadEntities rows:N."
            )
