import copy

import pytest
import torch as th
from stable_baselines3 import PPO

from tests.envs import batch, floats, pixels
from tests.policies.helpers import assert_identical, outputs, small_ppo


@pytest.mark.parametrize("name, space", [("asf", pixels()), ("sadn", pixels()), ("asf", floats()), ("baseline", floats())])
def test_updates_are_near_float32s_and_acting_is_float32(name, space, tmp_path):
    model, exact = small_ppo(name, space, precision="bf16"), small_ppo(name, space).policy
    results = []
    for policy in (copy.deepcopy(model.policy), exact):
        values, log_prob, _ = policy.evaluate_actions(th.as_tensor(batch(space, 16)), th.zeros(16))
        assert values.dtype == log_prob.dtype == th.float32 and not th.is_autocast_enabled("cpu")
        (values.square().sum() + log_prob.sum()).backward()
        results.append(th.cat([parameter.grad.flatten() for parameter in policy.parameters()]))
    assert 0 < (results[0] - results[1]).norm() < 0.2 * results[1].norm()

    model.learn(16).save(tmp_path / "model")
    loaded = PPO.load(tmp_path / "model").policy
    exact.load_state_dict(loaded.state_dict())
    assert loaded.precision == "bf16" and all(parameter.dtype == th.float32 for parameter in loaded.parameters())
    assert_identical(outputs(loaded.eval()), outputs(exact))


def test_an_error_does_not_leave_autocast_on():
    with pytest.raises(RuntimeError):
        small_ppo("asf", precision="bf16").policy.predict_values(th.zeros(1, 9, 44, 52))
    assert not th.is_autocast_enabled("cpu")


def test_unknown_precision():
    with pytest.raises(ValueError, match="'fp32' or 'bf16'"):
        small_ppo("asf", precision="fp16")
