import re

import pytest

import sb3_attention
from tests.commands import ROOT
from tests.interface import exported

BLOCKS = [
    pytest.param(code, id=f"{page.stem}-{index}")
    for page in sorted(ROOT.glob("docs/*.md"))
    for index, code in enumerate(re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL))
]


@pytest.mark.slow
@pytest.mark.parametrize("code", BLOCKS)
def test_the_manuals_python_runs(code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # Each block asserts what it shows.
    exec(code, {"__name__": "__main__"})


def test_the_reference_has_every_public_name():
    # The subpackages are listed whole.
    listed = re.findall(r"auto(?:class|function):: (\w+)", (ROOT / "docs/api.rst").read_text(encoding="utf-8"))
    assert sorted(listed) == sb3_attention.__all__
    assert not [name for name, thing in exported() if not thing.__doc__]


def test_links_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("benchmark_results/**/*.md")]:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name}: {path}"
            if anchor:
                headings = re.findall(r"^#+ (.+)", target.read_text(encoding="utf-8"), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
