"""The public interface: what a release's manual showed, and what the package exports today."""

import importlib
from pathlib import Path

import yaml

RELEASED = yaml.safe_load((Path(__file__).parent / "released/interface.yml").read_text(encoding="utf-8"))


def exported():
    for module in map(importlib.import_module, RELEASED["signatures"]):
        yield from ((f"{module.__name__}.{name}", getattr(module, name)) for name in module.__all__)
