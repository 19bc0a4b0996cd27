import copy

import pytest
import torch as th
from gymnasium import spaces
from stable_baselines3 import A2C, DQN, PPO

from sb3_attention import add_attention
from sb3_attention.policies.resolve import network_of
from tests import equations
from tests.envs import Noise, batch, floats, pixels
from tests.policies.helpers import assert_identical, outputs, small_ppo
from tests.policies.test_algorithms import MINE

CNN, DICT = ("CnnPolicy", pixels()), ("MultiInputPolicy", spaces.Dict(a=pixels(), b=floats()))
MLP = ("MlpPolicy", floats())


@pytest.mark.parametrize(
    "name, stock, kwargs",
    [
        *((name, CNN, {}) for name in ("asf", "state-attention", "san", "ssan", "sadn", "ssadn", "san-asf")),
        ("asf", CNN, dict(share_features_extractor=False, features_extractor_kwargs=dict(features_dim=16))),
        ("asf", CNN, dict(net_arch=[8])),
        ("sadn", ("CnnPolicy", floats(1, 44, 44)), dict(net_arch=[8], share_features_extractor=False, normalize_images=False)),
        ("asf", DICT, {}),
        ("san", DICT, {}),
        ("asf", MLP, dict(activation_fn=th.nn.PReLU)),
        ("asf", MLP, dict(net_arch=dict(pi=[], vf=[4]))),
        ("asf", ("MlpPolicy", pixels(1, 8, 8)), {}),
        ("state-attention", MLP, {key: value for key, value in MINE.items() if key != "space"}),
    ],
)
@pytest.mark.parametrize("algo, sde", [(PPO, False), (A2C, True)])
@pytest.mark.slow
def test_starts_as_the_original_and_then_trains(name, stock, kwargs, algo, sde, tmp_path):
    env, settings = Noise(stock[1], floats(2) if sde else None), dict(batch_size=8, n_epochs=1) if algo is PPO else {}
    old = algo(stock[0], env, n_steps=8, use_sde=sde, policy_kwargs=copy.deepcopy(kwargs), gamma=0.5, seed=0, **settings)
    equations.scrambled(old.policy, 0.002).float()
    before = outputs(old.policy)
    new = add_attention(old, name)
    assert (type(new), network_of(new.policy), new.gamma) == (algo, name, 0.5)
    th.testing.assert_close(outputs(new.policy), before, atol=1e-4, rtol=1e-4)

    start = copy.deepcopy(new.policy.state_dict())
    new.learn(24).save(tmp_path / "new")
    attention = [key for key in start if ".attention." in key or ".gate" in key]
    assert attention and not [key for key in attention if th.equal(start[key], new.policy.state_dict()[key])]
    assert_identical(outputs(algo.load(tmp_path / "new").policy), outputs(new.policy))
    assert_identical(outputs(old.policy), before)


def test_a_loaded_model_with_or_without_an_environment(tmp_path):
    small_ppo("baseline").learn(16).save(tmp_path / "old")
    old, obs = PPO.load(tmp_path / "old"), batch(pixels())
    assert_identical(add_attention(old, "asf").predict(obs, deterministic=True), old.predict(obs, deterministic=True))
    assert add_attention(old, "san", env=Noise(pixels())).learn(16, reset_num_timesteps=False).num_timesteps == 32


@pytest.mark.parametrize(
    "make, name, message",
    [
        (lambda: small_ppo("baseline"), "psan", "replaces a map.*'san'"),
        (lambda: small_ppo("baseline", floats()), "san", "Use 'asf'"),
        (lambda: small_ppo("asf"), "san", "SB3's own policies"),
        (lambda: "model.zip", "asf", "loaded PPO"),
        (lambda: DQN("MlpPolicy", "CartPole-v1"), "asf", "PPO or A2C"),
    ],
)
def test_refusals(make, name, message):
    with pytest.raises(ValueError, match=message):
        add_attention(make(), name)
