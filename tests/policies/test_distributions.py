"""SB3's own distributions, set up without waiting for the device."""

import copy
import types

import numpy as np
import pytest
import torch as th
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from stable_baselines3.common.distributions import kl_divergence
from stable_baselines3.common.policies import ActorCriticPolicy
from torch.utils._python_dispatch import TorchDispatchMode

from sb3_attention.registry import ALGORITHMS, NETWORKS
from tests.envs import batch, floats, pixels
from tests.policies.helpers import ACTIONS, assert_identical, small_model

CASES = [(algo, actions) for algo in ("ppo", "trpo", "maskable_ppo", "ppo_lstm") for actions in ALGORITHMS[algo].actions]


@pytest.mark.parametrize("algo, actions", CASES)
def test_training_is_bit_for_bit_that_with_sb3s_distributions(algo, actions):
    states, stock = [], MaskableActorCriticPolicy if algo == "maskable_ppo" else ActorCriticPolicy
    for is_stock in (False, True):
        model = small_model(algo, "asf", floats(), actions)
        assert type(model.policy.action_dist) is type(stock(floats(), model.action_space, lambda _: 0.1).action_dist)
        if is_stock:
            model.policy._get_action_dist_from_latent = types.MethodType(stock._get_action_dist_from_latent, model.policy)
        states.append(copy.deepcopy(model.learn(16).policy.state_dict()))
    assert_identical(*states)


@pytest.mark.parametrize("actions", ACTIONS)
def test_kl_divergence_takes_ours_beside_a_stock_one(actions):
    ours, obs = small_model("ppo", "baseline", floats(), actions).policy, th.as_tensor(batch(floats()))
    twin, other = (ActorCriticPolicy(floats(), ACTIONS[actions], lambda _: 0.1, ortho_init=False) for _ in range(2))
    twin.load_state_dict(ours.state_dict())
    found, expected = (kl_divergence(other.get_distribution(obs), each.get_distribution(obs)) for each in (ours, twin))
    assert_identical(found, expected)
    assert (expected > 0).all()


@pytest.mark.parametrize("algo, actions", CASES)
def test_a_nan_ends_training_and_prediction_with_a_clear_error(algo, actions):
    model = small_model(algo, "baseline", floats(), actions)
    with pytest.raises(ValueError, match=r"NaN.*VecCheckNan"):
        model.predict(np.full(model.observation_space.shape, np.nan, np.float32))
    model.policy.action_net.bias.data[0] = th.nan
    with pytest.raises(ValueError, match=r"NaN.*learning_rate"):
        model.learn(8)


class Operations(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.seen = set()

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        self.seen.add(func.overloadpacket.__name__)
        return func(*args, **kwargs or {})


@pytest.mark.parametrize(
    "name, actions", [*((name, "Discrete") for name in NETWORKS), *(("asf", each[1]) for each in CASES[1:4])]
)
def test_off_the_cpu_a_rollout_step_reads_nothing_back(name, actions, monkeypatch):
    # Tensors on the meta device hold no values, so whatever would wait for a GPU fails.
    policy = small_model("ppo", name, pixels(), actions).policy.to("meta").eval()
    monkeypatch.setattr("torch.is_autocast_enabled", lambda _: False)
    obs = th.empty(2, *pixels().shape, dtype=th.uint8, device="meta")
    with th.no_grad(), Operations() as operations:
        assert policy(obs)[0].shape == (2, *policy.action_space.shape)
    assert not operations.seen & {"multinomial", "_is_all_true", "_local_scalar_dense"}
    with pytest.raises(RuntimeError, match="meta"):
        policy.get_distribution(obs)
