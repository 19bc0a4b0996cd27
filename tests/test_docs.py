"""The manual's Python runs and gives what it shows, and its links lead somewhere."""

import re

import pytest

import sb3_attention
from tests.commands import ROOT
from tests.interface import exported

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# A script, and the output that directly follows it, if any.
EXAMPLE = re.compile(r"```python\n([^`]*)```(?:\s*```text\n([^`]*)```)?")
EXAMPLES = [
    pytest.param(code, shown, id=f"{page.stem}-{index}")
    for page in PAGES
    for index, (code, shown) in enumerate(EXAMPLE.findall(page.read_text(encoding="utf-8")))
]


@pytest.mark.slow
@pytest.mark.parametrize(("code", "shown"), EXAMPLES)
def test_the_manuals_python_gives_what_it_shows(code, shown, tmp_path, monkeypatch, capsys):
    assert shown or "assert " in code, "An example must show its output, or assert its result."
    monkeypatch.chdir(tmp_path)
    exec(code, {"__name__": "__main__"})
    if shown:
        assert capsys.readouterr().out == shown


def test_no_python_block_is_left_out():
    assert len(EXAMPLES) == sum(page.read_text(encoding="utf-8").count("```python") for page in PAGES)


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
                anchors = [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
                assert anchor in anchors, f"{page.name}: {path}#{anchor}"
