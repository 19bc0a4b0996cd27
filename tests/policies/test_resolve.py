import pytest
from gymnasium import spaces
from sb3_contrib import ARS
from stable_baselines3 import PPO

from sb3_attention import SANASFPolicy, StateAttentionPolicy, resolve_policy
from tests.envs import Noise, floats, pixels


def test_names_in_any_spelling_and_any_form_of_algorithm_and_environment():
    class MyPPO(PPO):
        pass

    assert resolve_policy("State_Attention", "a2c", "CartPole-v1") == (StateAttentionPolicy, {})
    assert resolve_policy("SAN-asf", MyPPO, Noise(pixels(40, 40, 3)), dict(net_arch=[4])) == (SANASFPolicy, dict(net_arch=[4]))


@pytest.mark.parametrize(
    "name, algo, message",
    [("sann", PPO, "Did you mean 'san'.*psadn"), ("asf", ARS, "ARS cannot.*PPO"), ("san", PPO, "needs an image")],
)
def test_refusals(name, algo, message):
    with pytest.raises(ValueError, match=message):
        resolve_policy(name, algo, "CartPole-v1")


@pytest.mark.parametrize("actions", [spaces.MultiBinary([2, 2]), spaces.MultiDiscrete([[2, 2]]), spaces.Text(3)])
def test_unsupported_actions(actions):
    with pytest.raises(ValueError, match=r"not supported.*Discrete"):
        resolve_policy("asf", PPO, Noise(floats(), actions))
