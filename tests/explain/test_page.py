import re

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.commands import cli
from tests.explain.test_command import LANDER, PACMAN

pytestmark = pytest.mark.slow


def test_slider_keys_choices_and_click(trained, tmp_path, page):
    runs = [trained("san", PACMAN), trained("asf", PACMAN)]
    for name in ("a.html", "a.npz"):
        cli("explain", *runs, "-o", tmp_path / name, "--steps", 4)
    arrays = np.load(tmp_path / "a.npz")
    page.goto((tmp_path / "a.html").as_uri())
    notes, picture = page.locator(".note"), page.locator(".picture").first

    page.locator("#time").fill("3")
    expect(page.locator("#step")).to_have_text("step 3 of 3")
    page.keyboard.press("ArrowLeft")
    expect(page.locator("#step")).to_have_text("step 2 of 3")

    before = picture.screenshot()
    page.select_option("#method", "attention")
    page.select_option("#action", label="LEFT")
    expect(notes.last).to_contain_text("attention for LEFT")
    assert picture.screenshot() != before
    assert number(notes.last, "Full red is") == pytest.approx(arrays["focus_1"][2, 3].max(), rel=0.01)

    picture.click(position={"x": 115, "y": 52})
    expect(notes.first).to_contain_text("row 2, column 5")
    assert number(notes.first, "a weight of") == pytest.approx(arrays["conv1_0"][2, 45].max(), rel=0.01)

    page.select_option("#action", "value")
    expect(notes.last).to_have_text("This policy has no such map.")
    page.click("#play")
    expect(page.locator("#step")).not_to_have_text("step 2 of 3")


def test_the_weights_behind_a_click_are_thinned_out_past_a_size(trained, tmp_path, page, monkeypatch):
    monkeypatch.setattr("sb3_attention.pictures.page.MAX_BLOCK_BYTES", 1)
    cli("explain", trained("san", PACMAN), "-o", tmp_path / "a.html", "--steps", 3)
    page.goto((tmp_path / "a.html").as_uri())
    page.locator(".picture").click(position={"x": 115, "y": 52})
    expect(page.locator(".note")).to_contain_text("row 2, column 5")
    page.keyboard.press("ArrowRight")
    expect(page.locator(".note")).to_contain_text("for steps 0, 4, 8 and so on")


def number(note, before):
    return float(re.search(before + r" (\d+\.?\d*)", note.inner_text())[1])


def test_names_stay_text(trained, tmp_path, page):
    names = ["</script><script>boom()</script>", "<img src=x onerror=boom()>", "{{ 1 + 1 }}", "é&amp;"]
    flags = ["--steps", 2, "--action-names", *names, "--state-names", *names, *names]
    cli("explain", trained("asf", LANDER), "-o", tmp_path / "a.html", *flags)
    page.goto((tmp_path / "a.html").as_uri())
    expect(page.locator(".bars th")).to_have_text(names)
    expect(page.locator(".matrix th")).to_have_text(["", *names * 3])
