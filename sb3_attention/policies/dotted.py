"""From a dotted name, such as ``my_nets.CBAM``, to its class."""

import importlib
import os
import sys
import traceback
from types import GenericAlias, ModuleType
from typing import Any

from stable_baselines3.common import torch_layers
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor

import sb3_attention
from sb3_attention.errors import InputError, did_you_mean
from sb3_attention.registry import NETWORKS, find_policy, is_dotted, normalise_name


def import_from_current_folder() -> None:
    """``python -m`` finds the user's modules in the current folder, and an installed command would not."""
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())


def import_class(name: str) -> type[Any]:
    """The policy class or features extractor that a dotted name stands for."""
    module_name, _, class_name = find_policy(name).rpartition(".")
    module = _import(module_name, name)
    found = getattr(module, class_name, None)
    if _is_network(found):
        return getattr(module, class_name)
    known = [each for each in dir(module) if _is_network(getattr(module, each, None)) and not each.startswith("Base")]
    if found is None:
        meant = did_you_mean(class_name, known) or (f" It has: {', '.join(known)}." if known else "")
        raise InputError(f"{module_name} has no class {class_name!r}.{meant}")
    raise InputError(
        f"{name} is neither a policy nor a features extractor. Name a subclass of SB3's BasePolicy or BaseFeaturesExtractor."
    )


def import_extractor(name: str) -> type[BaseFeaturesExtractor]:
    """The class for a ``features_extractor_class`` that is given as text. SB3's and ours need no module."""
    found = import_class(name if is_dotted(name) else with_module(name))
    if not issubclass(found, BaseFeaturesExtractor):
        raise InputError(f"{name} is a policy, not a features extractor. Train it with --policy, or give it as 'policy'.")
    return found


def with_module(name: str) -> str:
    """The dotted name of one of SB3's extractors, or of one of our classes."""
    known = {
        each: f"{module.__name__}.{each}"
        for module in (torch_layers, sb3_attention)
        for each in dir(module)
        if _is_network(getattr(module, each, None))
    }
    if name in known:
        return known[name]
    if normalise_name(name) in NETWORKS:
        raise InputError(f"{name!r} is a network, not a class. Train it with --policy {normalise_name(name)}.")
    example = name if name.isidentifier() else "MyExtractor"
    raise InputError(
        f"There is no class {name!r}.{did_you_mean(name, known)} "
        f"Name one of your own with its module: my_nets.{example} for a class in my_nets.py."
    )


def _is_network(thing: object) -> bool:
    # Python 3.10 takes `dict[str, int]` for a type.
    return (
        isinstance(thing, type)
        and not isinstance(thing, GenericAlias)
        and issubclass(thing, BasePolicy | BaseFeaturesExtractor)
    )


def _import(module: str, name: str) -> ModuleType:
    import_from_current_folder()
    try:
        return importlib.import_module(module)
    except Exception as error:  # Importing runs the user's code, which can raise anything.
        if isinstance(error, ModuleNotFoundError) and f"{module}.".startswith(f"{error.name}."):
            raise InputError(
                f"Cannot import {name}: {error}. Run the command in the folder that holds it, install it, or set PYTHONPATH."
            ) from error
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.name == "<module>"]
        where = f" ({frames[-1].filename}, line {frames[-1].lineno})" if frames else ""
        raise InputError(f"Cannot import {name}, as its module fails: {type(error).__name__}: {error}{where}") from error
