"""``policy_kwargs`` as plain data, whether a file has them as a mapping or as Python source. Nothing is run."""

import ast
import contextlib
import re
from collections.abc import Container
from typing import Any

from sb3_attention.registry import is_users, short_name


def as_mapping(kwargs: Any) -> dict[str, Any]:
    """What is no literal stays text, as ``nn.ReLU`` does. So does source that spells no dictionary, as the only key."""
    spelled = kwargs
    if isinstance(kwargs, str):
        with contextlib.suppress(SyntaxError, ValueError, RecursionError, MemoryError):
            spelled = _spelled(ast.parse(kwargs.strip(), mode="eval").body)
    return spelled if isinstance(spelled, dict) else {str(spelled): "**"} if spelled else {}


def _spelled(node: ast.expr) -> Any:
    match node:
        case ast.Constant(value=str() | int() | float() | None):
            return node.value
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float() as number)):
            return -number
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return list(map(_spelled, items))
        case ast.Subscript(slice=ast.Constant(value=str(key))) if key in (inner := as_mapping(_spelled(node.value))):
            return inner[key]
        case ast.Call(func=ast.Name(id="dict"), args=[]):
            entries = [(each.arg, each.value) for each in node.keywords]
        case ast.Dict():
            entries = [(str(_spelled(key)) if key else None, value) for key, value in zip(node.keys, node.values, strict=True)]
        case _:
            return ast.unparse(node)
    merged: dict[str, Any] = {}
    for name, value in entries:
        # An entry without a name is unpacked with **.
        merged |= as_mapping(_spelled(value)) if name is None else {name: _spelled(value)}
    return merged


def without_options(settings: dict[str, Any], names: Container[str]) -> dict[str, Any]:
    """Without these arguments of the policy or its extractor, and without a mapping that is then empty."""
    kwargs = {key: value for key, value in as_mapping(settings.get("policy_kwargs")).items() if key not in names}
    if isinstance(inner := kwargs.get("features_extractor_kwargs"), dict):
        kwargs["features_extractor_kwargs"] = {key: value for key, value in inner.items() if key not in names}
        if not kwargs["features_extractor_kwargs"]:
            del kwargs["features_extractor_kwargs"]
    others = {key: value for key, value in settings.items() if key != "policy_kwargs"}
    return settings | {"policy_kwargs": kwargs} if kwargs else others


def comparable(settings: dict[str, Any]) -> dict[str, Any]:
    """The same however ``policy_kwargs`` are written. ``cuda_graphs`` changes nothing that a run learns."""
    kwargs = _one_spelling(as_mapping(settings.get("policy_kwargs")))
    return without_options(settings | {"policy_kwargs": kwargs}, ["cuda_graphs"])


def _one_spelling(value: Any) -> Any:
    """2.0 is 2, and a library's class goes without its module, for which there are several names."""
    if isinstance(value, dict):
        return {key: _one_spelling(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_one_spelling, value))
    if isinstance(value, str) and re.fullmatch(r"(\w+\.)+[A-Z]\w*", value):
        return short_name(value) if value.startswith(("nn.", "th.", "torch.")) or not is_users(value) else value
    return int(value) if isinstance(value, float) and value.is_integer() else value
