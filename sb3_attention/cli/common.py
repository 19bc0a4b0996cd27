"""What several commands share."""

import argparse
import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Literal

from rich import box
from rich.console import Console
from rich.progress import Progress
from rich.table import Column, Table

from sb3_attention.cli import COMMANDS
from sb3_attention.progress import COUNT, progress_lines
from sb3_attention.typed_numbers import may_be_thousands


def make_parser(command: str) -> argparse.ArgumentParser:
    summary = COMMANDS[command]
    return argparse.ArgumentParser(f"sb3-attention {command}", description=f"{summary[0].upper()}{summary[1:]}.")


def console() -> Console:
    """Prints users' text as text, and does not fold tables that go to a file."""
    plain = Console(markup=False, highlight=False, emoji=False)
    if not plain.is_terminal:
        plain.width = 1000
    return plain


def print_table(headers: Sequence[str], rows: Sequence[Sequence[str]], justify: Literal["left", "right"] = "left") -> None:
    """:param justify: For every column but the first."""
    columns = [Column(name, justify=justify if index else "left", overflow="fold") for index, name in enumerate(headers)]
    table = Table(*columns, box=box.SIMPLE_HEAD, pad_edge=False)
    for row in rows:
        table.add_row(*row)
    console().print(table)


@contextlib.contextmanager
def progress_bar(description: str, count: str = COUNT) -> Iterator[Callable[[int, int], None]]:
    """On standard error: a bar in a terminal, and else a line now and then. See ``progress_lines``."""
    stderr = Console(stderr=True)
    if not stderr.is_terminal:
        yield progress_lines(description, count)
        return
    with Progress(console=stderr, transient=True, refresh_per_second=2) as bar:
        task = bar.add_task(description, total=None)
        yield lambda done, total: bar.update(
            task, completed=done, total=total, description=f"{description}: {count.format(done, total)}"
        )


def positive(text: str) -> int:
    """An argument that counts something: ``1000``, ``1_000`` or ``1e3``."""
    with contextlib.suppress(ValueError, OverflowError):
        if float(text) == int(float(text)) > 0 and not may_be_thousands(text):
            return int(float(text))
    raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above zero, written like 20000, 20_000 or 2e4")


def seed(text: str) -> int:
    """An argument that numpy accepts as a seed."""
    if not (text.isdecimal() and int(text) < 2**32):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 0 to {2**32 - 1}")
    return int(text)
