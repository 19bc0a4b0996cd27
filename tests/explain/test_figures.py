"""PNG, PDF and SVG."""

import copy
import functools
import shutil
import subprocess
from xml.etree import ElementTree

import gymnasium as gym
import imageio_ffmpeg
import matplotlib
import numpy as np
import pytest
from PIL import Image
from stable_baselines3 import PPO

from sb3_attention import ASFPolicy
from sb3_attention.explain import check, record, record_to, saliency, weights
from sb3_attention.pictures import canvas
from sb3_attention.pictures.canvas import Pixels, Text
from sb3_attention.pictures.overlays import told_apart
from sb3_attention.pictures.render import to_figure, to_image
from sb3_attention.pictures.sequences import strip
from sb3_attention.pictures.style import FigureStyle
from tests import equations
from tests.browser import AWKWARD_NAMES
from tests.envs import Noise, Quadrants, floats, pixels
from tests.policies.helpers import small_model, small_ppo


@functools.cache
def quadrants(count=1, **options):
    models = [small_ppo(name, Quadrants().observation_space, Quadrants().action_space) for name in ("asf", "san")[:count]]
    return record(models, [Quadrants() for _ in models], 12, **options)


def contents(episode, kind, **look):
    parts = strip(episode.panels, episode.steps, FigureStyle(**look)).parts
    return [part.content for part in parts if isinstance(part.content, kind)]


def texts(episode, **look):
    return [words.text for words in contents(episode, Text, **look)]


def laid_over(under, shares, cmap, opacity):
    """A map is clear up to its median, and has its full opacity half way from there to its top."""
    clear = np.clip(np.median(shares), 0.1, 0.6)
    alpha = opacity * np.clip(2 * (shares - clear) / (1 - clear), 0, 1)[..., None]
    return under + alpha * (255 * matplotlib.colormaps[cmap](shares)[..., :3] - under)


def svg_texts(path):
    return [element.text for element in ElementTree.parse(path).iter("{http://www.w3.org/2000/svg}text")]


@pytest.mark.parametrize("cmap, opacity", [("red", None), ("red", 0.5), ("inferno", 0.25), (None, None)])
def test_a_map_is_laid_over_the_newest_frame(cmap, opacity):
    episode = quadrants(method="hires-cam")
    tile, bar = (each.colours for each in contents(episode, Pixels, frames=1, cmap=cmap, opacity=opacity))
    values, grey = episode["saliency"][-1], episode["observation"][-1, -1][..., None]
    if cmap == "red":
        expected = (grey + (opacity or 1) * values[..., None] * [255, 0, 0]).clip(0, 255)
    else:
        expected = laid_over(grey, values, cmap or "viridis", opacity or 0.6)
    middles = ((np.arange(len(grey)) + 0.5) * len(tile) / len(grey)).astype(int)
    np.testing.assert_allclose(tile[middles][:, middles], expected, atol=5)
    # The frame's background is black, and the bar shows what the map makes of that.
    peak = (
        [255 * (opacity or 1), 0, 0]
        if cmap == "red"
        else laid_over(0, values, cmap or "viridis", opacity or 0.6)[values == 1][0]
    )
    np.testing.assert_allclose(bar[0, [0, -1]], [[0, 0, 0], peak], atol=1)


def test_a_weak_step_beside_a_strong_one_can_be_read_and_has_its_own_scale():
    episode = copy.deepcopy(quadrants(method="hires-cam"))
    for step, peak in [(0, 0.002), (1, 3)]:
        explanation = episode.steps[step].explanations[0]
        explanation.saliency[:], explanation.frames[:] = 0, 87
        explanation.saliency[10:20, 10:20] = peak
    weak, _, strong, _ = (each.colours.astype(int) for each in contents(episode, Pixels, at=[0, 1]))
    assert np.abs(weak - strong).max() <= 1 and weak.max() > 180 and (weak[len(weak) // 2 :] == 87).all()
    assert {"0.002", "3"} < set(texts(episode, at=[0, 1]))


def gated(n_actions, count=1, steps=3, space=None, **options):
    space = space or pixels(1, 44, 44)
    model = small_ppo("asf", space, gym.spaces.Discrete(n_actions), net_arch=[4])
    equations.scrambled(model.policy, 0.1).float()
    envs = [Noise(space, model.action_space) for _ in range(count)]
    return record([model] * count, envs, steps, method="attention", **options)


@pytest.mark.parametrize(
    "count, options, lines",
    [(1, {}, [6] * 3), (1, dict(actions=["action 4", 1]), [2] * 3), (3, {}, [3] * 3), (3, dict(difference=True), [3] * 3)],
)
def test_steps_by_actions_or_agents_make_a_grid_that_fits_a_page(count, options, lines):
    episode = gated(6, count, **options)
    picture = strip(episode.panels, episode.steps, FigureStyle(frames=3))
    tops = [part.top for part in picture.parts if isinstance(part.content, Pixels) and part.height > 100]
    assert np.unique(tops, return_counts=True)[1].tolist() == lines
    width, height = to_figure(picture).get_size_inches()
    assert width <= 7 and height <= 9.1
    if "actions" in options:
        assert [text.lstrip("► ")[:8] for text in texts(episode) if "(p " in text] == ["action 4", "action 1"]


def test_three_agents_on_a_vector_fit_a_page_too():
    width, height = gated(4, 3, space=floats(8)).figure(3).get_size_inches()
    assert width <= 7 and height <= 9.1


@pytest.mark.parametrize("space, n_actions, room", [(pixels(1, 44, 44), 20, 18), (floats(3), 70, 64)])
def test_of_too_many_actions_the_likeliest_and_the_one_taken_are_shown(space, n_actions, room):
    episode = gated(n_actions, steps=1, space=space)
    ranked = np.argsort(-episode["probabilities"][0], kind="stable")
    episode.steps[0].action = ranked[-1]
    shown = [text.split(" (")[0] for text in texts(episode) if "(p " in text]
    assert set(shown) == {f"► action {ranked[-1]}", *(f"action {action}" for action in ranked[: room - 1])}
    assert f"the likeliest {room} of {n_actions} actions" in " ".join(texts(episode))


def test_the_action_taken_can_be_explained():
    model = PPO("MlpPolicy", "CartPole-v1", seed=0)
    episode = record(model, gym.make("CartPole-v1"), 8, action="taken", deterministic=False)
    assert (episode["action"] != episode["probabilities"].argmax(axis=1)).any()
    expected = saliency(model, episode["observation"], method="perturbation", action=episode["action"])
    np.testing.assert_allclose(episode["saliency"], expected, atol=1e-3)
    with pytest.raises(ValueError, match="Only a Discrete"):
        record(small_ppo("baseline", floats(), floats(2)), Noise(floats(), floats(2)), 1, action="taken")


def nearly_equal(space=None):
    """Each action's weights are 1, but for 2e-5."""
    episode = gated(3, steps=1, space=space, difference=True)
    maps = episode.steps[0].explanations[0].action_maps
    maps[:] = 1 - 2e-5 * np.random.default_rng(0).random(maps.shape)
    return episode


@pytest.mark.parametrize("space", [None, floats()])
def test_weights_that_hardly_differ_are_said_to_be_the_same(space):
    episode = nearly_equal(space)
    assert any("are the same" in text for text in texts(episode)) and not any("e-0" in text for text in texts(episode))
    assert np.ptp(contents(episode, Pixels)[-1].colours, axis=2).max() < 5, "it is coloured"


@pytest.mark.parametrize("target", ["action", "value"])
def test_a_further_step_costs_one_capture_of_the_weights(target, monkeypatch):
    capture, calls = weights.capture, []
    monkeypatch.setattr(weights, "capture", lambda probe: calls.append(probe) or capture(probe))

    def count(steps):
        calls.clear()
        record(small_ppo("asf", floats()), Noise(floats()), steps, target=target)
        return len(calls)

    assert count(2) - count(1) == 1


@pytest.mark.parametrize(
    "look, steps",
    [({}, [7, 8, 9, 10, 11]), (dict(frames=3, stride=4), [3, 7, 11]), (dict(stride=9), [2, 11]), (dict(at=[5, 0]), [5, 0])],
)
def test_two_agents_are_drawn_on_the_chosen_steps(look, steps):
    drawn = texts(quadrants(2), **look)
    found = [text.split(",")[0] for text in drawn if text.startswith("step")]
    assert found == [f"step {step}" for step in steps] * 2
    assert sum("took" in text for text in drawn) == len(steps)


def test_a_matrix_has_a_row_for_each_action_and_one_scale_for_all_steps():
    model = PPO(ASFPolicy, "CartPole-v1", seed=0)
    equations.scrambled(model.policy, 0.5).float()
    episode = record(model, gym.make("CartPole-v1"))
    gates, (_, first, _, last, _) = episode["focus"][[0, -1]], contents(episode, Pixels, frames=2)
    expected = matplotlib.colormaps["viridis"](gates / gates.max(), bytes=True)[..., :3]
    np.testing.assert_allclose([first.colours, last.colours], expected.astype(int), atol=3)
    assert texts(episode, frames=2)[-3:] == ["attention weight", "0", f"{gates.max():.2g}"]


def test_a_colour_bars_ends_can_be_told_apart():
    assert told_apart(0.0025, 0.002525) == ("0.0025", "0.002525") and told_apart(0, 0.354) == ("0", "0.35")


def named():
    env = Noise(floats(4, 4), gym.spaces.Discrete(4))
    model = small_model("ppo", "action-queries", env=copy.deepcopy(env))
    return record(model, env, action_names=["a", "b", "c", "d"], row_names=AWKWARD_NAMES, labels=["$a$ <&>"])


def test_names_stay_text_in_an_svg_however_it_is_saved(tmp_path):
    episode = named()
    episode.save(tmp_path / "a.svg")
    episode.figure().savefig(tmp_path / "b.svg")
    for name in ("a.svg", "b.svg"):
        assert {*AWKWARD_NAMES, "$a$ <&>: the attention weight on each row", "attention weight"} <= set(
            svg_texts(tmp_path / name)
        )


@pytest.mark.slow
@pytest.mark.skipif(shutil.which("pdftotext") is None, reason="Poppler is not installed")
def test_a_pdf_has_real_text_in_a_font_that_journals_take(tmp_path):
    named().save(tmp_path / "a.pdf", frames=1)
    text = subprocess.run(["pdftotext", tmp_path / "a.pdf", "-"], capture_output=True, text=True, check=True).stdout
    assert all(name in text for name in AWKWARD_NAMES) and b"/Type3" not in (tmp_path / "a.pdf").read_bytes()


@pytest.mark.parametrize("episode", [named, lambda: quadrants(method="attention")])
def test_pillow_and_matplotlib_draw_the_same(episode, tmp_path):
    episode = episode()
    picture = strip(episode.panels, episode.steps, FigureStyle(frames=1))
    to_figure(picture).savefig(tmp_path / "a.png")
    ours, theirs = (
        np.asarray(each.convert("RGB").resize((60, 40)), int) for each in (to_image(picture), Image.open(tmp_path / "a.png"))
    )
    assert np.abs(ours - theirs).mean() < 4 < ours.std()


def test_padding_is_grey():
    model = small_model("ppo", "action-queries", env=gym.make("sb3_attention.envs:NearestKind-v0"), tokens="entities")
    episode = record(model, gym.make("NearestKind-v0"), 1, seed=1)
    padding = ~episode["observation"][0].any(axis=1)
    assert np.array_equal((contents(episode, Pixels)[1].colours == 235).all(axis=(1, 2)), padding)
    assert texts(episode).count("padding") == padding.sum() > 0


@pytest.mark.parametrize(
    "name, space, options, actions",
    [
        ("asf", floats(30), {}, gym.spaces.Discrete(14)),
        ("asf", floats(3), {}, floats(2)),
        ("action-queries", floats(3, 20), {}, gym.spaces.Discrete(14)),
        ("action-queries", floats(3, 20), dict(target="value"), floats(2)),
        ("action-queries", floats(3, 20), dict(method="perturbation"), gym.spaces.MultiDiscrete([2, 3])),
        ("action-queries", pixels(7, 7, 3), dict(method="attention"), gym.spaces.MultiDiscrete([2, 3])),
        ("state-attention", pixels(), dict(method="attention"), floats(2)),
        ("baseline", pixels(), dict(per_frame=True), gym.spaces.Discrete(14)),
    ],
)
def test_every_view_keeps_its_size_from_step_to_step_as_a_video_needs(name, space, options, actions):
    model = small_ppo(name, space, actions)
    equations.scrambled(model.policy, 0.05).float()
    episode = record(model, Noise(space, actions), 3, **options)
    assert len({to_image(strip(episode.panels, episode.steps, FigureStyle(at=[step]))).size for step in range(3)}) == 1


@pytest.mark.parametrize(
    "name, look, message",
    [
        ("a.png", dict(cmap="virdis"), "Did you mean 'viridis'"),
        ("a.png", dict(opacity=60), "from 0 to 1"),
        ("a.png", dict(at=[12]), "ends at step 11"),
        ("a.png", dict(at=[-1]), "count from 0"),
        ("a.png", dict(at=[1], stride=2), "leave out"),
        ("a.png", dict(stride=10**6), "at most 2,000"),
        ("a.html", dict(stride=2), "no choice of steps"),
    ],
)
def test_refusals(name, look, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        quadrants().save(tmp_path / name, **look)
    assert not list(tmp_path.iterdir())


def test_an_episode_that_is_cut_gets_a_warning(tmp_path):
    env = gym.make("MountainCar-v0", max_episode_steps=500)
    with pytest.warns(UserWarning, match="cut after 200 steps.*--steps"):
        record_to(tmp_path / "a.npz", PPO("MlpPolicy", "MountainCar-v0"), env)


def test_a_check_shows_itself_in_a_notebook():
    result = check(PPO(ASFPolicy, "CartPole-v1"), gym.make("CartPole-v1"), 4, 2)
    result.figures["policy"] = "<b>"
    html = result._repr_html_()
    assert "&lt;b&gt; on CartPole" in html and result.verdict in html and "data:image/png;base64,iVBORw0KGg" in html
    curve = result.figure().axes[0].lines[0]
    assert list(curve.get_ydata()) == result.to_dict()["methods"][curve.get_label()]["deletion_curve"]


@pytest.mark.slow
@pytest.mark.parametrize("fps, seconds", [(None, 0.12), (0.5, 6)])
def test_how_long_a_video_lasts(fps, seconds, tmp_path):
    model = PPO(ASFPolicy, "CartPole-v1")
    for name in ("a.gif", "a.mp4"):
        record_to(tmp_path / name, model, gym.make("CartPole-v1"), 3, fps=fps)
    assert Image.open(tmp_path / "a.gif").info["duration"] == pytest.approx(1000 * seconds / 3)
    assert next(imageio_ffmpeg.read_frames(tmp_path / "a.mp4"))["duration"] == pytest.approx(seconds)


@pytest.mark.parametrize("name, fps", [("a.gif", 0), ("a.gif", 60), ("a.mp4", float("nan")), ("a.png", 2), ("a.html", 2)])
def test_a_speed_that_cannot_be_shown_is_refused(name, fps, tmp_path):
    with pytest.raises(ValueError, match=r"frames a second|--fps is for"):
        record_to(tmp_path / name, None, None, fps=fps)


@pytest.mark.parametrize(
    "name, lines",
    [
        ("cart velocity t-2", ["cart", "velocity", "t-2"]),
        ("is_the_flag_up", ["is_the_", "flag_up"]),
        ("far_away_to_a_hit", ["far_", "away_", "to_a_hit"]),
        ("left leg", ["left leg"]),
        ("fire\n(p 0.50)", ["fire", "(p 0.50)"]),
    ],
)
def test_a_columns_name_takes_more_lines_before_it_shrinks(name, lines):
    written = [part.content for part in canvas.heading(name, 70).parts]
    assert [(each.text, each.size) for each in written] == [(line, 15) for line in lines]
