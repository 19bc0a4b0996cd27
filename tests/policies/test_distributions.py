"""The lean rollout step, against SB3's own distributions."""

import copy

import numpy as np
import pytest
import torch as th
from sb3_contrib.common.maskable.distributions import make_masked_proba_distribution
from stable_baselines3.common.distributions import make_proba_distribution
from torch.utils._python_dispatch import TorchDispatchMode

from sb3_attention.registry import ALGORITHMS, NETWORKS
from tests.envs import floats, pixels
from tests.policies.helpers import assert_identical, small_model

CASES = [(algo, actions) for algo in ("ppo", "trpo", "maskable_ppo", "ppo_lstm") for actions in ALGORITHMS[algo].actions]


@pytest.mark.parametrize("algo, actions", CASES)
def test_training_is_bit_for_bit_that_with_sb3s_distributions(algo, actions):
    states = []
    for make in (None, make_masked_proba_distribution if algo == "maskable_ppo" else make_proba_distribution):
        model = small_model(algo, "asf", floats(), actions)
        assert type(model.policy.action_dist).__module__.startswith("sb3_attention")
        if make:
            model.policy.action_dist = make(model.action_space)
        states.append(copy.deepcopy(model.learn(16).policy.state_dict()))
    assert_identical(*states)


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
