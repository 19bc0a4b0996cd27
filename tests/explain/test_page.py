"""The episode page in a real browser. The `page` fixture runs a test at two widths."""

import base64
import copy
import dataclasses
import functools
import io
import json
import re

import gymnasium as gym
import matplotlib
import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect
from stable_baselines3 import PPO

from sb3_attention import ASFPolicy, load_agent
from sb3_attention.explain import record
from tests import equations
from tests.browser import AWKWARD_NAMES, assert_fits
from tests.commands import ROOT, cli, needs_box2d
from tests.envs import Noise, floats
from tests.explain.test_command import PACMAN
from tests.explain.test_figures import gated, laid_over, nearly_equal
from tests.explain.test_keys import SCENE, scene_reader
from tests.explain.test_scene import GROUND, PLACES, Yard, around, true_weights, yard, yard_reader
from tests.policies.helpers import small_model

pytestmark = pytest.mark.slow
# For what does not depend on the width or on touch.
on_a_laptop = pytest.mark.parametrize("page", [1280], indirect=True)
on_a_phone = pytest.mark.parametrize("page", [390], indirect=True)


@pytest.fixture
def opened(page, tmp_path):
    def open_page(episode, **look):
        episode.save(tmp_path / "a.html", **look)
        page.goto((tmp_path / "a.html").as_uri())
        expect(page.locator("#step")).to_contain_text("step 0 ")
        assert_fits(page)

    return open_page


def test_each_key_of_a_dict_has_a_panel_under_its_name(page, opened):
    opened(record(scene_reader(), Noise(SCENE), 2))
    expect(page.locator("h2")).to_have_text(["action-queries, key 'objects'", "action-queries, key 'ego'"])
    expect(page.locator(".matrix:visible")).to_have_count(2)
    expect(page.locator(".bars:visible")).to_have_count(1)
    expect(page.locator("#timeline svg")).to_have_count(2)


@functools.cache
def pacman(*runs):
    return record(*zip(*map(load_agent, runs), strict=True), 4)


def press(page, locator, across=0.5, down=0.5):
    """With a finger on the phone, and the mouse on the laptop."""
    box = locator.bounding_box()
    (locator.tap if page.viewport_size["width"] < 500 else locator.click)(
        position={"x": across * box["width"], "y": down * box["height"]}
    )


def at_step(page, step):
    expect(page.locator("#step")).to_contain_text(f"step {step} ")


def numbers(locator):
    return [float(text) for text in locator.all_text_contents()]


def stored(path):
    return json.loads(re.search(r'type="application/json">(.*?)</script>', path.read_text(encoding="utf-8"))[1])


def test_each_step_says_what_happened_and_the_timeline_leads_there(page, opened):
    model = PPO(ASFPolicy, "CartPole-v1", seed=0)
    episode = record(model, gym.make("CartPole-v1", max_episode_steps=5), 12, deterministic=False)
    opened(episode)
    assert page.locator(".end").count() == 2
    expect(page.locator("#cut")).to_contain_text(re.compile(r"stops at step 11.*--steps", re.DOTALL))
    for step, so_far in [(7, 3), (4, 5), (5, 1)]:
        press(page, page.locator("#timeline"), (step + 0.5) / 12)
        at_step(page, step)
        expect(page.locator("#facts dd")).to_contain_text(
            [["push left", "push right"][episode["action"][step]], "1", str(so_far)]
        )
        assert page.locator("#ends").is_visible() == (step == 4)
        assert numbers(page.locator(".value")) == pytest.approx([episode["value"][step]], rel=1e-3)
        assert numbers(page.locator("td.cell")) == pytest.approx(episode["focus"][step].T.ravel(), abs=0.0051)
        assert numbers(page.locator("td.number")) == pytest.approx(episode["observation"][step], abs=0.0051)
    for key, step in [("ArrowRight", 6), ("Shift+ArrowLeft", 0), ("Shift+ArrowRight", 10), (" ", 11)]:
        page.keyboard.press(key)
        at_step(page, step)
    expect(page.locator("#play")).to_have_text("Play")
    press(page, page.locator("#back"))
    at_step(page, 10)


@on_a_laptop
def test_the_likeliest_action_is_not_lost_in_rounding(page, opened):
    episode = record(PPO(ASFPolicy, "CartPole-v1"), gym.make("CartPole-v1"), 1)
    episode.steps[0].explanations[0].preferences[:] = [0.5 - 1e-7, 0.5 + 1e-7]
    episode.steps[0].action = np.array(0)
    opened(episode)
    expect(page.locator(".explained")).to_have_text(["push left"] * 2)
    page.select_option("#explain", label="the likeliest action")
    expect(page.locator(".explained")).to_have_text(["push right"] * 2)
    expect(page.locator(".taken")).to_have_text(["push left"] * 2)


@on_a_laptop
def test_the_page_opens_as_it_was_asked_to(page, opened):
    opened(record(PPO(ASFPolicy, "CartPole-v1"), gym.make("CartPole-v1"), 1, action="push right", difference=True))
    expect(page.locator("#difference")).to_be_checked()
    expect(page.locator("#colour")).not_to_be_checked()
    expect(page.locator("#explain")).to_have_value("1")


def test_maps_have_a_colour_bar_and_a_sentence(trained, page, opened):
    episode = on_grey(pacman(trained("san", PACMAN), trained("asf", PACMAN)))
    opened(episode, cmap="inferno", opacity=1)
    page.locator("#time").fill("2")
    at_step(page, 2)
    page.locator(".method").last.select_option("attention")
    page.select_option("#explain", label="LEFT")
    expect(page.locator(".note").last).to_contain_text("for LEFT")
    expect(page.locator(".method option:checked")).to_have_text(["Self-attention received", "Attention"])
    expect(page.locator(".sentence")).to_contain_text(["does not show"] * 2)
    gates = episode["focus_1"][2, 3].astype(float)
    assert numbers(page.locator(".low, .high"))[2:] == pytest.approx([gates.min(), gates.max()], abs=np.ptp(gates) / 50)
    expected = laid_over(87, (gates - gates.min()) / np.ptp(gates), "inferno", 1)
    expect(page.locator(".ramp").last).to_have_css("background-image", re.compile(r"right, rgb\(87, 87, 87\)"))
    np.testing.assert_allclose(cells_of(page.locator(".picture").last, 7), expected, atol=6)
    page.select_option("#explain", "value")
    expect(page.locator(".note").last).to_contain_text("no such map for the value")


def on_grey(episode):
    episode = copy.deepcopy(episode)
    for step in episode.steps:
        for explanation in step.explanations:
            explanation.frames[:] = 87
    return episode


def cells_of(picture, side):
    """The colour in the middle of each cell."""
    shot = np.asarray(Image.open(io.BytesIO(picture.screenshot())).convert("RGB"), int)
    down, across = (((np.arange(side) + 0.5) * length / side).astype(int) for length in shot.shape[:2])
    return shot[down][:, across]


def test_a_positions_map_is_readable_even_if_nearly_uniform(trained, page, opened):
    episode = on_grey(pacman(trained("san", PACMAN), trained("asf", PACMAN)))
    weights = episode.steps[0].explanations[0].blocks["conv1"]
    weights[:] = (1 + 0.01 * np.random.default_rng(0).random(weights.shape)) / 400
    opened(episode, opacity=1)
    picture, note = page.locator(".picture").first, page.locator(".note").first
    press(page, picture, 5.5 / 20, 2.5 / 20)
    expect(note).to_contain_text("row 2, column 5: 1 to 1.01 times the uniform")
    # The page keeps 64 levels.
    levels = (63 * (weights[2, 5] - weights[2, 5].min()) / np.ptp(weights[2, 5])).round() / 63
    np.testing.assert_allclose(cells_of(picture, 20), laid_over(87, levels, "viridis", 1), atol=12)
    page.reload()
    expect(note).to_contain_text("row 2, column 5")
    if page.viewport_size["width"] < 500:
        page.get_by_role("button", name="Back to the map").tap()
    else:
        page.keyboard.press("Escape")
    expect(note).to_contain_text("Click a position")
    # The same without a pointer.
    page.locator(".method").first.press("End")
    page.locator(".row").first.press("ArrowUp")
    expect(note).to_contain_text("row 3, column 5")


@on_a_laptop
def test_the_weights_behind_a_click_are_thinned_out_past_a_size(trained, page, opened, monkeypatch):
    monkeypatch.setattr("sb3_attention.pictures.page.MAX_BLOCK_BYTES", 380_000)
    episode = pacman(trained("san", PACMAN), trained("asf", PACMAN))
    opened(episode)
    page.locator("#time").fill("3")
    press(page, page.locator(".picture").first)
    expect(page.locator(".note").first).to_contain_text("for steps 0, 2, 4 and so on")
    at_step(page, 2)
    page.keyboard.press("ArrowLeft")
    at_step(page, 0)


@pytest.mark.parametrize("env, options", [("NearestKind-v0", {}), ("JobOrder-v0", dict(pointer=True))])
def test_tokens_show_their_rows_numbers_and_padding(env, options, page, opened):
    def make():
        return gym.make(f"sb3_attention.envs:{env}", render_mode="rgb_array")

    model = small_model("ppo", "action-queries", env=make(), tokens="entities", **options)
    equations.scrambled(model.policy, 0.2).float()
    names = [f"thing {letter}" for letter in "abcdefghijkl"][: model.observation_space.shape[0]]
    episode = record(model, make(), row_names=names, seed=1)
    opened(episode)
    expect(page.locator("#cut")).to_have_count(0)
    page.locator("#time").fill("3")
    at_step(page, 3)
    present = episode["observation"][3].any(axis=1)
    assert 0 < present.sum() < len(present)
    expect(page.locator(".padding th")).to_have_text(np.array(names)[~present].tolist())
    assert numbers(page.locator("td.cell")) == pytest.approx(episode["queries"][3].T[present].ravel(), abs=0.0051)
    shown = numbers(page.locator("tr:not(.padding) td.number"))
    assert shown == pytest.approx(episode["observation"][3][present].ravel(), abs=0.0051)
    assert page.locator(".scroller").evaluate("table => table.scrollWidth <= table.clientWidth")
    page.locator(".method").select_option("perturbation")
    expect(page.locator("td.cell")).to_have_count(len(shown))


def test_the_scene_has_rings_for_the_chosen_action_and_head_and_the_address_holds_them(page, opened):
    episode = record(yard_reader(), yard(), 2)
    opened(episode)
    expect(page.locator("section:visible")).to_have_count(2)
    page.select_option("#explain", "2")
    page.locator(".method").first.select_option(label="Attention, head 1")
    page.reload()
    expect(page.locator(".note").first).to_contain_text("The rings are for action 2.")
    weights = true_weights(episode)[:, 1]
    shown = page.locator(".screen").first.evaluate("canvas => canvas.toDataURL()")
    screen = np.asarray(Image.open(io.BytesIO(base64.b64decode(shown.split(",")[1]))).convert("RGB"))
    for place, share in zip(PLACES[:2], weights[2] / weights.max(), strict=False):
        expected = matplotlib.colormaps["viridis"](share, bytes=True)[:3]
        np.testing.assert_allclose(around(screen, place, 0.0515 + 0.014 * share), expected, atol=4)
    assert (around(screen, PLACES[2], 0.051) == GROUND).all() and (around(screen, PLACES[0], 0) == GROUND).all()
    press(page, page.locator("#forward"))
    page.reload()
    at_step(page, 1)
    page.goto(page.url.split("#")[0] + "#step=x&explain=99&map=<b>&position=2-2")
    at_step(page, 0)
    expect(page.locator("#explain")).to_have_value("2")


@on_a_phone
def test_a_swipe_up_from_the_timeline_leaves_the_step_and_a_drag_along_it_moves_it(page, opened):
    opened(gated(3, steps=10, space=floats(30)))
    box, touch = page.locator("#timeline").bounding_box(), page.context.new_cdp_session(page)

    def swipe(across, down):
        for move in range(9):
            point = {"x": box["x"] + 0.55 * box["width"] + move * across, "y": box["y"] + 50 + move * down}
            touch.send("Input.dispatchTouchEvent", {"type": "touchMove" if move else "touchStart", "touchPoints": [point]})
        touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})

    swipe(box["width"] / 20, 0)
    at_step(page, 9)
    swipe(1, -6)
    page.wait_for_function("scrollY > 0")
    expect(page.locator("#time")).to_have_value("9")


@on_a_phone
@pytest.mark.parametrize(
    "episode, picture",
    [
        (lambda: gated(18, steps=1), ".picture"),
        (lambda: record(yard_reader(), yard(), 1), ".screen"),
        (lambda: record(small_model("ppo", "asf", floats(8)), Yard(floats(8)), 1), ".matrix"),
    ],
)
def test_one_screen_holds_a_step(episode, picture, page, opened):
    opened(episode())
    for part in ("#taken", picture, ".scale", ".bars"):
        expect(page.locator(part).first).to_be_in_viewport(ratio=0.99)


@on_a_laptop
def test_space_plays_after_a_click_on_a_button(page, opened):
    opened(gated(2, steps=5, space=floats()))
    page.click("#forward")
    page.keyboard.press(" ")
    at_step(page, 4)
    # A button that the keyboard has reached keeps its key.
    expect(page.locator("#play")).to_have_text("Play")
    page.locator("#back").press(" ")
    at_step(page, 3)


@on_a_phone
def test_weights_that_hardly_differ_are_said_to_be_the_same(page, opened):
    opened(nearly_equal(floats()))
    expect(page.locator(".unit")).to_contain_text("are the same")
    assert set(page.locator("td.cell").all_text_contents()) == {"0.00"}


@on_a_phone
def test_of_too_many_actions_the_page_shows_the_likeliest(page, opened):
    episode = gated(70, steps=1, space=floats(3))
    opened(episode)
    ranked = np.argsort(-episode["probabilities"][0], kind="stable")
    expect(page.locator(".asker")).to_have_text([f"action {action}" for action in sorted(ranked[:64])])
    expect(page.locator(".bars th")).to_have_text([f"action {action}" for action in sorted(ranked[:18])])
    expect(page.locator(".bars caption")).to_contain_text("the likeliest 18 of 70")


def test_thirty_actions_by_thirty_rows_need_no_scrolling(page, opened):
    env = gym.make("sb3_attention.envs:JobOrder-v0", rows=30, render_mode="rgb_array")
    opened(record(small_model("ppo", "action-queries", env=copy.deepcopy(env), tokens="entities", pointer=True), env, 1))
    assert page.locator("td.cell").count() == 900
    assert page.locator(".scroller").evaluate("table => table.scrollWidth <= table.clientWidth")


def test_names_stay_text_and_long_ones_fit(page, opened):
    names = [
        *AWKWARD_NAMES,
        "</script><script>boom()</script>",
        "<img src=x onerror=boom()>",
        "{{ 1 + 1 }}",
        "é&amp;" + "w" * 90,
    ]
    env = Noise(floats(8), gym.spaces.Discrete(8))
    episode = record(PPO(ASFPolicy, copy.deepcopy(env)), env, action_names=names, state_names=names, labels=[names[5]])
    opened(dataclasses.replace(episode, env_id=names[4]))
    expect(page.locator("h1")).to_have_text(f"{names[4]}, played by {names[5]}")
    expect(page.locator(".bars th")).to_have_text(names)
    expect(page.locator(".matrix th span")).to_have_text(names * 2)


@needs_box2d
def test_the_landers_page_reaches_the_landing(tmp_path):
    cli("explain", ROOT / "benchmark_results/lunarlander/agent", "-o", tmp_path / "a.html")
    steps = stored(tmp_path / "a.html")["steps"]
    assert len(steps) > 200 and steps[-1]["ends"] and steps[-1]["reward"] == pytest.approx(100, abs=1e-3)


def test_an_atari_page_counts_the_games_own_points_and_stays_small(trained, tmp_path):
    cli("explain", trained("asf", PACMAN), "-o", tmp_path / "a.html", "--steps", 100)
    steps = stored(tmp_path / "a.html")["steps"]
    # A pellet is worth 10, and the agent is given 1.
    assert {step["reward"] for step in steps} == {0, 10} and steps[-1]["return"] == sum(step["reward"] for step in steps)
    assert len(json.dumps(steps)) / 100 < 25_000


def test_a_page_that_grows_too_large_ends_and_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr("sb3_attention.pictures.page.MAX_BYTES", 1)
    with pytest.warns(UserWarning, match="ends after 1 steps"):
        record(PPO(ASFPolicy, "CartPole-v1"), gym.make("CartPole-v1"), 3).save(tmp_path / "a.html")
    assert "A page holds no more" in (tmp_path / "a.html").read_text(encoding="utf-8")
