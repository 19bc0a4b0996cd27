"""TransformerPolicy under unchanged RecurrentPPO."""

import inspect
from unittest.mock import patch

import gymnasium as gym
import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from rl_zoo3.enjoy import enjoy
from rl_zoo3.hyperparams_opt import HYPERPARAMS_CONVERTER, HYPERPARAMS_SAMPLER
from sb3_contrib import MaskablePPO, RecurrentPPO
from sb3_contrib.common.recurrent.policies import RecurrentActorCriticPolicy
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.callbacks import EvalCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor

from sb3_attention import SelfAttentionCNN, TokenAttention, TransformerPolicy, resolve_policy
from sb3_attention.envs import recall
from sb3_attention.policies.resolve import policy_name
from tests import equations
from tests.commands import SHORT, cli, refusal
from tests.envs import Noise, batch, floats, pixels
from tests.policies.helpers import ACTIONS, assert_identical, assert_trains, small_model
from tests.policies.test_algorithms import DICT, MINE

SMALL = dict(window=4, width=8, n_heads=2)


class Uneven(Noise):
    """Episodes of random lengths, from one step up."""

    def step(self, action):
        obs, reward, *_ = super().step(action)
        return obs, reward, self.np_random.random() < 0.1, False, {}


@pytest.mark.parametrize(
    "space, window, options",
    [
        (floats(), 3, {}),
        (floats(), 40, dict(n_layers=2)),
        (floats(20), 10, dict(shared_lstm=True, enable_critic_lstm=False)),
        (spaces.Discrete(4), 10, dict(enable_critic_lstm=False)),
        (DICT, 3, dict(share_features_extractor=False)),
    ],
)
def test_an_update_sees_what_acting_saw(space, window, options):
    env = make_vec_env(lambda: gym.wrappers.TimeLimit(Uneven(space), 13), 3, seed=0)
    kwargs = SMALL | options | dict(window=window)
    model = RecurrentPPO(TransformerPolicy, env, n_steps=8, batch_size=8, policy_kwargs=kwargs, seed=0)
    equations.scrambled(model.policy, 0.05).float()
    _, callback = model._setup_learn(100)
    # Later rollouts begin in mid-episode.
    for _ in range(4):
        model.collect_rollouts(model.env, callback, model.rollout_buffer, 8)
        for each in (*model.rollout_buffer.get(5), *model.rollout_buffer.get(24)):
            values, log_prob, _ = model.policy.evaluate_actions(
                each.observations, each.actions.long().flatten(), each.lstm_states, each.episode_starts
            )
            real = each.mask > 0
            th.testing.assert_close(log_prob[real], each.old_log_prob[real], atol=1e-5, rtol=0)
            th.testing.assert_close(values.flatten()[real], each.old_values[real], atol=1e-4, rtol=0)


@pytest.mark.parametrize("start", [0, 3])
def test_nothing_comes_from_an_earlier_episode(start):
    memory = equations.scrambled(small_model("ppo_lstm", "transformer", floats(), **SMALL).policy.lstm_actor)
    x, starts = th.randn(7, 5, dtype=th.float64), th.eye(7, dtype=th.float64)[start]
    stale = memory(th.randn(9, 1, 5, dtype=th.float64))[1]
    found, _ = TransformerPolicy._process_sequence(x, stale, starts, memory)
    th.testing.assert_close(found[start:], equations.memory(memory, x[start:])[0])


@pytest.mark.parametrize("starting", [[], [0, 10], [0, 7]])
def test_an_lstm_gets_sb3s_results_and_gradients(starting):
    policy = small_model("ppo_lstm", "baseline", floats(), lstm_hidden_size=4, n_lstm_layers=2).policy.double()
    x, state = th.randn(15, 5, dtype=th.float64), tuple(th.randn(2, 2, 3, 4, dtype=th.float64))
    starts = th.eye(15, dtype=th.float64)[starting].sum(dim=0)

    def through(owner):
        outputs, after = owner._process_sequence(x, state, starts, policy.lstm_actor)
        return outputs, after, th.autograd.grad(outputs.square().sum(), list(policy.lstm_actor.parameters()))

    th.testing.assert_close(through(policy), through(RecurrentActorCriticPolicy))


@pytest.mark.slow
@pytest.mark.parametrize(
    "options, name",
    [
        *((dict(space=floats(), actions=actions), "transformer") for actions in ACTIONS),
        (dict(space=floats(), actions="Box", use_sde=True), "transformer"),
        *((dict(space=ACTIONS[kind]), "transformer") for kind in ("Discrete", "MultiDiscrete", "MultiBinary")),
        (dict(space=DICT, precision="bf16"), "transformer"),
        (dict(space=pixels(1, 36, 36), n_layers=2), "transformer"),
        (dict(space=pixels(1, 36, 36), features_extractor_class=SelfAttentionCNN), "san-transformer"),
        (dict(space=floats(3, 2), features_extractor_class=TokenAttention), "TokenAttention-transformer"),
        (MINE, "Mine-transformer"),
    ],
)
def test_trains_saves_and_predicts_with_a_state(options, name, tmp_path):
    model = small_model("ppo_lstm", "transformer", **SMALL, **options)
    assert policy_name(model.policy) == name
    assert_trains(model.policy, lambda: model.learn(16))
    model.save(tmp_path / "model")
    model.policy.save(tmp_path / "policy.pth")

    def play(agent):
        state, obs, actions = None, batch(model.observation_space, 2), []
        for step in range(6):
            action, state = agent.predict(obs, state, np.array([step == 0, step % 3 == 0]), deterministic=True)
            actions.append(action)
        return actions, state

    for loaded in (RecurrentPPO.load(tmp_path / "model"), TransformerPolicy.load(tmp_path / "policy.pth")):
        assert_identical(play(loaded), play(model))


def test_eval_callback():
    callback = EvalCallback(Monitor(Noise(floats())), eval_freq=8, n_eval_episodes=2, verbose=0)
    small_model("ppo_lstm", "transformer", floats(), **SMALL).learn(8, callback)
    assert np.isfinite(callback.best_mean_reward)


@pytest.mark.parametrize("algorithm", [PPO, DQN, MaskablePPO])
def test_another_algorithm_is_told_the_right_one(algorithm):
    with pytest.raises(ValueError, match=r"Use RecurrentPPO \(ppo_lstm\)"):
        algorithm(TransformerPolicy, "CartPole-v1")
    with pytest.raises(ValueError, match=r"Use RecurrentPPO \(ppo_lstm\)"):
        resolve_policy("transformer", algorithm, "CartPole-v1")


def test_a_buffer_past_the_limit_is_refused_with_what_to_lower():
    env = make_vec_env(lambda: Noise(floats(64)), 4)
    buffer = RecurrentPPO(TransformerPolicy, env, n_steps=2, batch_size=8, policy_kwargs=dict(window=1024)).rollout_buffer
    size = 1024 * sum(array.nbytes for name, array in vars(buffer).items() if "_states_" in name)
    with pytest.raises(ValueError, match=rf"{size / 1e9:.1f} GB.*Lower window \(1024\), n_steps \(2048\)"):
        RecurrentPPO(TransformerPolicy, env, n_steps=2048, policy_kwargs=dict(window=1024))


def test_the_lstms_sizes_are_taken_and_ignored_but_not_shown():
    policy = small_model("ppo_lstm", "transformer", floats(), lstm_hidden_size=3, n_lstm_layers=2, **SMALL).policy
    assert not any(isinstance(module, th.nn.LSTM) for module in policy.modules()) and policy.lstm_output_dim == 8
    shown = inspect.signature(TransformerPolicy).parameters
    assert {"window", "shared_lstm"} < shown.keys() and not {"lstm_hidden_size", "tokens"} & shown.keys()


def test_positional_arguments_are_in_the_order_shown():
    shown = {name: each.default for name, each in inspect.signature(TransformerPolicy).parameters.items()}
    shown |= dict(observation_space=floats(), action_space=floats(2), lr_schedule=lambda _: 0.1, enable_critic_lstm=False)
    assert TransformerPolicy(*list(shown.values())[: list(shown).index("window")]).lstm_critic is None


@pytest.mark.slow
def test_the_zoos_own_entry_for_an_lstm_trains_it_and_enjoy_plays_it(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    flags = ["--algo", "ppo_lstm", "--env", "CartPoleNoVel-v1", "-f", "logs"]
    cli("train", *flags, "--policy", "transformer", *SHORT, "n_epochs:1")
    assert "Policy: transformer (sb3_attention.TransformerPolicy)" in capsys.readouterr().out
    monkeypatch.setattr("sys.argv", ["enjoy", *flags, "--no-render", "-n", "200"])
    enjoy()
    assert "Episode Reward" in capsys.readouterr().out
    assert "--algo ppo_lstm" in refusal("train", "--env", "CartPole-v1", "-conf", "transformer")


@pytest.mark.slow
def test_a_search_tries_its_sizes(tmp_path):
    flags = ["--algo", "ppo_lstm", "--env", "KeyRecall-v0", "--policy", "transformer", "-conf", "transformer", "-f", tmp_path]
    search = ["-optimize", "--n-trials", 1, "--n-evaluations", 1, "--eval-episodes", 1, "--sampler", "random"]
    with patch.dict(HYPERPARAMS_SAMPLER, ppo_lstm=lambda *_: {}), patch.dict(HYPERPARAMS_CONVERTER, ppo_lstm=dict):
        cli("train", *flags, *search, "--no-optim-plots", *SHORT)
    best = next(tmp_path.rglob("best.yml")).read_text()
    assert all(name in best for name in ("window", "width", "n_heads", "n_layers"))


def test_the_recall_task_pays_for_the_value_at_its_deciding_age():
    env, without_memory = gym.make("KeyRecall-v0").unwrapped, []
    for seed in range(200):
        shown, total, over = [env.reset(seed=seed)[0]], 0, False
        while not over:
            keys, values, asked = (each.argmax(1) for each in np.split(np.array(shown[::-1]), [6, 10], axis=1))
            assert env.deciding_age == list(keys).index(asked[0])
            without_memory.append(values[0] == values[env.deciding_age])
            obs, reward, over, *_ = env.step(values[env.deciding_age])
            shown, total = [*shown, obs], total + reward
        assert total == pytest.approx(1) and len(shown) == recall.STEPS + 1
    assert np.mean(without_memory) == pytest.approx(0.42, abs=0.02)


@pytest.mark.slow
def test_it_learns_to_recall_by_content():
    settings = dict(n_steps=40, batch_size=160, n_epochs=4, learning_rate=2e-3, gamma=0.0, policy_kwargs=dict(window=40))
    model = RecurrentPPO(TransformerPolicy, make_vec_env("KeyRecall-v0", 8), seed=0, **settings).learn(20_000)
    assert evaluate_policy(model, make_vec_env("KeyRecall-v0", 8, seed=1), 32)[0] > 0.8
