"""Reading a typed value by the type that its use expects. Python takes the text "false" for true."""

import inspect
import itertools
import math
import re
import types
import typing
from collections.abc import Callable
from typing import Any

from sb3_attention.errors import InputError
from sb3_attention.typed_numbers import may_be_thousands, number

Hints = dict[str, Any]

_NONE = type(None)
_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_WORDS = {bool: "true or false", int: "a whole number", float: "a number", list: "a list", dict: "'key: value' pairs"}


class BadValue(InputError):
    """:param key: With dots between the levels of a nested one."""

    def __init__(self, key: str, value: Any, problem: str) -> None:
        if (isinstance(value, str) and re.fullmatch(r"\D*\d[\d.]*[, ][\d., ]*", value)) or may_be_thousands(value):
            problem = problem.rstrip(".") + ". Write numbers like 0.01, 20000, 20_000 or 2e4"
        super().__init__(f"{key}: {value!r:.80} {problem}{'' if problem.endswith(('.', '?')) else '.'}")
        self.key = str(key)


def hints_of(*functions: Callable[..., Any] | None) -> Hints:
    """The type of each argument, from its annotation or else its default. A class adds those of its bases."""
    hints: Hints = {}
    for function in filter(None, functions):
        for each in [vars(base).get("__init__") for base in function.__mro__] if isinstance(function, type) else [function]:
            for name, parameter in inspect.signature(each).parameters.items() if inspect.isfunction(each) else ():
                hint = parameter.annotation
                if hint is parameter.empty or isinstance(hint, str):
                    hint = type(parameter.default) if type(parameter.default) in (bool, int, float, str) else Any
                hints.setdefault(name, hint)
    return hints


def read_arguments(prefix: str, arguments: dict[Any, Any], hints: Hints, strict: bool = False) -> dict[str, Any]:
    """:func:`read_value` for each argument. ``prefix`` goes before its name in a message."""
    return {
        name: read_value(f"{prefix}{name}", value, hints.get(name, Any), strict) for name, value in entries(prefix, arguments)
    }


def read_value(key: str, value: Any, hint: Any = Any, strict: bool = False) -> Any:
    """
    The value that was meant, if there is no doubt about it.

    :param strict: Whether to trust the hint enough to refuse another type. Those of users' classes may be loose.
    :raises BadValue: If it is in doubt, or cannot be right.
    """
    kinds = _kinds(hint)
    strict = strict and Any not in kinds and bool(kinds.keys() & _WORDS)
    read = _from_text(key, value, kinds) if isinstance(value, str) else value
    if type(read) is dict and (dict in kinds or not strict):
        inner = kinds.get(dict, ())[1:] or (Any,)
        return {name: read_value(f"{key}.{name}", each, inner[0], strict) for name, each in entries(f"{key}.", read)}
    if type(read) in (list, tuple) and (kinds.keys() & {list, tuple} or not strict):
        # YAML has no tuples.
        container = tuple if tuple in kinds and list not in kinds else type(read)
        return container(read_value(key, each, (kinds.get(list) or (Any,))[0], strict) for each in read)
    if type(read) is float and read.is_integer() and int in kinds and float not in kinds and strict:
        read = int(read)
    if strict and not _fits(read, kinds):
        raise BadValue(key, value, f"must be {' or '.join(words for kind, words in _WORDS.items() if kind in kinds)}")
    return read


def entries(prefix: str, mapping: dict[Any, Any]) -> list[tuple[Any, Any]]:
    """Its items, unless a decimal comma has made two of one."""
    pairs = list(mapping.items())
    for (key, value), (stray, nothing) in itertools.pairwise(pairs):
        # Between braces, the comma of 0,01 starts another key.
        if nothing is None and isinstance(key, str) and type(value) is int and isinstance(number(stray), int | float):
            raise BadValue(f"{prefix}{key}", f"{value},{stray}", "is read as two entries, split at the comma")
    return pairs


def _kinds(hint: Any) -> dict[Any, tuple]:
    """Each member of a union, with its own arguments."""
    members = typing.get_args(hint) if typing.get_origin(hint) in (typing.Union, types.UnionType) else (hint,)
    kinds = {typing.get_origin(member) or member: typing.get_args(member) for member in members}
    return kinds | {type(choice): () for choice in kinds.get(typing.Literal, ())}


def _from_text(key: str, text: str, kinds: dict[Any, tuple]) -> Any:
    word, unknown = text.strip().lower(), Any in kinds
    if (text == "None" and (unknown or _NONE in kinds)) or (word == "none" and _NONE in kinds and str not in kinds):
        return None
    if word in _BOOLEANS and (bool in kinds or (unknown and word in ("true", "false"))):
        return _BOOLEANS[word]
    if may_be_thousands(text) and (float in kinds or unknown):
        return float(text)
    if str in kinds or not kinds.keys() & {bool, int, float}:
        return text
    if isinstance(number(text), str) and re.fullmatch(r"[-+\d., ]+", text):
        raise BadValue(key, text, f"is not plainly {_WORDS[float if float in kinds else int]}")
    return math.inf if word == "inf" and float in kinds else number(text)


def _fits(value: Any, kinds: dict[Any, tuple]) -> bool:
    if type(value) not in (_NONE, bool, int, float, str, list, tuple, dict):
        # A schedule, a class or a NumPy number from Python code.
        return True
    if bool in kinds and value in (None, 0, 1):
        return True
    return (type(value) in kinds or (type(value) is int and float in kinds)) and value == value
