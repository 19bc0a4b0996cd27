"""Grids too small for the Atari torso."""

import gymnasium as gym
import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from stable_baselines3.common.torch_layers import FlattenExtractor
from torch.nn import functional as F

from sb3_attention import GridCNN, add_attention
from sb3_attention.explain import attention, saliency
from sb3_attention.nn.grid import CODES
from tests.envs import batch, floats, pixels
from tests.policies.helpers import outputs, small_model, small_ppo
from tests.policies.test_algorithms import train_save_and_load

MINIGRID, MINATAR = pixels(7, 7, 3), spaces.Box(0, 1, (10, 10, 4), bool)
GRIDS = [
    MINIGRID,
    MINATAR,
    spaces.MultiBinary([2, 5, 5]),
    spaces.Box(0, 9, (4, 4), np.int64),
    floats(3, 40),
    pixels(1, 2, 2),
    pixels(3, 32, 20),
]


@pytest.mark.parametrize("name", ["asf", "san", "action-queries"])
@pytest.mark.parametrize(
    "space", [*GRIDS, spaces.Dict(a=MINIGRID, b=floats()), spaces.Dict(a=MINATAR, b=floats(2, 2))], ids=str
)
@pytest.mark.slow
def test_trains_with_no_arguments(name, space, tmp_path):
    train_save_and_load(small_model("ppo", name, space), tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("algo", ["dqn", "sac", "ppo_lstm", "trpo"])
@pytest.mark.parametrize("name", ["asf", "sadn"])
def test_under_other_algorithms(algo, name, tmp_path):
    train_save_and_load(small_model(algo, name, MINIGRID), tmp_path)


@pytest.mark.parametrize("name", ["asf", "baseline"])
def test_a_grid_that_is_no_pixels_stays_flat_unless_the_torso_is_named(name):
    assert type(small_ppo(name, MINATAR).policy.features_extractor) is FlattenExtractor
    model = small_ppo(name, MINATAR, features_extractor_class=GridCNN)
    assert saliency(model, batch(MINATAR)).shape == (4, 10, 10)
    assert name == "baseline" or attention(model, batch(MINATAR))["focus"].shape == (4, 3, 10, 10)


@pytest.mark.parametrize(
    "shape, sides",
    [
        ((10, 10, 4), (10, 10)),
        ((4, 10, 10), (10, 10)),
        ((8, 8, 12), (8, 8)),
        ((5, 7, 1), (5, 7)),
        ((1, 5, 7), (5, 7)),
        ((4, 6), (4, 6)),
    ],
)
def test_finds_the_channels(shape, sides):
    assert GridCNN(floats(*shape)).map_shape[1:] == sides


@pytest.mark.parametrize("shape", [(7, 7, 20), (20, 7, 7), (7, 7, 3), (3, 7, 7)])
def test_bytes_with_many_channels_keep_their_cells_whatever_sb3_does_to_their_axes(shape):
    model, obs = small_ppo("asf", pixels(*shape)), np.zeros((1, *shape), np.uint8)
    obs[(0, 1, 2, 5) if shape[2] == 7 else (0, 2, 5, 1)] = 4
    assert np.argwhere(saliency(model, obs, method="perturbation")[0]).tolist() == [[2, 5]]


def test_a_pointer_needs_a_position_for_each_cell():
    assert small_ppo("action-queries", floats(3, 3, 2), spaces.Discrete(9), pointer=True).policy.pointer
    with pytest.raises(ValueError, match="token for each cell"):
        small_ppo("action-queries", floats(15, 15, 2), spaces.Discrete(225), pointer=True)


def test_a_cube_with_its_channels_last_as_in_minatar():
    torso, grid = GridCNN(spaces.Box(0, 1, (10, 10, 10), bool), None, channels_first=False), th.zeros(2, 10, 10, 10)
    grid[1, 9, 0, 5] = 1
    changed = torso(grid).unflatten(1, (10, 10, -1)).diff(dim=0)[0].any(dim=-1)
    assert changed[9, 0] and not changed[:7].any() and not changed[:, 3:].any()


@pytest.mark.parametrize("options", [{}, dict(normalize_images=False)])
@pytest.mark.parametrize("name", ["baseline", "action-queries"])
def test_bytes_are_read_as_numbers_and_as_codes(name, options):
    policy, grid = small_ppo(name, MINIGRID, **options).policy, th.randint(0, 14, (2, 3, 7, 7), dtype=th.uint8)
    first, seen = next(layer for layer in policy.modules() if isinstance(layer, th.nn.Conv2d)), []
    with first.register_forward_hook(lambda _layer, _args, output: seen.append(output)):
        policy(grid)
    written = th.cat([grid[..., None] / 255, F.one_hot(grid.long(), 14)[..., :CODES]], dim=-1).movedim(-1, 2).flatten(1, 2)
    th.testing.assert_close(seen[0], F.conv2d(written, first.weight, first.bias))


@pytest.mark.parametrize("space", [MINIGRID, MINATAR, spaces.Box(0, 9, (4, 5), np.int64)], ids=str)
def test_perturbing_a_cell_is_setting_it_to_zero(space):
    model = small_ppo("san", space)
    obs = np.minimum(batch(space, 1), 5).astype(space.dtype)
    obs[0, 1, 2], obs[0, 3, 3] = 0, 1
    found = saliency(model, obs, method="perturbation")[0]
    assert found.shape == space.shape[:2] and found[1, 2] == 0 < found[3, 3]


@pytest.mark.parametrize("name", ["asf", "sadn"])
def test_attention_is_added_to_an_agent_on_a_grid(name):
    model = small_ppo("baseline", MINIGRID).learn(16)
    th.testing.assert_close(outputs(add_attention(model, name).policy), outputs(model.policy))


def test_minigrid_itself():
    from minigrid.wrappers import ImgObsWrapper

    env = ImgObsWrapper(gym.make("MiniGrid-DoorKey-5x5-v0"))
    weights = attention(small_model("ppo", "action-queries", env=env).learn(16), env.reset(seed=0)[0])["queries"]
    assert weights.shape == (1, 7, 7, 7)
    np.testing.assert_allclose(weights.sum(axis=(2, 3)), 1, rtol=1e-5)
