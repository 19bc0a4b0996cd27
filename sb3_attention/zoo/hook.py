"""
Makes ``python -m rl_zoo3.train --policy NAME`` run ``sb3-attention train``.

sb3_attention_hook.pth calls :func:`install` for that command alone. Python is still starting then,
and other packages may not be importable yet, so the switch waits until it looks for the module to run.
"""

import sys
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import find_spec


class _Redirect:
    @classmethod
    def find_spec(cls, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name != "rl_zoo3.train":
            return None
        # Once only: our command imports the real module.
        sys.meta_path.remove(cls)
        spec = find_spec("sb3_attention.cli.train")
        assert spec is not None and spec.origin is not None
        # Python asks the loader for the old name. Subprocesses import the spec's name, which is ours.
        spec.loader = SourceFileLoader(name, spec.origin)
        return spec


def install() -> None:
    """Safe to call twice, as a virtual environment does."""
    if _Redirect not in sys.meta_path:
        sys.meta_path.insert(0, _Redirect)
