import copy

import pytest
import torch as th
from stable_baselines3 import PPO
from stable_baselines3.common.torch_layers import NatureCNN

from tests.envs import batch, floats, pixels
from tests.policies.helpers import assert_identical, outputs, small_model, small_ppo
from tests.policies.test_algorithms import DICT


@pytest.mark.parametrize(
    "name, space",
    [("asf", pixels()), ("sadn", pixels()), ("action-queries", pixels()), ("asf", floats()), ("baseline", floats())],
)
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


@pytest.mark.parametrize("algo", ["ppo", "dqn", "sac"])
@pytest.mark.parametrize(
    "name, space, kwargs", [("san-asf", DICT, {}), ("asf", None, dict(features_extractor_class=NatureCNN))]
)
def test_torsos_and_gated_layers_are_bfloat16_and_only_a_foreign_one_needs_hooks(algo, name, space, kwargs):
    model, seen = small_model(algo, name, space, precision="bf16", net_arch=[8], **kwargs), {}
    assert {type(module) for module in model.policy.modules() if module._forward_hooks} == set(kwargs.values())
    for path, layer in model.policy.named_modules():
        if path.endswith(("cnn.4", "highway", "action_net")) and "target" not in path:
            layer.register_forward_hook(
                lambda layer, _, out, path=path: seen.update({path: out.dtype}) if layer.training else None
            )
    model.learn(16)
    assert len(seen) > 1 and all(dtype == (th.float32 if "action" in path else th.bfloat16) for path, dtype in seen.items())
