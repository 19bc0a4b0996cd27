"""Rows marked on the environment's screen."""

import copy
import functools

import gymnasium as gym
import matplotlib
import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from PIL import Image, ImageColor
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecNormalize

from sb3_attention.explain import record
from sb3_attention.pictures.canvas import Pixels
from sb3_attention.pictures.overlays import Scale
from sb3_attention.pictures.scene import marked
from tests import equations
from tests.envs import Noise, floats
from tests.explain.test_figures import contents, texts
from tests.explain.test_own_attention import Tokens, agent
from tests.policies.helpers import small_model

YARD = spaces.Dict(ego=floats(2), seen=spaces.MultiBinary(5), things=floats(5, 3))
# The third is padding, the fourth lies beyond the frame, and the fifth is not given.
PLACES = [(60, 100), (230, 130), (150, 40), (400, 20)]
GROUND = 200


class Yard(Noise):
    render_mode = "rgb_array"
    metadata = {"render_modes": ["rgb_array"], "render_fps": 4}  # noqa: RUF012

    def __init__(self, space=YARD, places=PLACES):
        super().__init__(space)
        self.places = places

    def render(self):
        return np.full((200, 300, 3), GROUND, np.uint8)

    def row_pixels(self):
        return self.places


def yard():
    return gym.wrappers.TransformObservation(Yard(), lambda obs: obs | {"seen": np.int8([1, 1, 0, 1, 1])}, YARD)


@functools.cache
def yard_reader():
    th.manual_seed(0)
    model = small_model("ppo", "action-queries", YARD, tokens={"things": "entities"}, mask_key="seen", width=8, n_heads=2)
    equations.scrambled(model.policy, 0.5).float()
    return model


def true_weights(episode):
    """[actions, heads, rows] at the first step, from the layer itself. The ego's two numbers are the first tokens."""
    policy, found = yard_reader().policy, []
    obs = {key: episode["observation" + f".{key}" * (key != "things")][0] for key in YARD}
    with policy.mlp_extractor.policy_net.attend.watch(lambda weights, _: found.append(weights)):
        policy.predict(obs)
    return found[0][0, ..., 2:].numpy()


def around(pixels, place, distance):
    """The colour beside a place of the yard, at a share of the frame's mean side."""
    zoom = len(pixels) / 200
    return pixels[round(zoom * place[1]), round(zoom * (place[0] + distance * (200 * 300) ** 0.5))].astype(int)


@pytest.mark.parametrize("action, head", [(0, None), (2, 1), ("taken", 0)])
def test_each_object_gets_a_ring_in_the_colour_of_its_weight(action, head):
    episode = record(yard_reader(), yard(), 1, action=action, head=head, deterministic=False)
    heads = true_weights(episode)[episode["action"][0] if action == "taken" else action]
    weights = heads.mean(axis=0) if head is None else heads[head]
    tile = contents(episode, Pixels)[0].colours
    for place, weight in zip(PLACES[:2], weights, strict=False):
        expected = matplotlib.colormaps["viridis"](weight / weights.max(), bytes=True)[:3]
        np.testing.assert_allclose(around(tile, place, 0.051 + 0.014 * weight / weights.max()), expected, atol=3)
        assert (around(tile, place, 0) == GROUND).all() and (around(tile, place, 0.1) == GROUND).all()
    assert (around(tile, PLACES[2], 0.051) == GROUND).all()
    assert f"{weights[3:].sum():.2f} lies on objects out of view" in texts(episode)
    np.testing.assert_array_equal(episode["row_pixels"][0], [*PLACES[:2], [np.nan] * 2, PLACES[3], [np.nan] * 2])


def test_other_keys_are_drawn_beside_the_scene_and_a_mask_is_not(tmp_path):
    episode = record(yard_reader(), yard(), 2)
    titles = [text for text in texts(episode) if "key" in text]
    assert [title.split("'")[1] for title in titles] == ["things", "ego"] and "observation" not in texts(episode)
    assert {"observation", "row 4"} < set(texts(record(yard_reader(), yard(), 1, table=True)))
    episode.save(tmp_path / "a.gif")
    assert Image.open(tmp_path / "a.gif").info["duration"] == 250


def test_beside_a_table_the_rings_are_for_an_action_that_was_picked():
    for action in (0, 1):
        shown = texts(record(yard_reader(), yard(), 1, actions=[action], table=True))
        assert any(text.startswith("rings for") and f"action {action}" in text for text in shown)


def test_a_map_over_a_tables_numbers_marks_each_row_by_its_largest():
    episode = record(small_model("ppo", "baseline", floats(2, 3)), Yard(floats(2, 3), PLACES[:2]), 1)
    largest = PLACES[episode["saliency"][0].argmax() // 3]
    assert around(contents(episode, Pixels)[0].colours, largest, 0.064).tolist() == [253, 231, 36]


def test_a_transformer_over_a_flat_vector_has_a_scene():
    model = agent(floats(8), th.nn.Unflatten(1, (2, 4)), Tokens(4, True))
    assert np.array_equal(record(model, Yard(floats(8), PLACES[:2]), 1)["row_pixels"][0], PLACES[:2])


def test_several_tables_need_their_places_by_key():
    space = spaces.Dict(cars=floats(2, 3), signs=floats(2, 3))
    model = small_model("ppo", "action-queries", space, width=8)
    with pytest.warns(UserWarning, match="a dict by key"):
        assert not any(panel.has_scene for panel in record(model, Yard(space, PLACES[:2]), 1).panels)
    episode = record(model, Yard(space, {"signs": PLACES[:2]}), 1)
    assert "row_pixels" not in episode.arrays and np.array_equal(episode["row_pixels.signs"][0], PLACES[:2])


def test_stacked_steps_are_not_taken_for_objects():
    for env, is_marked in [
        (gym.wrappers.FrameStackObservation(Yard(floats(3)), 4), False),
        (VecFrameStack(DummyVecEnv([lambda: Yard(floats(4, 3))]), 2), True),
    ]:
        assert ("row_pixels" in record(small_model("ppo", "baseline", env.observation_space), env, 1).arrays) == is_marked


def test_in_a_crowd_the_heaviest_ring_is_whole_and_hides_no_neighbour():
    screen, points = np.full((200, 300, 3), 255, np.uint8), np.array([(100, 100), (116, 100), (100, 116)])
    screen[95:105, 112:120] = 0
    tile = marked(screen, points, np.array([1.0, 0, 0]), Scale(0, 1), 200).parts[0].content.colours
    np.testing.assert_allclose([tile[200, 232], tile[232, 200]], [(126, 115, 18), (254, 243, 146)], atol=2)


def test_a_scene_may_be_empty():
    episode = record(small_model("ppo", "baseline", floats(2, 3)), Yard(floats(2, 3), []), 1)
    assert (contents(episode, Pixels)[0].colours[2:-2, 2:-2] == GROUND).all()


@pytest.mark.parametrize(
    "places, options, message",
    [
        (PLACES * 2, {}, r"at most 5 rows, and not an array of shape \(8, 2\)"),
        ([(1, 2, 3)], {}, r"shape \(1, 3\)"),
        ([(1, 2), None], {}, r"\(nan, nan\)"),
        (PLACES, dict(head=2), "no head 2: this attention has 2"),
        (PLACES, dict(head=0, method="perturbation"), "needs --method attention"),
        (PLACES, dict(actions=[0], action=1), "leave out --action"),
        (PLACES, dict(actions="up"), "takes a list"),
    ],
)
def test_refusals(places, options, message):
    with pytest.raises(ValueError, match=message):
        record(yard_reader(), Yard(places=places), 1, **options)


@pytest.mark.parametrize("name", ["NearestKind-v0", "JobOrder-v0", "LastCue-v0"])
def test_our_tasks_say_where_they_draw_each_row(name):
    env = gym.make(f"sb3_attention.envs:{name}", render_mode="rgb_array").unwrapped
    env.reset(seed=1)
    obs = env.step(0)[0]
    present, points, screen = obs.any(axis=1), env.row_pixels(), env.render()
    assert np.array_equal(np.isfinite(points).all(axis=1), present)
    for row, (x, y) in zip(obs[present], points[present].round().astype(int), strict=True):
        colour = ("#E69F00", "#56B4E9", "#009E73", "#CC79A7")[1 if name == "JobOrder-v0" else row[-4:].argmax()]
        # Beside the digit in its middle.
        assert tuple(screen[y, x + 10]) == ImageColor.getrgb(colour)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*out of date")
@pytest.mark.parametrize(
    "road, observation, steps",
    [
        ("intersection-v0", dict(order="shuffled", absolute=True, features_range=dict(x=[-100, 100], y=[-100, 100])), 8),
        ("intersection-v0", dict(order="sorted", absolute=False), 3),
        # Every x is clipped to 1 here.
        ("highway-fast-v0", dict(order="shuffled", absolute=True), 3),
        ("highway-fast-v0", dict(order="sorted", absolute=False), 2),
        ("highway-fast-v0", dict(order="shuffled", absolute=False, normalize=False, see_behind=True), 2),
    ],
)
def test_highway_envs_rows_are_marked_on_their_vehicles(road, observation, steps, monkeypatch):
    kinematics = pytest.importorskip("highway_env.envs.common.observation").KinematicObservation
    monkeypatch.setenv("SDL_VIDEODRIVER", "offscreen")
    observe, observed, expected = kinematics.observe, [], []

    def observe_positions_too(self):
        """The simulator's own positions, in the order that the same shuffle gives."""
        twin, state = copy.copy(self), self.env.np_random.bit_generator.state
        twin.features, twin.absolute, twin.normalize = ["presence", "x", "y"], True, False
        observed.append(observe(twin))
        self.env.np_random.bit_generator.state = state
        return observe(self)

    class Watched(gym.Wrapper):
        def render(self):
            on_road = np.float32([vehicle.position for vehicle in self.unwrapped.road.vehicles])
            is_there = np.array([present and (place == on_road).all(axis=1).any() for present, *place in observed[-1]], bool)
            places = (observed[-1][:, 1:] - observed[-1][0, 1:]) * 4 + np.multiply(config["centering_position"], 400)
            expected.append(np.where(is_there[:, None], places, np.nan))
            return super().render()

    config = dict(screen_width=400, screen_height=400, scaling=4, centering_position=[0.3, 0.5], simulation_frequency=3)
    config["observation"] = dict(type="Kinematics", vehicles_count=8, **observation)
    env = gym.make(road, config=config, render_mode="rgb_array")
    model = small_model("dqn", "action-queries", env=Noise(env.observation_space, env.action_space), width=8)
    with monkeypatch.context() as patch:
        patch.setattr(kinematics, "observe", observe_positions_too)
        played = DummyVecEnv([lambda: Watched(env)])
        episode = record(model, played if observation.get("normalize", True) else VecNormalize(played, clip_obs=1), steps)
    np.testing.assert_allclose(episode["row_pixels"], expected, atol=1.01)
    for screen, points in zip(episode["screen"], episode["row_pixels"], strict=True):
        x, y = points[((points > 0) & (points < 399)).all(axis=1)].astype(int).T
        assert len(x) > 1 and (np.ptp(screen[y, x], axis=1) > 50).all(), "a vehicle is coloured, and the road is grey"
    assert episode["action_names"][0] == ("slower" if road == "intersection-v0" else "lane left")
    assert episode.panels[0].columns == ["presence", "x", "y", "vx", "vy"]
    # Nobody looks at this one.
    state = env.unwrapped.np_random.bit_generator.state
    env.reset(seed=0)
    for action, is_over in zip(episode["action"], episode["game_over"], strict=True):
        env.step(action)
        is_over and env.reset()
    assert env.unwrapped.np_random.bit_generator.state == state
