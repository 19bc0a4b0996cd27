"""The action distributions are SB3's own. In a CUDA graph they do not wait for the device."""

import pytest
import torch as th
from stable_baselines3.common.distributions import kl_divergence
from stable_baselines3.common.policies import ActorCriticPolicy
from torch.utils._python_dispatch import TorchDispatchMode

from sb3_attention.policies.gpu.graphs import _Pass
from tests.envs import batch, floats, pixels
from tests.policies.helpers import ACTIONS, PPO_NETWORKS, assert_identical, small_model


@pytest.mark.parametrize("actions", ACTIONS)
def test_kl_divergence_takes_ours_beside_a_stock_one(actions):
    ours, obs = small_model("ppo", "baseline", floats(), actions).policy, th.as_tensor(batch(floats()))
    twin, other = (ActorCriticPolicy(floats(), ACTIONS[actions], lambda _: 0.1, ortho_init=False) for _ in range(2))
    twin.load_state_dict(ours.state_dict())
    found, expected = (kl_divergence(other.get_distribution(obs), each.get_distribution(obs)) for each in (ours, twin))
    assert_identical(found, expected)
    assert (expected > 0).all()


class Operations(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.seen = set()

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        self.seen.add(func.overloadpacket.__name__)
        return func(*args, **kwargs or {})


@pytest.mark.parametrize(
    "name, actions", [*((name, "Discrete") for name in PPO_NETWORKS), *(("asf", each) for each in list(ACTIONS)[1:])]
)
def test_the_pass_that_a_graph_captures_reads_nothing_back(name, actions, monkeypatch):
    # Tensors on the meta device hold no values, so whatever would wait for a GPU fails.
    policy = small_model("ppo", name, pixels(), actions).policy.to("meta").eval()
    monkeypatch.setattr("torch.is_autocast_enabled", lambda _: False)
    obs = th.empty(2, *pixels().shape, dtype=th.uint8, device="meta")
    with th.no_grad(), Operations() as operations:
        assert _Pass(policy, obs, acts=True)(obs)[0].shape == (2, *policy.action_space.shape)
    assert not operations.seen & {"_is_all_true", "_local_scalar_dense"}
    with pytest.raises(RuntimeError, match="meta"):
        policy.get_distribution(obs)
