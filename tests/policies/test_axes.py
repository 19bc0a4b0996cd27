"""Which axis holds the channels: the shape settles it, `channels_first` says it, or the error asks."""

import io
import itertools

import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from stable_baselines3 import PPO
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor, FlattenExtractor
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecNormalize, VecTransposeImage
from torch import nn

from sb3_attention import (
    ASFPolicy,
    BaselinePolicy,
    GridCNN,
    SANPolicy,
    SelfAttentionCNN,
    TokenAttention,
    add_attention,
    load_agent,
)
from sb3_attention.explain import check, saliency
from sb3_attention.policies.migrations import as_saved
from sb3_attention.policies.torsos.axes import image_layout
from sb3_attention.policies.torsos.cnn import TunedCNN
from sb3_attention.policies.trained.model_axes import layout_of
from sb3_attention.registry import ALGORITHMS
from sb3_attention.zoo.hyperparams import read_policy_kwargs
from tests.commands import SHORT, cli, refusal
from tests.envs import Noise, batch, floats, pixels
from tests.policies.helpers import assert_identical, outputs, small_model, small_ppo

OCCUPANCY = floats(7, 12, 4)
THIN = dict(features_extractor_kwargs=dict(features_dim=8))
FAMILIES = list({row.family: algo for algo, row in ALGORITHMS.items()}.values())


def assert_reads(policy, space, first, key=None):
    """Every first convolution gets the environment's own observation, with that end as its channels."""
    obs, seen = batch(space, 2), []
    part = obs if key is None else obs[key]
    expected = th.as_tensor(part if first else part.transpose(0, 3, 1, 2)).float() / (255 if part.dtype == np.uint8 else 1)
    given = policy.obs_to_tensor(obs)[0] if key is None else policy.obs_to_tensor(obs)[0][key]
    own = policy.observation_space if key is None else policy.observation_space[key]
    for torso in (each for each in policy.modules() if isinstance(each, TunedCNN) and each._observation_space == own):
        with torso.cnn[0].register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0])):
            torso(given if given.dtype == th.uint8 else given.float())
    assert seen
    for found in seen:
        th.testing.assert_close(found, expected)


def saved_both_ways(model):
    model.save(whole := io.BytesIO())
    model.policy.save(part := io.BytesIO())
    return type(model).load(io.BytesIO(whole.getvalue())).policy, type(model.policy).load(io.BytesIO(part.getvalue()))


@pytest.mark.parametrize(
    "space, first",
    [
        *((pixels(*shape), False) for shape in [(7, 7, 3), (9, 7, 3), (7, 7, 20), (40, 36, 12), (20, 24, 1)]),
        *((pixels(*shape), True) for shape in [(3, 7, 7), (20, 7, 7), (3, 32, 20), (4, 36, 40)]),
        *((floats(*shape), False) for shape in [(10, 10, 4), (8, 8, 12), (40, 36, 3), (5, 7, 1)]),
        *((floats(*shape), True) for shape in [(4, 11, 11), (64, 8, 8), (3, 36, 40), (48, 40, 40), (1, 5, 7)]),
    ],
    ids=str,
)
def test_a_shape_that_settles_it_needs_no_argument(space, first):
    assert_reads(small_ppo("san", space, **THIN).policy, space, first)


# SB3 moves the last axis to the front for the pixels whose first axis is not the shortest, whatever it holds.
OPEN = [OCCUPANCY, pixels(3, 3, 3), pixels(7, 12, 4), pixels(4, 7, 12), spaces.Box(0, 1, (5, 5, 5), bool), floats(36, 36, 40)]


@pytest.mark.parametrize("space", OPEN, ids=str)
def test_an_open_shape_asks_and_the_argument_decides(space):
    for name in ("san", "action-queries"):
        with pytest.raises(ValueError, match=rf"\({', '.join(map(str, space.shape))}\).*channels_first=True"):
            small_ppo(name, space)
    for first in (True, False):
        model = small_ppo("san", space, channels_first=first, **THIN)
        for policy in (model.policy, *saved_both_ways(model)):
            assert_reads(policy, space, first)


@pytest.mark.parametrize("space, first", [(pixels(7, 7, 3), False), (pixels(7, 7, 3), True), (floats(4, 4, 9), True)], ids=str)
def test_the_argument_is_about_the_environments_shape_and_overrules_it(space, first):
    assert_reads(small_ppo("san", space, channels_first=first, **THIN).policy, space, first)


def test_the_argument_holds_under_wrappers_outside_sb3s_transposition():
    env = VecNormalize(VecFrameStack(VecTransposeImage(DummyVecEnv([lambda: Noise(pixels(7, 12, 4))])), 2))
    torso = PPO(SANPolicy, env, policy_kwargs=dict(channels_first=False)).policy.features_extractor
    assert (torso.cnn[0].in_channels, torso.map_shape[1:]) == (8, (7, 12))


@pytest.mark.parametrize("algo", FAMILIES)
@pytest.mark.parametrize("name", ["san-asf", "action-queries"])
def test_every_family_takes_it_and_saves_it(algo, name):
    small = dict(net_arch=[4]) | (dict(lstm_hidden_size=4) if algo == "ppo_lstm" else {})
    model = small_model(algo, name, pixels(4, 3, 2), channels_first=True, **small)
    for policy in (model.policy, *saved_both_ways(model)):
        assert_reads(policy, pixels(4, 3, 2), True)


@pytest.mark.parametrize("name", ["san", "action-queries"])
def test_a_dict_takes_it_by_key_or_for_its_grids(name):
    space = spaces.Dict(a=pixels(5, 3, 2), b=pixels(6, 4, 2), speed=floats())
    with pytest.raises(ValueError, match=r"channels_first=\{"):
        small_ppo(name, space, channels_first={"a": True})
    model = small_ppo(name, space, channels_first={"a": True, "b": False})
    for policy in (model.policy, *saved_both_ways(model)):
        assert_reads(policy, space, True, "a")
        assert_reads(policy, space, False, "b")
    space = spaces.Dict(camera=floats(36, 40, 3), grid=OCCUPANCY)
    policy = small_ppo(name, space, channels_first=True, normalize_images=False).policy
    assert_reads(policy, space, False, "camera")
    assert_reads(policy, space, True, "grid")


@pytest.mark.parametrize("extractor", [SelfAttentionCNN, GridCNN, TokenAttention])
def test_an_extractor_takes_it_under_sb3s_policy_and_under_ours(extractor):
    space, named = pixels(5, 4, 2), dict(features_extractor_class=extractor)
    with pytest.raises(ValueError, match="channels_first"):
        PPO("CnnPolicy", Noise(space), policy_kwargs=named)
    stock = PPO("CnnPolicy", Noise(space), policy_kwargs=dict(named, features_extractor_kwargs=dict(channels_first=True)))
    for policy in (stock.policy, *saved_both_ways(stock), small_ppo("baseline", space, channels_first=True, **named).policy):
        assert_reads(policy, space, True)


@pytest.mark.parametrize("shape", [(210, 160, 3), (84, 84, 4)])
def test_pixels_that_sb3_has_not_moved_are_never_a_grid(shape):
    def policy(space, **kwargs):
        return SANPolicy(space, spaces.Discrete(2), lambda _: 0.1, ortho_init=False, **THIN, **kwargs).features_extractor

    for build in (policy, lambda space, **kwargs: SelfAttentionCNN(space, 8, **kwargs)):
        with pytest.raises(ValueError, match="channels_first=False"):
            build(pixels(*shape))
        last, first = build(pixels(*shape), channels_first=False), build(pixels(shape[2], *shape[:2]))
        last.load_state_dict(first.state_dict())
        images = th.as_tensor(batch(pixels(*shape), 1))
        th.testing.assert_close(last(images), first(images.permute(0, 3, 1, 2)))


@pytest.mark.parametrize(
    "space, value, message",
    [
        (floats(), True, "three axes"),
        (OCCUPANCY, "last", "True or False"),
        (OCCUPANCY, {"a": True}, "for Dict observations"),
        (spaces.Dict(grid=OCCUPANCY, speed=floats()), {"speed": True}, "'speed'.*'grid'"),
        (pixels(40, 36, 3), True, r"environment's own.*\(40, 36, 3\)"),
    ],
)
def test_an_argument_that_cannot_be_meant_is_refused(space, value, message):
    with pytest.raises(ValueError, match=message):
        small_ppo("asf", space, channels_first=value)


@pytest.mark.parametrize("typed, read", [("false", False), ({"grid": "True"}, {"grid": True})])
def test_a_file_may_give_it_as_text(typed, read):
    assert read_policy_kwargs({"channels_first": typed}, "sac", "san") == {"channels_first": read}
    with pytest.raises(ValueError, match="true or false"):
        read_policy_kwargs({"channels_first": "last"}, "sac", "san")


@pytest.mark.slow
@pytest.mark.parametrize("source", ["-params", "-conf"])
def test_the_zoo_asks_for_it_and_takes_it(source, tmp_path):
    argv = ["train", "--env", "OpenGrid-v0", "--policy", "san", "-f", tmp_path, *SHORT]
    (tmp_path / "c.yml").write_text("default: {n_timesteps: 32, policy_kwargs: {channels_first: true}}")
    if source == "-params":
        assert "channels_first=True if it has 5 channels" in refusal(*argv)
    cli(*argv, *(["policy_kwargs:dict(channels_first=True)"] if source == "-params" else ["-conf", tmp_path / "c.yml"]))
    assert_reads(load_agent(next(tmp_path.glob("*/OpenGrid*")))[0].policy, pixels(5, 4, 2), True)


def test_check_takes_a_saved_model_whose_shape_is_open():
    with as_saved():
        model = small_model("ppo", "san", floats(7, 12, 4))
    assert "self-attention" in check(model, Noise(floats(7, 12, 4)), 2, 2, 1).to_dict()["knock_outs"]


def test_whatever_builds_without_the_argument_is_read_the_same_when_loaded():
    built = 0
    for shape, make in itertools.product(itertools.product([1, 3, 7, 36, 40], repeat=3), (pixels, floats)):
        with as_saved():
            loaded = image_layout(make(*shape))
        try:
            assert image_layout(make(*shape)) == loaded
            built += 1
        except ValueError as error:
            assert "channels_first" in str(error)
    assert built > 100


def test_attention_is_added_to_a_stock_model_on_an_open_shape():
    model = PPO("CnnPolicy", Noise(floats(36, 36, 40)), policy_kwargs=dict(normalize_images=False))
    new = add_attention(model, "san")
    th.testing.assert_close(outputs(new.policy), outputs(model.policy), atol=1e-4, rtol=1e-4)
    assert_identical(outputs(saved_both_ways(new)[0]), outputs(new.policy))


def test_added_attention_keeps_the_argument():
    model = small_ppo("baseline", pixels(5, 4, 2), channels_first=True, **THIN)
    for new in (add_attention(model, "asf"), add_attention(model, "san", Noise(pixels(5, 4, 2)))):
        assert_reads(saved_both_ways(new)[0], pixels(5, 4, 2), True)
        th.testing.assert_close(outputs(new.policy), outputs(model.policy), atol=1e-4, rtol=1e-4)


class OwnCNN(BaseFeaturesExtractor):
    def __init__(self, space, channels):
        super().__init__(space, 2)
        self.conv = nn.Conv2d(channels, 2, 1)


def own(channels):
    return dict(features_extractor_class=OwnCNN, features_extractor_kwargs=dict(channels=channels))


@pytest.mark.parametrize(
    "policy, space, kwargs, expected",
    [
        (SANPolicy, OCCUPANCY, dict(channels_first=True), ("CHW", True)),
        (SANPolicy, pixels(5, 4, 2), dict(channels_first=True), ("WCH", True)),
        (SANPolicy, floats(4, 6), {}, ("HW", True)),
        (ASFPolicy, OCCUPANCY, {}, None),
        ("MlpPolicy", floats(), {}, None),
        ("MlpPolicy", floats(40, 36, 3), {}, ("HWC", False)),
        ("MlpPolicy", pixels(3, 3, 3), {}, None),
        ("CnnPolicy", floats(36, 36, 40), dict(normalize_images=False), ("CHW", False)),
        ("CnnPolicy", pixels(7, 7, 3), own(3), ("CHW", False)),
        ("CnnPolicy", floats(36, 38, 40), own(40), ("HWC", False)),
        (BaselinePolicy, pixels(3, 3, 3), dict(own(3), channels_first=False), ("HWC", False)),
    ],
)
def test_the_tools_are_told_what_the_network_reads(policy, space, kwargs, expected):
    assert layout_of(PPO(policy, Noise(space), policy_kwargs=dict(kwargs, ortho_init=False))) == expected


@pytest.mark.parametrize("first, sides", [(True, (40, 38)), (False, (36, 40))])
def test_a_map_has_the_sides_that_were_stated(first, sides):
    space = floats(36, 40, 38)
    assert saliency(small_ppo("san", space, channels_first=first, **THIN), batch(space, 1), method="attention").shape == (
        1,
        *sides,
    )


def test_the_tools_tell_two_keys_of_one_shape_apart():
    space = spaces.Dict(a=OCCUPANCY, b=OCCUPANCY, c=floats())
    model = small_model("dqn", "san", space, channels_first={"a": True, "b": False})
    assert [layout_of(model.policy, key) for key in "abc"] == [("CHW", True), ("HWC", True), None]


@pytest.mark.parametrize("policy", [ASFPolicy, BaselinePolicy])
@pytest.mark.parametrize("in_dict", [False, True])
def test_stacked_float_frames_are_refused_with_the_remedy(policy, in_dict):
    frames = floats(4, 84, 84, 3)
    with th.device("meta"), pytest.raises(ValueError, match="VecFrameStack"):
        policy(spaces.Dict(a=frames) if in_dict else frames, spaces.Discrete(3), lambda _: 0.1, ortho_init=False)


@pytest.mark.parametrize(
    "space, kwargs",
    [
        (floats(4, 84, 84, 3), dict(features_extractor_class=FlattenExtractor)),
        (floats(210, 160), {}),
        (pixels(3, 480, 640), {}),
    ],
)
def test_a_gate_that_would_fill_the_memory_is_refused(space, kwargs):
    with th.device("meta"), pytest.raises(ValueError, match=r"gate.* GB.*limit"):
        ASFPolicy(space, spaces.Discrete(3), lambda _: 0.1, ortho_init=False, **kwargs)
