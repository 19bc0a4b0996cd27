import pytest
import torch as th
from stable_baselines3 import PPO
from stable_baselines3.common.save_util import load_from_zip_file, save_to_zip_file
from stable_baselines3.common.torch_layers import NatureCNN

from sb3_attention import SelfAttentionCNN
from tests.envs import Noise, floats, pixels
from tests.policies.helpers import PPO_NETWORKS, assert_identical, outputs, small_ppo

OPTIONS = [
    ("asf", floats(), {}),
    ("asf", floats(), dict(per_action=False, gate_activation="sigmoid", net_arch=dict(pi=[], vf=[4]))),
    ("asf", pixels(), dict(gate_over="features", activation_fn=th.nn.ELU, ortho_init=False)),
    ("asf", pixels(), dict(gate_activation="softmax", share_features_extractor=False, net_arch=[8, 8])),
    ("san", pixels(), dict(features_extractor_kwargs=dict(inner_channels=4, scale=0.5, zero_init=True, features_dim=8))),
    ("sadn", floats(40, 40, 3), dict(normalize_images=False, share_features_extractor=False)),
]


@pytest.mark.parametrize("name, space, kwargs", [(name, pixels(), {}) for name in PPO_NETWORKS] + OPTIONS)
def test_both_ways_of_saving_give_identical_outputs(name, space, kwargs, tmp_path):
    model = small_ppo(name, space, **kwargs).learn(16)
    model.save(tmp_path / "model.zip")
    model.policy.save(tmp_path / "policy.pth")
    for loaded in (PPO.load(tmp_path / "model.zip").policy, type(model.policy).load(tmp_path / "policy.pth")):
        assert_identical(outputs(loaded), outputs(model.policy))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["asf", "sadn"])
def test_training_after_a_load_equals_training_without_one(name, tmp_path):
    model = small_ppo(name).learn(16)
    model.save(tmp_path / "model.zip")
    loaded = PPO.load(tmp_path / "model.zip", env=Noise(pixels()))
    for each in (model, loaded):
        each.set_random_seed(1)
        each.learn(32)
    assert_identical(loaded.policy.state_dict(), model.policy.state_dict())


@pytest.mark.parametrize(
    "make",
    [
        lambda: small_ppo("san"),
        lambda: small_ppo("asf", share_features_extractor=False),
        lambda: small_ppo("asf", features_extractor_class=NatureCNN),
        lambda: PPO("CnnPolicy", Noise(pixels()), policy_kwargs=dict(features_extractor_class=SelfAttentionCNN)),
    ],
)
@pytest.mark.parametrize("layer", ["cnn.2.", "pi_features_extractor.cnn.2."])
@pytest.mark.parametrize("renamed", [True, False])
def test_a_file_with_other_layers_is_an_error(make, layer, renamed, tmp_path):
    make().save(tmp_path / "model.zip")
    data, params, variables = load_from_zip_file(tmp_path / "model.zip")
    for key in [key for key in params["policy"] if layer in key]:
        weights = params["policy"].pop(key)
        if renamed:
            params["policy"][key.replace("cnn.2.", "old.")] = weights
    save_to_zip_file(tmp_path / "model.zip", data, params, variables)
    with pytest.raises(RuntimeError, match=r"Missing key.*cnn\.2\.weight"):
        PPO.load(tmp_path / "model.zip")
