"""Attention policies for Stable-Baselines3 and RL Zoo, and tools that show and test what an agent attends to."""

import functools
from typing import Any

__version__ = "0.2.0"


@functools.cache
def _exports() -> tuple[Any, Any, list[str]]:
    """The names in ``__init__.pyi``, each imported at its first use, so that ``--help`` does not load torch."""
    # Not at the top: the start-up hook imports this package before others may be importable.
    import lazy_loader

    return lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> Any:
    find, _, names = _exports()
    return names if name == "__all__" else find(name)


def __dir__() -> list[str]:
    return [*globals(), *_exports()[2]]
