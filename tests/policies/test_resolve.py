import pytest
from gymnasium import spaces
from rl_zoo3.utils import ALGOS
from sb3_contrib import ARS, MaskablePPO
from stable_baselines3 import PPO
from stable_baselines3.common.policies import ActorCriticPolicy

from sb3_attention import SANASFPolicy, StateAttentionPolicy, resolve_policy
from sb3_attention.policies.resolve import policy_name
from sb3_attention.registry import ALGORITHMS
from tests.envs import Noise, floats, pixels
from tests.zoo import nets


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


def built(name, algo, space, **policy_kwargs):
    env = Noise(space, spaces.Discrete(3) if "Discrete" in ALGORITHMS[algo].actions else floats(2))
    policy, kwargs = resolve_policy(name, algo, env, policy_kwargs)
    return policy(env.observation_space, env.action_space, lambda _: 0.001, **kwargs)


@pytest.mark.parametrize("algo", ALGORITHMS)
@pytest.mark.parametrize("space", [pixels(1, 36, 36), floats(), spaces.Dict(a=floats())], ids=["image", "vector", "dict"])
def test_an_extractor_gets_the_layers_that_sb3_puts_behind_its_own(algo, space):
    policy = built("tests.zoo.nets.Wide", algo, space)
    kind = "MultiInput" if isinstance(space, spaces.Dict) else "Cnn" if len(space.shape) == 3 else "Mlp"
    aliases = {**ALGOS, "maskable_ppo": MaskablePPO}[algo].policy_aliases
    stock = aliases[f"{kind}{'Lstm' * (algo == 'ppo_lstm')}Policy"](space, policy.action_space, lambda _: 0.001)
    assert (policy.net_arch, policy.activation_fn) == (stock.net_arch, stock.activation_fn)
    assert isinstance(policy, aliases.get("MlpPolicy") or aliases["MlpLstmPolicy"])
    assert (policy_name(policy), policy_name(stock)) == ("Wide", "baseline")


def test_given_layers_replace_an_extractors_default():
    assert built("tests.zoo.nets:CBAM", "ppo", pixels(), net_arch=[7]).action_net.in_features == 7


def test_a_users_class_is_never_the_baseline():
    stock = ActorCriticPolicy(pixels(), spaces.Discrete(3), lambda _: 0.001, features_extractor_class=nets.CBAM)
    ours = [built(f"tests.zoo.nets.{name}", "ppo", floats()) for name in ("Plain", "Gated")]
    gated = built("asf", "dqn", floats(), features_extractor_class=nets.Wide)
    assert [policy_name(policy) for policy in (stock, *ours, gated)] == ["CBAM", "Plain", "Gated", "Wide-asf"]


@pytest.mark.parametrize(
    "name, algo, message",
    [
        ("sb3_contrib.ppo_recurrent.MlpLstmPolicy", "ppo", "Derive it from ActorCriticPolicy, or use: RecurrentPPO"),
        ("tests.zoo.nets.Plain", "maskable_ppo", "Derive it from MaskableActorCriticPolicy, or use: PPO, A2C, TRPO"),
        ("sb3_attention.SACASFPolicy", "td3", "Derive it from TD3Policy, or use: SAC"),
    ],
)
def test_a_policy_class_of_another_algorithm(name, algo, message):
    with pytest.raises(ValueError, match=message):
        resolve_policy(name, algo, "Pendulum-v1")
