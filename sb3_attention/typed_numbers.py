"""Numbers as people type them, where YAML 1.1 and ``float`` would read something else."""

import re
from typing import Any

import yaml

_NUMBER = r"[-+]?(\d+(_\d+)*\.?\d*|\.\d+)"
_EXPONENT = r"[eE][-+]?\d{1,2}"


def may_be_thousands(value: Any) -> bool:
    """Whether it is text like ``20.000``, which is twenty in England and twenty thousand in Germany."""
    return isinstance(value, str) and bool(re.fullmatch(r"[1-9]\d{0,2}\.000", value.strip()))


def number(value: Any) -> Any:
    """Text that plainly spells a number, as that number. ``1e2`` is an integer, since it may be a batch size."""
    if not isinstance(value, str) or may_be_thousands(value) or not re.fullmatch(rf"{_NUMBER}({_EXPONENT})?", value.strip()):
        return value
    return int(float(value)) if float(value).is_integer() else float(value)


class TypedLoader(yaml.SafeLoader):
    """Reads ``3e-4`` as a number and ``010`` as ten. ``1:30`` and ``20.000`` stay text, for their use to judge."""


def _integer(loader: TypedLoader, node: Any) -> Any:
    if re.fullmatch(r"[-+]?0[\d_]+", node.value):
        return int(node.value.replace("_", ""))
    return node.value if ":" in node.value else loader.construct_yaml_int(node)


def _float(loader: TypedLoader, node: Any) -> Any:
    return node.value if ":" in node.value or may_be_thousands(node.value) else loader.construct_yaml_float(node)


TypedLoader.add_implicit_resolver("!number", re.compile(f"^{_NUMBER}{_EXPONENT}$"), list("-+.0123456789"))
TypedLoader.add_constructor("!number", lambda _loader, node: number(node.value))
TypedLoader.add_constructor("tag:yaml.org,2002:int", _integer)
TypedLoader.add_constructor("tag:yaml.org,2002:float", _float)
