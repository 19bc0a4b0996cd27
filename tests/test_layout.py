"""Imports go one way, as the diagram in docs/contributing.md shows."""

import ast
import re

import pytest

from tests.commands import ROOT, python

PACKAGE = ROOT / "sb3_attention"
DIAGRAM = re.search(r"```text\n(.*?)```", (ROOT / "docs/contributing.md").read_text(encoding="utf-8"), re.DOTALL)[1]
# A part, and the parts after its arrow.
USES = {part: re.findall(r"\w+", used) for part, used in re.findall(r"^(\w+)\S* +(?:─+▶ (.*?))?  ", DIAGRAM, re.MULTILINE)}


def allowed(part):
    return {part, *(each for used in USES[part] for each in allowed(used))}


def imports(file):
    for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, file
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_every_import_follows_the_arrows():
    assert {folder.name for folder in PACKAGE.iterdir() if (folder / "__init__.py").exists()} == USES.keys() - {"bench"}
    wrong = []
    for file in set(PACKAGE.rglob("*.py")) - {PACKAGE / "__init__.py", PACKAGE / "__main__.py"}:
        part = file.relative_to(PACKAGE).parts[0].removesuffix(".py")
        # The loose modules serve every part, and so use none.
        able = allowed(part) if part in USES else set()
        for top, *rest in (name.split(".") for name in imports(file)):
            is_foreign = (top == "rl_zoo3" and "loading" not in able) or (
                top.startswith(("stable_b", "sb3_con")) and part == "nn"
            )
            if is_foreign or (top == "sb3_attention" and rest and rest[0] in USES.keys() - able) or top == "unittest":
                wrong.append(f"{file.relative_to(PACKAGE)} imports {'.'.join([top, *rest])}")
    assert wrong == []


@pytest.mark.slow
@pytest.mark.parametrize(
    "module, absent", [("pictures.episode", "torch"), ("explain", "rl_zoo3"), ("nn", "stable_baselines3")]
)
def test_nothing_comes_in_by_a_side_door(module, absent):
    assert python("-c", f"import sys, sb3_attention.{module}; print({absent!r} in sys.modules)").stdout.strip() == "False"
