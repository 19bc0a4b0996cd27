"""Values that the zoo takes as Python: ``KEY:VALUE`` words, and strings such as ``"dict(net_arch=[64])"``."""

import ast
import re
from collections.abc import Iterable
from typing import Any

import rl_zoo3.exp_manager
import rl_zoo3.utils

from sb3_attention.errors import InputError
from sb3_attention.policies.resolve import merge_kwargs
from sb3_attention.typed_numbers import may_be_thousands

Kwargs = dict[str, Any] | str | None


def evaluate(source: str) -> Any:
    """With the names that the zoo provides. An extractor that is not among them becomes its name, as text."""
    try:
        return eval(source, vars(rl_zoo3.utils) | vars(rl_zoo3.exp_manager))
    except NameError as error:
        # Any spelling of the key, so that a wrong one gets its own message.
        quoted = re.sub(rf"""(extractor\w*['"]?\s*[=:]\s*)({error.name}\b[\w.]*)(?=\s*[,)}}])""", r"\1'\2'", source)
        if quoted == source:
            raise
    return evaluate(quoted)


def as_dict(kwargs: Kwargs) -> dict[str, Any]:
    return evaluate(kwargs) if isinstance(kwargs, str) else kwargs or {}


def add_kwargs(base: Kwargs, extra: Kwargs, merge_nested: bool = True) -> Kwargs:
    """
    ``base`` with ``extra`` added. The result is Python source where it can be, which a run's records can hold.

    :param merge_nested: Whether a nested dictionary is added to, or replaced.
    """
    if not (base and extra):
        return base or extra
    first, second = as_dict(base), as_dict(extra)
    shared = [key for key in second if isinstance(first.get(key), dict) and isinstance(second[key], dict)]
    nested = [key for key in shared if merge_nested and first[key].keys() - second[key].keys()]
    if any("<" in repr(side) for side in (base, extra) if isinstance(side, dict)):
        # An object has no source.
        return first | second | {key: merge_kwargs(first[key], second[key]) for key in nested}
    # A comment would hide all that follows it.
    base, extra = (ast.unparse(ast.parse(side.strip())) if isinstance(side, str) else side for side in (base, extra))
    return f"{{**{base}, **{extra}" + "".join(f", {key!r}: {{**{base}[{key!r}], **{extra}[{key!r}]}}" for key in nested) + "}"


def read_pairs(words: Iterable[str], flag: str) -> dict[str, Any]:
    """The ``KEY:VALUE`` words of a flag. A value is Python, unless it is one that a file would read otherwise."""
    pairs: dict[str, Any] = {}
    for key, _, text in (word.partition(":") for word in words):
        is_text = may_be_thousands(text) or (key == "policy" and re.fullmatch(r"\w+([.:]\w+)+", text))
        source = text.capitalize() if text in ("true", "false") else re.sub(r"^0+(?=\d+$)", "", text)
        try:
            pairs[key] = text if is_text else evaluate(source)
        except (NameError, SyntaxError) as error:
            raise InputError(
                f"Cannot read {flag} {key}:{text}: {error}. A value is Python, so write numbers like 0.01, "
                f"""and quote its text, as in "{key}:'text'"."""
            ) from error
    return pairs
