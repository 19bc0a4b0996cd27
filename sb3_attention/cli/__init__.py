"""The ``sb3-attention`` command: argument parsing and printing, a module for each subcommand."""

import argparse
import io
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module

from sb3_attention import __version__
from sb3_attention.errors import InputError

COMMANDS = {
    "train": "train with RL Zoo's flags and --policy",
    "explain": "play a run and draw what it attends to",
    "check": "test whether an agent uses its attention, and whether its maps can be believed",
    "importance": "rank an agent's inputs by how much its decisions and its return need them",
    "evaluate": "score a finished agent as the zoo's benchmark does",
    "report": "turn training logs into tables, plots and a verdict",
    "study": "train a grid of runs, here or on Slurm, resuming whatever was interrupted",
    "bench": "measure training speed against the stock policy",
}


def main(argv: Sequence[str] | None = None) -> None:
    """Run a subcommand. A user's mistake ends in one message and a non-zero exit status."""
    argv = sys.argv[1:] if argv is None else argv
    parser = argparse.ArgumentParser("sb3-attention", description="Attention policies for Stable-Baselines3 and RL Zoo.")
    parser.add_argument("--version", action="version", version=f"sb3-attention {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        commands.add_parser(name, help=summary)
    command = parser.parse_args(argv[:1]).command
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A label may have letters that the terminal's encoding lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
    try:
        import_module(f"{__name__}.{command}").run(argv[1:])
    except (InputError, OSError) as error:
        sys.exit(f"sb3-attention: error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
