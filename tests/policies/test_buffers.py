import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from stable_baselines3 import A2C, PPO
from stable_baselines3.common.env_util import make_vec_env

from sb3_attention import BaselinePolicy, DeviceDictRolloutBuffer, DeviceRolloutBuffer
from tests.envs import Noise, floats, pixels
from tests.policies.helpers import ACTIONS, assert_identical

SPACES = [floats(), pixels(7, 7, 3), spaces.Discrete(4), spaces.Dict(a=pixels(5, 5, 1), b=spaces.Discrete(3))]


def model_with(ours, space, actions="Discrete", algo=PPO, **buffer_kwargs):
    buffer = (DeviceDictRolloutBuffer if isinstance(space, spaces.Dict) else DeviceRolloutBuffer) if ours else None
    env = make_vec_env(lambda: Noise(space, ACTIONS[actions]), 3)
    kwargs = dict(batch_size=7, n_epochs=2) if algo is PPO else {}
    return algo(
        BaselinePolicy, env, n_steps=7, rollout_buffer_class=buffer, rollout_buffer_kwargs=buffer_kwargs, seed=0, **kwargs
    )


def after_two_rollouts(model, batch_size=8):
    """The weights, and then minibatches of the second rollout."""
    model.learn(42)
    np.random.seed(1)
    return [model.policy.state_dict(), [tuple(batch) for _ in range(2) for batch in model.rollout_buffer.get(batch_size)]]


@pytest.mark.parametrize("space, actions", zip(SPACES, ACTIONS, strict=True), ids=str)
@pytest.mark.parametrize("algo, batch_size", [(PPO, 8), (A2C, None)])
def test_minibatches_and_training_are_those_of_sb3s_buffer(space, actions, algo, batch_size):
    assert_identical(*(after_two_rollouts(model_with(ours, space, actions, algo), batch_size) for ours in (True, False)))


@pytest.mark.parametrize("space", [SPACES[0], SPACES[-1]], ids=str)
@pytest.mark.parametrize("runs_out", [False, True])
def test_a_rollout_too_large_for_the_device_uses_sb3s_buffer(space, runs_out, monkeypatch):
    def out_of_memory(*_):
        raise th.OutOfMemoryError

    if runs_out:
        monkeypatch.setattr(DeviceRolloutBuffer, "_upload", out_of_memory)
    with pytest.warns(UserWarning, match="too large for the device") as warned:
        found = after_two_rollouts(model_with(True, space, max_bytes=None if runs_out else 10))
    assert len(warned) == 1
    assert_identical(found, after_two_rollouts(model_with(False, space)))


def test_a_rollout_is_sent_once(monkeypatch):
    model, sent = model_with(True, floats()), []
    monkeypatch.setattr(model.rollout_buffer, "_upload", lambda array: sent.append(array) or th.as_tensor(array).flatten(0, 1))
    model.learn(21)
    assert len(sent) == 6


def test_a_saved_model_keeps_the_buffer(tmp_path):
    model = model_with(True, floats()).learn(21)
    model.save(tmp_path / "a.zip")
    assert isinstance(PPO.load(tmp_path / "a.zip", model.env).learn(21).rollout_buffer, DeviceRolloutBuffer)
