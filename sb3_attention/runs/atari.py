"""What ids and the zoo's hyperparameters say about Atari games."""

import re
from typing import Any


def game_of(env_id: str) -> str | None:
    """The game's name, if the id has one of the two forms that only Atari games have."""
    match = re.fullmatch(r"ALE[/-](\w+)-v5|(\w+)NoFrameskip-v\d", env_id)
    return match and (match[1] or match[2])


def atari_wrapper_kwargs(hyperparams: dict[str, Any]) -> dict[str, Any] | None:
    """The arguments of ``AtariWrapper`` in the ``env_wrapper`` entry, or ``None`` if it is not there."""
    for wrapper in wrappers(hyperparams):
        name, kwargs = next(iter(wrapper.items())) if isinstance(wrapper, dict) else (wrapper, {})
        if getattr(name, "__name__", str(name)).split(".")[-1] == "AtariWrapper":
            return kwargs or {}
    return None


def wrappers(hyperparams: dict[str, Any]) -> list[Any]:
    """The ``env_wrapper`` entry, which may hold one wrapper or a list of them."""
    entry = hyperparams.get("env_wrapper") or []
    return entry if isinstance(entry, list) else [entry]
