"""A run's settings as plain data for its record, and how two such records differ. Does not import torch."""

import ast
import functools
import inspect
import linecache
import types
from pathlib import Path
from typing import Any

import numpy as np

from sb3_attention.errors import InputError
from sb3_attention.runs.policy_kwargs import comparable
from sb3_attention.study.migrations import is_same_setting


def as_data(value: Any, within: tuple[Any, ...] = ()) -> Any:
    """
    What JSON can hold of a setting, the same in every process.

    A class from a Python ``conf`` stands as its name, as it would in YAML. Any other object has its contents too.

    :param within: The values that hold it.
    """
    if isinstance(value, str | int | float | None):
        return value.item() if isinstance(value, np.generic) else value
    name, inner = getattr(value, "__qualname__", type(value).__qualname__), (*within, value)
    if any(value is each for each in within):
        return name
    if isinstance(value, dict):
        return {str(key): as_data(each, inner) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [as_data(each, inner) for each in value]
    # The objects that an object holds, such as a logger's, lead on to the whole program.
    is_opened = _is_instance(value) and not any(map(_is_instance, within))
    contents = _attributes(value) if is_opened else _contents(value)
    return {"object": name, **as_data(contents, inner)} if contents else name


def _is_instance(value: Any) -> bool:
    others = (type, dict, types.ModuleType, types.FunctionType, types.MethodType, functools.partial, np.ufunc)
    return hasattr(value, "__dict__") and not isinstance(value, others)


def _attributes(instance: Any) -> dict[str, Any]:
    if hasattr(instance, "on_step"):
        # A callback also keeps state, such as the time at which it was made.
        return {key: each for key, each in vars(instance).items() if key in inspect.signature(type(instance)).parameters}
    return dict(vars(instance))


def _contents(value: Any) -> dict[str, Any]:
    if isinstance(value, np.ndarray | np.generic):
        return {"values": value.tolist()}
    if isinstance(value, set | frozenset):
        return {"values": sorted(value, key=str)}
    if isinstance(value, functools.partial):
        return {"function": value.func, "args": value.args, "keywords": value.keywords}
    if isinstance(value, types.MethodType):
        return {"function": value.__func__, "of": value.__self__}
    return _function_contents(value) if isinstance(value, types.FunctionType) else {}


def _function_contents(function: types.FunctionType) -> dict[str, Any]:
    code, variables = function.__code__, inspect.getclosurevars(function)
    if "site-packages" in code.co_filename:
        # A library's source changes with its version.
        return dict(variables.nonlocals)
    linecache.checkcache(code.co_filename)
    # The syntax tree has neither comments nor spacing, and unlike bytecode it outlasts Python's version.
    source = [
        ast.unparse(node)
        for node in ast.walk(ast.parse("".join(linecache.getlines(code.co_filename))))
        if isinstance(node, ast.Lambda | ast.FunctionDef)
        and min(each.lineno for each in [node, *getattr(node, "decorator_list", [])]) == code.co_firstlineno
    ]
    used = {**variables.globals, **variables.nonlocals}
    defaults = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
    return {key: each for key, each in {"source": source, "defaults": defaults, "uses": used}.items() if each}


def refuse_changes(folder: Path, old: dict[str, Any], new: dict[str, Any]) -> None:
    """:param old: The settings with which the run in ``folder`` began."""
    old, new = comparable(old), comparable(new)
    changed = [key for key in old | new if not is_same_setting(old.get(key), new.get(key))]
    if changed:
        lines = [f"  {key}: {old.get(key)!r} -> {new.get(key)!r}" for key in changed]
        advice = "Put them back, give the method another label, or use another -f."
        raise InputError("\n".join([f"{folder} was trained with other settings:", *lines, advice]))
