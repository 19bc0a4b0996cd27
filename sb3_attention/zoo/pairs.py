"""The zoo's ``KEY:VALUE`` words."""

import argparse
import re
from collections.abc import Iterable
from typing import Any

from rl_zoo3.utils import StoreDict

from sb3_attention.errors import InputError
from sb3_attention.typed_numbers import may_be_thousands


def read_pair(word: str, flag: str) -> tuple[str, Any]:
    """A value is Python, unless it is one that a file would read otherwise."""
    key, _, text = word.partition(":")
    if may_be_thousands(text):
        return key, text
    python = text.capitalize() if text in ("true", "false") else re.sub(r"^0+(?=\d+$)", "", text)
    read = argparse.Namespace()
    try:
        StoreDict([flag], "pairs")(argparse.ArgumentParser(), read, [f"{key}:{python}"])
    except (NameError, SyntaxError) as error:
        raise InputError(
            f"Cannot read {flag} {word}: {error}. A value is Python, so write numbers like 0.01, "
            f"""and quote its text, as in "{key}:'text'"."""
        ) from error
    return key, read.pairs[key]


def read_wrappers(words: Iterable[str], flag: str) -> list[dict[str, dict[str, Any]]]:
    """Dotted class names, each followed by its ``KEY:VALUE`` words, in the form of the zoo's ``env_wrapper``."""
    wrappers: list[dict[str, dict[str, Any]]] = []
    for word in words:
        if ":" not in word and "." in word:
            arguments: dict[str, Any] = {}
            wrappers.append({word: arguments})
        elif wrappers and ":" in word:
            arguments.update([read_pair(word, flag)])
        else:
            raise InputError(
                f"{flag} takes a dotted class name and then its arguments, as in my_envs.Crop top:34, not {word}."
            )
    return wrappers
