"""Tables and plots that go into a paper, and the page that offers them."""

import base64
import csv
import itertools
import re
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from sb3_attention.registry import NETWORKS
from sb3_attention.report import write_report
from sb3_attention.report.document import Table
from sb3_attention.report.plots import intervals, styles_for
from sb3_attention.report.stats import Estimate
from tests.browser import AWKWARD_NAMES, assert_fits
from tests.report.logs import report, write_events, write_run

ENV = "<i>$E_1$ & 5%</i>"
# In an order that is neither that of their text, nor that of their first digits. The last has no second environment.
SCORES = dict(
    zip(
        [*AWKWARD_NAMES, "[a]", "*b", "m9", "m10", r"\x{~^#}", "baseline"],
        [-30, 9, 1500, -4, 20, 100, 7, 8, 0, 1],
        strict=True,
    )
)


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    root, sources = tmp_path_factory.mktemp("ten"), []
    for index, (label, score) in enumerate(SCORES.items()):
        for game, seed in itertools.product(("one", "ALE-Pong-v5")[: 1 + (label != "m9")], range(3)):
            folder = write_events(root / game / f"x{index}_s{seed}", np.linspace(-40 - seed, score, 20).tolist()).parent
            sources.append(f"{label}={folder}")
    write_report(sources, root / "out", env=ENV)
    return root / "out"


def tool(name):
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


def pdf_text(path):
    return subprocess.run([tool("pdftotext"), "-layout", path, "-"], capture_output=True, text=True, check=True).stdout


@pytest.mark.slow
def test_names_stay_text_in_svg_and_csv(out):
    for name in ("curves", "aggregates"):
        texts = {node.text for node in ElementTree.parse(out / f"{name}.svg").iterfind(".//{*}text")}
        assert {*SCORES, ENV} - texts == (set() if name == "curves" else {"baseline", ENV})
    rows = list(csv.DictReader((out / "runs.csv").read_text().splitlines()))
    assert {row["label"] for row in rows} == {*SCORES, "'=1+1"} - {"=1+1"} and ENV in {row["env"] for row in rows}


@pytest.mark.slow
def test_a_plots_pdf_has_real_text(out):
    assert b"/Type3" not in (out / "curves.pdf").read_bytes()
    text = pdf_text(out / "curves.pdf")
    assert [name for name in [*SCORES, ENV] if name not in text] == []


def test_latex_worked_out_on_paper():
    rows = [[name, "-1,200.5 ± 3 (n=2)"] for name in AWKWARD_NAMES]
    tex = Table("t", "5% of a_b", ["[x]", "a--b"], rows, {(3, 1)}).files["tex"].decode()
    assert r"\caption{5\% of a\_b}\label{tab:t}" in tex
    assert [line for line in tex.splitlines() if line.endswith(r"\\")] == [
        r"{[}x{]} & a-{}-b \\",
        r"\textless{}b\textgreater{}a\textless{}/b\textgreater{} \& b & $-$1,200.5 $\pm$ 3 (n=2) \\",
        r"100\%\_of\_it & $-$1,200.5 $\pm$ 3 (n=2) \\",
        r"\$x\_1\$ and \$ & $-$1,200.5 $\pm$ 3 (n=2) \\",
        r"=1+1 & \textbf{$-$1,200.5 $\pm$ 3 (n=2)} \\",
    ]


@pytest.mark.slow
def test_every_table_compiles_and_fits_the_page(out, tmp_path):
    write_report([], tmp_path, published="zoo")
    inputs = "".join(rf"\input{{{path}}}\clearpage" for path in [*out.glob("*.tex"), tmp_path / "zoo-scores.tex"])
    paper = rf"\documentclass{{article}}\usepackage{{booktabs,graphicx}}\begin{{document}}{inputs}\end{{document}}"
    (tmp_path / "paper.tex").write_text(paper)
    done = subprocess.run([tool("pdflatex"), "-halt-on-error", "paper"], cwd=tmp_path, capture_output=True, input=b"")
    assert done.returncode == 0 and not re.search(rb"Overfull|Float too large", done.stdout), done.stdout.decode()
    # LaTeX's default font draws an underscore as a rule.
    text = re.sub(r"[\s_]", "", pdf_text(tmp_path / "paper.pdf"))
    assert [name for name in [*AWKWARD_NAMES, "[a]", "*b", ENV] if re.sub(r"[\s_]", "", name) not in text] == []


@pytest.mark.parametrize(
    "policies", [[*NETWORKS], ["asf"] * 10, [f"m{index}" for index in range(10)], ["baseline", "san", "san", *"abcdefg"]]
)
def test_ten_curves_differ_without_colour(policies):
    styles = styles_for(dict(enumerate(policies))).values()
    assert len({(style["marker"], style["markerfacecolor"] == "white") for style in styles}) == len(policies)
    assert len({style["color"] for style in styles}) >= len(policies) - 1


def press(page, target):
    target.tap() if page.viewport_size["width"] < 500 else target.click()


@pytest.mark.slow
def test_the_page(out, tmp_path, page):
    """It stands alone, shows names as text, sorts, and saves what lies beside it."""
    page.goto(shutil.copy(out / "report.html", tmp_path / "alone.html").as_uri())
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 2
    table = page.locator("#table-final-score")

    def names():
        return table.locator("td:first-child").all_inner_texts()

    assert table.locator("th").all_inner_texts() == ["Method", ENV, "ALE-Pong-v5"] and set(names()) == set(SCORES)
    rising = sorted(SCORES, key=SCORES.get)
    press(page, table.locator("button").nth(1))
    assert names() == rising
    press(page, table.locator("button").nth(1))
    assert names() == rising[::-1] and table.locator("[aria-sort=descending]").inner_text() == ENV

    rising.remove("m9")
    table.locator("button").nth(1).focus()
    for key in ("Tab", "Enter"):
        page.keyboard.press(key)
    assert names() == [*rising, "m9"] and table.locator("[aria-sort]").count() == 1
    page.keyboard.press("Space")
    assert names() == [*rising[::-1], "m9"]
    press(page, table.locator("button").first)
    assert [name for name in names() if name in ("baseline", "m9", "m10")] == ["baseline", "m9", "m10"]

    changes = page.locator("#table-improvements")
    press(page, changes.get_by_role("button", name="Median"))
    medians = [float(text.rstrip("%")) for text in changes.locator("td:nth-child(4)").all_inner_texts()]
    assert medians == sorted(medians) and medians[0] < 0 < medians[-1]

    for name in ("final-score.tex", "curves.pdf", "curves.svg"):
        with page.expect_download() as download:
            press(page, page.locator(f"a[download='{name}']"))
        assert Path(download.value.path()).read_bytes() == (out / name).read_bytes()


@pytest.mark.slow
@pytest.mark.parametrize("page", [390], indirect=True)
def test_a_phone_shows_each_score_whole_beside_its_names_and_plots_that_can_be_read(out, tmp_path, page):
    write_report([], tmp_path, published="zoo")
    for folder in (tmp_path, out):
        page.goto((folder / "report.html").as_uri())
        assert_fits(page)
        cut = "cells => cells.filter(cell => cell.getBoundingClientRect().right > 375 || cell.scrollWidth > cell.clientWidth)"
        assert page.eval_on_selector_all("td", f"cells => ({cut})(cells).map(cell => cell.textContent)") == []
        # Each cell is under its column's heading, or shows it.
        assert page.eval_on_selector_all(
            "td:not(:first-child)",
            """cells => cells.every(cell => {
                const head = cell.closest("table").rows[0].cells[cell.cellIndex];
                const shown = getComputedStyle(cell, "::before").content;
                const isUnder = head.getBoundingClientRect().left === cell.getBoundingClientRect().left;
                return shown === "none" ? isUnder : JSON.parse(shown) === head.textContent;
            })""",
        )
    plots = page.evaluate("[...document.images].map(image => [image.currentSrc, image.width])")
    assert len(plots) == 2
    for source, width in plots:
        svg = base64.b64decode(source.partition(",")[2]).decode()
        points = min(map(float, re.findall(r"font(?:-size)?: ([\d.]+)px", svg)))
        assert points * width / float(re.search(r'viewBox="0 0 ([\d.]+)', svg)[1]) >= 11


def test_the_zoos_tables_mark_each_environments_winner(tmp_path, without_plots):
    text = report(tmp_path / "alone", "--published", "zoo")[1]
    assert re.findall(r"\| Acrobot-v1 \| (\w+) \| \*\*", text) == ["qrdqn"]
    write_run(tmp_path / "logs", [1]), write_run(tmp_path / "logs", [2], "asf")
    text = report(tmp_path / "beside", tmp_path / "logs", "--published", "zoo")[1]
    assert re.findall(r"\| CartPole-v1 \| (\w+) \| 10 \| \*\*", text) == ["asf"]


@pytest.mark.parametrize("estimate", [Estimate(-0.011), Estimate(1.2345, 1.2344, 1.2346), Estimate(-12.5, -13, -12)])
def test_the_ticks_of_close_scores_do_not_overlap(estimate):
    figure = intervals.__wrapped__({"Median": {"asf": estimate}, "Mean": {"asf": estimate}}, styles_for({"asf": "asf"}))
    figure.draw_without_rendering()
    boxes = [label.get_window_extent() for label in figure.axes[0].get_xticklabels()]
    assert all(right.x0 - left.x1 > 10 for left, right in itertools.pairwise(boxes))
