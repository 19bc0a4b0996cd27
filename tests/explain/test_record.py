"""The tools from Python, on live models and environments."""

import copy
import pickle
import random
import warnings

import gymnasium as gym
import numpy as np
import pytest
import torch as th
from captum.attr import LayerGradCam
from matplotlib.figure import Figure
from PIL import Image
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.env_util import make_atari_env, make_vec_env
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecNormalize, sync_envs_normalization

from sb3_attention import ASFPolicy, BaselinePolicy, NativeAtariVecEnv, RecurrentASFPolicy
from sb3_attention.explain import attention, check, record, record_to, saliency
from tests.envs import Drawn, Noise, Quadrants, batch, floats, pixels
from tests.policies.helpers import algorithm_class, assert_identical, small_model, small_ppo


def test_an_episode_is_what_sb3_plays_and_outlives_its_model(tmp_path):
    model, env = PPO(ASFPolicy, "CartPole-v1", seed=0), gym.make("CartPole-v1")
    episode = record(model, gym.make("CartPole-v1"), seed=5)
    seen, done = [env.reset(seed=5)[0]], False
    while not done:
        obs, _, done, _, _ = env.step(model.predict(seen[-1], deterministic=True)[0])
        seen.append(obs)
    gates = attention(model, np.array(seen[:-1]))["focus"]
    th.nn.init.ones_(model.policy.mlp_extractor.policy_net.gate.linear.weight)
    episode = pickle.loads(pickle.dumps(episode))
    assert len(episode) == len(seen) - 1 and np.array_equal(episode["observation"], seen[:-1])
    np.testing.assert_allclose(episode["focus"], gates, atol=1e-6)
    assert isinstance(episode.figure(), Figure) and episode._repr_png_().startswith(b"\x89PNG")
    for suffix, start in [("pdf", b"%PDF"), ("SVG", b"<?xml"), ("html", b"<!doc"), ("npz", b"PK")]:
        episode.save(str(tmp_path / f"a.{suffix}"))
        assert (tmp_path / f"a.{suffix}").read_bytes().startswith(start)


def test_saving_later_draws_what_streaming_draws(tmp_path):
    model = small_ppo("san-asf", Quadrants().observation_space, Quadrants().action_space)
    record(model, Quadrants(), 3, method="attention", action=1).save(tmp_path / "a.png")
    record_to(tmp_path / "b.png", model, Quadrants(), 3, method="attention", action="1")
    assert (tmp_path / "a.png").read_bytes() == (tmp_path / "b.png").read_bytes()


@pytest.mark.slow
@pytest.mark.parametrize(
    "tool", [lambda *pair, **kw: record(*pair, 30, **kw), lambda *pair, **kw: check(*pair, 2, 2, 9, **kw)]
)
@pytest.mark.parametrize(
    "algo, kwargs", [(PPO, dict(n_steps=64, n_epochs=1)), (DQN, dict(learning_starts=32, exploration_final_eps=0.5))]
)
def test_training_goes_on_as_if_nothing_had_been_asked(tool, algo, kwargs):
    states = []
    for asks in (True, False):
        env = VecNormalize(make_vec_env("CartPole-v1", seed=0))
        model = algo("MlpPolicy", env, seed=0, **kwargs).learn(64)
        other = VecNormalize(make_vec_env("CartPole-v1", 2))
        other.obs_rms, other.ret_rms = env.obs_rms, env.ret_rms
        if asks:
            tool(model, other, deterministic=False)
        modes = [module.training for module in model.policy.modules()]
        model.learn(64, reset_num_timesteps=False)
        states.append(
            [model.policy.state_dict(), modes, vars(env.obs_rms), other.training, other.norm_reward, random.random()]
        )
    assert_identical(*states)


def test_sampling_follows_the_seed():
    model = PPO("MlpPolicy", "CartPole-v1", seed=0)
    first, again, other = (record(model, gym.make("CartPole-v1"), 20, deterministic=False, seed=s) for s in (1, 1, 2))
    assert first["action"].tolist() == again["action"].tolist() != other["action"].tolist()
    assert (first["action"] != first["probabilities"].argmax(axis=1)).any()


def test_the_training_environment_and_missing_statistics_get_warnings():
    env = gym.make("CartPole-v1")
    model = PPO("MlpPolicy", VecNormalize(DummyVecEnv([lambda: env])))
    for own in (model.get_env(), VecNormalize(DummyVecEnv([lambda: gym.Wrapper(env)]))):
        with pytest.warns(UserWarning, match="own training environment"):
            record(model, own, 1)
    with pytest.warns(UserWarning, match="trained under VecNormalize"):
        check(model, gym.make("CartPole-v1"), 2, 2, 1)
    other = VecNormalize(make_vec_env("CartPole-v1"))
    model.get_env().reset()
    with pytest.warns(UserWarning, match="trained under VecNormalize"):
        record(model, other, 1)
    sync_envs_normalization(model.get_env(), other)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        record(model, other, 1)


def test_an_episode_that_a_wrapper_ends_outside_the_monitor_counts():
    env = make_vec_env("CartPole-v1", wrapper_class=lambda env: gym.wrappers.TimeLimit(env, 5))
    model = PPO("MlpPolicy", "CartPole-v1")
    assert len(record(model, env)) == 5 and check(model, env, 2, 2, 22).to_dict()["returns"] == [5, 5]


@pytest.mark.parametrize("options", [{}, dict(n_lstm_layers=2, shared_lstm=True, enable_critic_lstm=False)])
def test_a_recurrent_agent_is_explained_in_its_real_state(options):
    model = algorithm_class("ppo_lstm")(RecurrentASFPolicy, Noise(floats()), policy_kwargs=dict(lstm_hidden_size=6, **options))
    th.nn.init.normal_(model.policy.mlp_extractor.policy_net.gate.linear.weight, std=5)
    episode = record(model, DummyVecEnv([lambda: Noise(floats())] * 2), 8, method="perturbation")
    state, start = None, np.ones(1, bool)
    for step, obs in enumerate(episode["observation"]):
        given = dict(state=state, episode_start=start)
        np.testing.assert_allclose(episode["focus"][step], attention(model, obs, **given)["focus"][0], atol=1e-5)
        np.testing.assert_allclose(
            episode["saliency"][step], saliency(model, obs, method="perturbation", **given)[0], atol=2e-2
        )
        with pytest.warns(UserWarning, match="no state="):
            assert np.allclose(attention(model, obs)["focus"][0], episode["focus"][step], atol=1e-5) == (step in (0, 5))
        state, start = model.predict(obs, state, start)[1], episode["game_over"][step : step + 1]


@pytest.mark.slow
@pytest.mark.parametrize(
    "stack",
    [
        lambda: VecFrameStack(DummyVecEnv([Quadrants]), 3),
        lambda: gym.wrappers.FrameStackObservation(gym.wrappers.ReshapeObservation(Quadrants(), (52, 52)), 3),
    ],
)
def test_three_stacked_frames_are_not_a_colour_frame(stack):
    model = PPO(BaselinePolicy, stack())
    episode = record(model, stack(), 4, per_frame=True)
    assert episode["saliency"].shape == (4, 3, 52, 52)
    assert np.array_equal(episode.steps[3].explanations[0].frames, episode["observation"][3])
    assert saliency(model, episode["observation"][3], method="perturbation", per_frame=True).shape == (1, 3, 52, 52)
    colour = Noise(pixels(3, 52, 52), Quadrants().action_space)
    assert record(model, colour, 1, per_frame=True)["saliency"].shape == (1, 1, 52, 52)


@pytest.mark.slow
@pytest.mark.parametrize("view, fits", [("whole", True), ("crop", False), ("mirror", False), ("none", False)])
def test_colour_needs_a_screen_with_the_observations_view(view, fits, tmp_path):
    model = PPO(BaselinePolicy, Drawn())
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        record(model, Drawn(view), 1, colour=True).save(tmp_path / "a.png")
    record(model, Drawn(view), 1).save(tmp_path / "b.png")
    assert any("drawn on the observation" in str(each.message) for each in warned) != fits
    assert (Image.open(tmp_path / "a.png").size == Image.open(tmp_path / "b.png").size) != fits


@pytest.mark.slow
@pytest.mark.parametrize("game", ["Pong", "MsPacman", "Enduro"])
def test_an_atari_frame_is_its_screen_and_a_crop_of_it_is_not(game):
    def make(**kwargs):
        return VecFrameStack(make_atari_env(f"ale_py:{game}NoFrameskip-v4", **kwargs), 4)

    def cropped(env):
        return gym.wrappers.TransformObservation(env, lambda obs: obs[34:194], pixels(160, 160, 3))

    model = PPO(BaselinePolicy, make(), n_steps=64)
    assert record(model, make(), 1, colour=True).panels[0].colour
    small = gym.wrappers.ResizeObservation(cropped(gym.make(f"{game}NoFrameskip-v4", render_mode="rgb_array")), (84, 84))
    crop = VecFrameStack(DummyVecEnv([lambda: gym.wrappers.GrayscaleObservation(small, keep_dim=True)]), 4)
    assert not record(model, crop, 1).panels[0].fits_screen
    assert record(model, NativeAtariVecEnv(f"{game}NoFrameskip-v4"), 1).env_id == f"{game}NoFrameskip-v4"


def test_grad_cam_moves_to_an_earlier_layer_when_the_last_map_is_one_position():
    model, obs = small_ppo("baseline", pixels(1, 36, 36)), batch(pixels(1, 36, 36))
    cnn = model.policy.features_extractor.cnn
    for layer, index in [(None, 3), ("cnn.1", 1)]:
        theirs = LayerGradCam(model.policy.predict_values, cnn[index]).attribute(
            th.as_tensor(obs).float(), 0, relu_attributions=True
        )
        theirs = th.nn.functional.interpolate(theirs, (36, 36), mode="bilinear")[:, 0].detach()
        assert theirs.std() > 0
        np.testing.assert_allclose(
            saliency(model, obs, method="grad-cam", target="value", layer=layer),
            theirs / theirs.amax((1, 2), True).clip(1e-30),
            atol=1e-4,
        )
    with pytest.raises(ValueError, match="more than one position"):
        saliency(model, obs, layer="cnn.5")


def test_layer_chooses_among_several_kinds_of_attention():
    model, obs = small_ppo("san-asf"), batch(pixels())
    alone = small_ppo("san")
    alone.policy.features_extractor.load_state_dict(model.policy.features_extractor.state_dict(), strict=False)
    assert np.array_equal(saliency(model, obs, method="attention", layer="conv1"), saliency(alone, obs, method="attention"))
    with pytest.raises(ValueError, match="What does: conv1, focus"):
        saliency(model, obs, method="attention", layer="conv2")


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda model: record(model, "CartPole-v1"), "gymnasium.make"),
        (lambda model: record("model.zip", Noise(floats())), "load_agent"),
        (lambda model: record(model, Noise(floats(40, 44, 2))), r"does not fit.*transpose\(2, 0, 1\)"),
        (lambda model: saliency(model, batch(floats(40, 44, 2))), r"channels last.*transpose\(2, 0, 1\)"),
        (lambda model: record([model, copy.copy(model)], Noise(floats(2, 40, 44))), "an environment of its own"),
        (lambda model: record(model, Noise(floats(2, 40, 44)), 10**6), "record_to"),
        (lambda model: check(model, Noise(floats(2, 40, 44)), episodes=1), "from 2 to 200"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call(small_model("ppo", "asf", floats(2, 40, 44)))
