"""The tools on action queries, of which they know nothing."""

import gymnasium as gym
import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from sb3_attention import ActionQueryPolicy, AttentionCallback, load_agent
from sb3_attention.explain import attention, check, knocked_out, record, saliency
from sb3_attention.registry import ALGORITHMS
from tests import equations
from tests.envs import Noise, batch, floats
from tests.policies.helpers import small_model
from tests.policies.test_queries import MIXED, MIXED_OPTIONS, SMALL, all_outputs, entities


def cue_reader():
    """Planted for LastCue: a token holds its cue plus its place, which every query looks for, and then its kind."""
    options = dict(width=5, n_heads=1, net_arch=[])
    model = PPO(ActionQueryPolicy, gym.make("sb3_attention.envs:LastCue-v0"), policy_kwargs=options)
    layers = model.policy.mlp_extractor.policy_net
    (embedding,) = layers.encoder.embeddings
    with th.no_grad():
        for parameter in model.policy.parameters():
            parameter.zero_()
        for layer in (embedding.first, embedding.second, layers.key, layers.content):
            layer.weight.copy_(th.eye(5))
        embedding.place[:, 0], layers.queries[:, 0] = th.arange(16) / 16, 300
        model.policy.action_net.weight[:, 1:] = 10 * th.eye(4)
    return model


@pytest.mark.slow
def test_check_finds_the_deciding_row_and_the_need_for_attention():
    result = check(cue_reader(), make_vec_env("LastCue-v0", 5), samples=20, episodes=5)
    found = result.to_dict()
    assert found["returns"] == pytest.approx([1] * 5) and found["methods"]["attention"]["on_deciding_row"] == 1
    assert found["knock_outs"]["uniform-gates"]["return_change"]["mean"] < -0.3
    assert found["knock_outs"]["frozen"]["return_change"]["mean"] < -0.3 and found["fixed_share"]["queries"] < 0.5
    assert found["knock_outs"]["action-gates"]["return_change"]["mean"] == 0
    assert "attention     100%" in str(result) and result.verdict.startswith("Yes")


@pytest.mark.slow
def test_a_map_that_misses_the_deciding_row_is_told_so():
    model = cue_reader()
    model.policy.mlp_extractor.policy_net.queries.data *= -1
    assert check(model, gym.make("LastCue-v0"), 20, 2).to_dict()["methods"]["attention"]["on_deciding_row"] == 0


def test_rows_and_columns_have_names(tmp_path):
    names = [f"t-{age}" for age in reversed(range(16))]
    episode = record(cue_reader(), gym.make("LastCue-v0"), 3, row_names=names)
    assert episode.panels[0].rows == names and episode.panels[0].inputs[:2] == ["t-15, cue", "t-15, kind 0"]
    assert record(cue_reader(), gym.make("LastCue-v0"), 1, state_names=list("abcde")).panels[0].inputs[6] == "row 1, b"
    for suffix in ("png", "html", "npz"):
        episode.save(tmp_path / f"episode.{suffix}")
    arrays = np.load(tmp_path / "episode.npz")
    assert arrays["queries"][:, 0].argmax(axis=1).tolist() == [np.flatnonzero(obs[:, 0])[-1] for obs in arrays["observation"]]
    with pytest.raises(ValueError, match=r"row_names=\) needs 16 names"):
        record(cue_reader(), gym.make("LastCue-v0"), 1, row_names=["one"])


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_padding_gets_no_weight_even_in_a_knock_out(algo):
    model, obs = (
        small_model(algo, "action-queries", floats(5, 3), tokens="entities", n_layers=1, **SMALL),
        entities(2, 3).numpy(),
    )
    for target in ["action"] if "dqn" in algo else ["action", "value"]:
        found = saliency(model, obs, method="attention", target=target, episode_start=np.ones(3)).reshape(3, 5, 3)
        assert (found[:, :2] > 0).all() and not found[:, 2:].any()
    with knocked_out(model, "uniform-gates"):
        weights = attention(model, obs, episode_start=np.ones(3))["queries"]
    np.testing.assert_allclose(weights, np.broadcast_to([0.5, 0.5, 0, 0, 0], weights.shape), atol=1e-6)


def test_each_key_of_a_dict_gets_its_own_weights():
    model, obs = small_model("ppo", "action-queries", MIXED, **SMALL, **MIXED_OPTIONS), batch(MIXED)
    equations.scrambled(model.policy, 0.2).float()
    counts = {key: count for key in MIXED if (count := dict(cars=4, gear=1, past=2, speed=2, view=25).get(key))}
    weights = attention(model, obs)["queries"][:, 1]
    for key, own in zip(counts, np.split(weights, np.cumsum([*counts.values()])[:-1], axis=1), strict=True):
        found = saliency(model, obs, method="attention", action=1, key=key).reshape(4, counts[key], -1)[..., 0]
        np.testing.assert_allclose(found, own / own.max(axis=1, keepdims=True).clip(1e-30), atol=1e-5)


def test_a_table_and_its_mask_need_no_key():
    space = spaces.Dict(a_mask=spaces.MultiBinary(4), cars=floats(4, 3))
    model = small_model("ppo", "action-queries", space, mask_key="a_mask", **SMALL)
    assert saliency(model, batch(space), method="attention").shape == (4, 12)


def test_the_callback_logs_the_queries():
    model = small_model("ppo", "action-queries", floats(4, 3), **SMALL)
    model.policy.mlp_extractor.policy_net.key.weight.data.zero_()
    model.set_logger(logger := Logger(None, []))
    model.learn(8, AttentionCallback(), log_interval=None)
    assert (
        logger.name_to_value["attention/queries_entropy"] == pytest.approx(1) and "attention/queries" in logger.name_to_value
    )


@pytest.mark.parametrize(
    "algo, pointer, masked",
    [
        ("ppo", False, False),
        ("maskable_ppo", True, True),
        ("qrdqn", True, False),
        ("sac", False, True),
        ("ppo_lstm", False, True),
    ],
)
def test_an_agent_is_loaded_for_another_number_of_entities(algo, pointer, masked, tmp_path):
    def env(rows):
        space = spaces.Dict(cars=floats(rows, 3), seen=spaces.MultiBinary(rows)) if masked else floats(rows, 3)
        return Noise(space, floats(2) if algo == "sac" else spaces.Discrete(rows + 1 if pointer else 3))

    def value(model, padding):
        cars = entities(4, padding)
        return all_outputs(model.policy, dict(cars=cars, seen=cars.any(dim=2)) if masked else cars)[:, -1]

    options = dict(tokens="entities", pointer=pointer, mask_key="seen" if masked else None, **SMALL)
    model = small_model(algo, "action-queries", env=env(4), **options)
    model.save(tmp_path / "model.zip")
    loaded, larger = load_agent(tmp_path / "model.zip", env(9))
    assert (loaded.observation_space, loaded.action_space) == (larger.observation_space, larger.action_space)
    th.testing.assert_close(value(loaded, 5), value(model, 0))


@pytest.mark.parametrize("remedy", [dict(norm_obs=False), dict(norm_obs_keys=["speed"])])
def test_statistics_that_leave_the_entities_alone_fit_another_number(remedy, tmp_path):
    def env(rows):
        return Noise(spaces.Dict(cars=floats(rows, 3), speed=floats(2)))

    statistics = VecNormalize(DummyVecEnv([lambda: env(4)]), **remedy)
    small_model("ppo", "action-queries", env=statistics, tokens="entities").learn(8).save(tmp_path / "model.zip")
    statistics.save(tmp_path / "statistics.pkl")
    model, larger = load_agent(tmp_path / "model.zip", env(9), tmp_path / "statistics.pkl")
    assert record(model, larger, 1)["observation"].shape == (1, 9, 3)


@pytest.mark.slow
def test_what_padding_holds_changes_no_figure_of_check():
    def env(filler):
        def masked(obs):
            return obs | {"cars": np.where(obs["seen"][:, None], obs["cars"], np.float32(filler))}

        space = spaces.Dict(cars=floats(6, 3), seen=spaces.MultiBinary(6))
        space.seed(0)
        return gym.wrappers.TransformObservation(Noise(space), masked, space)

    model = small_model("ppo", "action-queries", env=env(0), tokens="entities", mask_key="seen", **SMALL)
    equations.scrambled(model.policy, 0.5).float()
    zeros, nans = (check(model, env(filler), 8, 2, deterministic=False).to_dict()["methods"] for filler in (0, np.nan))
    assert zeros == nans and zeros["attention"]["area"] > 0


@pytest.mark.slow
def test_padding_does_not_make_a_map_look_like_an_untrained_one():
    def correlations(padding):
        space = floats(4, 3)
        space.seed(0)
        env = gym.wrappers.TransformObservation(
            Noise(space), lambda obs: np.pad(obs, [(0, padding), (0, 0)]), floats(4 + padding, 3)
        )
        model = small_model("ppo", "action-queries", env.observation_space, tokens="entities", **SMALL)
        equations.scrambled(model.policy, 0.5).float()
        found = check(model, env, 8, 2).to_dict()["methods"]
        return {method: each["untrained_correlation"] for method, each in found.items()}

    assert correlations(20) == pytest.approx(correlations(0), abs=0.01)


@pytest.mark.slow
def test_check_samples_every_part_of_an_episode():
    """The agent always finds the right row, and this environment names that row only at every tenth step."""

    class TenthSteps(gym.Wrapper):
        @property
        def deciding_row(self):
            task = self.env.unwrapped
            return task.deciding_row if task.steps_left % 10 == 0 else (task.deciding_row + 1) % 16

    found = check(cue_reader(), TenthSteps(gym.make("sb3_attention.envs:LastCue-v0")), 60, 2).to_dict()
    assert 0 < found["methods"]["attention"]["on_deciding_row"] < 0.3


@pytest.mark.parametrize("options, shape", [({}, (9, 3)), (dict(tokens="entities"), (9, 4))])
def test_other_rows_or_columns_are_refused(options, shape, tmp_path):
    small_model("ppo", "action-queries", floats(4, 3), **options).save(tmp_path / "model.zip")
    with pytest.raises(ValueError, match=r"does not fit.*tokens='entities'"):
        load_agent(tmp_path / "model.zip", Noise(floats(*shape)))
