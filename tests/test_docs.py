import re

import pytest

from tests.commands import ROOT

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


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("benchmark_results/**/*.md")]:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name}: {path}"
            if anchor:
                headings = re.findall(r"^#+ (.+)", target.read_text(encoding="utf-8"), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
