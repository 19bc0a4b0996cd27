"""The error that a user can fix."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """A mistake in what the user asked for. The command line prints it without a traceback."""


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A sentence that suggests the nearest choice, with a space before it, or nothing."""
    by_case = {choice.lower(): choice for choice in choices}
    matches = difflib.get_close_matches(word.lower(), by_case, n=1)
    return f" Did you mean {by_case[matches[0]]!r}?" if matches else ""
