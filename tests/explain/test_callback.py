import pytest
import torch as th
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from sb3_attention import AttentionCallback
from tests.commands import SHORT, cli
from tests.envs import floats, pixels
from tests.policies.helpers import assert_identical, small_ppo


@pytest.mark.slow
def test_named_in_a_zoo_file_it_reaches_tensorboard(tmp_path):
    conf = tmp_path / "conf.yml"
    conf.write_text("default:\n  n_timesteps: 1\n  callback:\n    - sb3_attention.AttentionCallback: {log_freq: 1e1}\n")
    flags = ["--env", "Quadrants-v0", "--policy", "san-asf", "-conf", conf, "-f", tmp_path, "-tb", tmp_path / "tb"]
    cli("train", *flags, *SHORT)
    tags = EventAccumulator(str(next(tmp_path.glob("tb/*/*")))).Reload().Tags()
    assert set(tags["images"]) == {"attention/focus", "attention/hires-cam", "attention/attention"}
    assert {"attention/focus_entropy", "attention/conv1_entropy", "attention/action_spread"} <= set(tags["scalars"])


@pytest.mark.parametrize("name, space", [pytest.param("san-asf", pixels(), marks=pytest.mark.slow), ("asf", floats())])
def test_training_is_the_same_with_it(name, space):
    with_it = small_ppo(name, space).learn(32, AttentionCallback(log_freq=8))
    assert_identical(with_it.policy.state_dict(), small_ppo(name, space).learn(32).policy.state_dict())


def test_even_gates_have_entropy_one_and_no_spread():
    model = small_ppo("asf", floats())
    th.nn.init.zeros_(model.policy.mlp_extractor.policy_net.gate.linear.weight)
    logged = model.learn(16, AttentionCallback(), log_interval=None).logger.name_to_value
    assert logged["attention/focus_entropy"] == pytest.approx(1) and logged["attention/action_spread"] < 1e-6
