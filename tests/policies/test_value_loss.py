"""BaselinesValueLoss against each algorithm's own source, with the maximum written in."""

import inspect
import re
import sys
import textwrap

import gymnasium as gym
import pytest
import torch as th
from sb3_contrib import MaskablePPO, RecurrentPPO
from stable_baselines3 import A2C, PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.utils import LinearSchedule

from sb3_attention import ASFPolicy, BaselinesValueLoss, DeviceRolloutBuffer
from tests.policies.helpers import assert_identical

STEPS = 192


def with_the_maximum(algo):
    errors = "th.maximum((values - rollout_data.returns) ** 2, (values_pred - rollout_data.returns) ** 2)"
    loss = f"value_loss = {errors}{'[mask]' * (algo is RecurrentPPO)}.mean()"
    source, count = re.subn(r"value_loss = .*", loss, textwrap.dedent(inspect.getsource(algo.train)))
    assert count == 1
    names = dict(vars(sys.modules[algo.__module__]))
    exec(source, names)
    return type("Reference", (algo,), {"train": names["train"]})


def model_of(algo, policy=ASFPolicy, **kwargs):
    """Large steps and a narrow clip, so that many values leave it in the wrong direction."""
    env = make_vec_env("CartPole-v1", 2, wrapper_class=Unmasked)
    settings = dict(n_steps=32, batch_size=16, n_epochs=3, learning_rate=0.01, gamma=0.5, seed=0)
    return algo(policy, env, **settings | {"clip_range_vf": LinearSchedule(0.2, 0.0, 1.0)} | kwargs)


class Unmasked(gym.Wrapper):
    def action_masks(self):
        return [True, True]


def weights(model):
    return th.nn.utils.parameters_to_vector(model.policy.parameters()).detach()


@pytest.mark.parametrize(
    "algo, policy, kwargs",
    [
        (PPO, "MlpPolicy", {}),
        (PPO, ASFPolicy, dict(policy_kwargs=dict(diversity_coef=0.1))),
        (PPO, ASFPolicy, dict(rollout_buffer_class=DeviceRolloutBuffer)),
        (PPO, ASFPolicy, dict(target_kl=0.005)),
        (MaskablePPO, "MlpPolicy", {}),
        (RecurrentPPO, "MlpLstmPolicy", dict(policy_kwargs=dict(lstm_hidden_size=8))),
    ],
)
@pytest.mark.slow
def test_it_trains_as_if_the_maximum_were_written_in(algo, policy, kwargs):
    expected = weights(model_of(with_the_maximum(algo), policy, **kwargs).learn(STEPS))
    ours = weights(model_of(algo, policy, **kwargs).learn(STEPS, BaselinesValueLoss()))
    stock = weights(model_of(algo, policy, **kwargs).learn(STEPS))
    assert (ours - expected).abs().max() < 1e-4 and (stock - expected).abs().max() > 1e-2


def test_without_a_clip_it_changes_nothing():
    trained = [model_of(PPO, clip_range_vf=None).learn(64, callback) for callback in (None, BaselinesValueLoss())]
    assert_identical(*map(weights, trained))


@pytest.mark.slow
@pytest.mark.parametrize("interrupted", [False, True])
def test_the_model_keeps_nothing_of_it(interrupted, tmp_path):
    def interrupt(*_):
        raise KeyboardInterrupt

    model = model_of(PPO)
    if interrupted:
        with model.policy.optimizer.register_step_pre_hook(interrupt), pytest.raises(KeyboardInterrupt):
            model.learn(64, BaselinesValueLoss())
    else:
        model.learn(64, BaselinesValueLoss())
    model.save(tmp_path / "a.zip")
    assert b"BaselinesValueLoss" not in (tmp_path / "a.zip").read_bytes()
    went_on = []
    for each in (model, PPO.load(tmp_path / "a.zip", model_of(PPO).env)):
        each.set_random_seed(1)
        went_on.append(weights(each.learn(STEPS)))
    assert_identical(*went_on)


def test_an_algorithm_without_the_clip_is_refused():
    with pytest.raises(ValueError, match="A2C has none"):
        A2C("MlpPolicy", "CartPole-v1").learn(5, BaselinesValueLoss())
