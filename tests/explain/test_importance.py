"""`importance` on planted answers. Run as a module, it prints how often its intervals hold the true values."""

import gymnasium as gym
import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from gymnasium.wrappers import FlattenObservation, FrameStackObservation, TransformObservation
from PIL import Image
from sb3_contrib import RecurrentPPO
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize

from sb3_attention.explain import importance
from sb3_attention.explain.evidence import EpisodeResult, return_change
from sb3_attention.explain.inputs import inputs_of
from sb3_attention.explain.play import playing
from sb3_attention.policies.spaces import by_key
from sb3_attention.registry import ALGORITHMS
from tests.commands import cli, refusal
from tests.envs import Noise, Strict, floats, pixels
from tests.policies.helpers import small_model

STEPS = 10


class Signal(gym.Env):
    """Name the signal's sign, or with `lag` that of the step before. Perfect play returns 1, and blind play 0.5."""

    input_names = ("noise", "offset", "signal", "copy")
    observation_space, action_space = spaces.Box(-9, 9, (4,), np.float32), spaces.Discrete(2)

    def __init__(self, lag=0):
        self.lag = lag

    def observe(self):
        self.signs.append(1 if self.np_random.random() < 0.5 else -1)
        return np.float32([self.np_random.random(), 5 + self.np_random.random() / 10, self.signs[-1], self.signs[-1]])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.signs = [-1]
        return self.observe(), {}

    def step(self, action):
        reward = (action == (self.signs[-1 - self.lag] > 0)) / STEPS
        return self.observe(), reward, len(self.signs) == STEPS + 2, False, {}


def signals(count=20, **kwargs):
    return make_vec_env(Signal, count, env_kwargs=kwargs)


@th.no_grad()
def linear(env, weights, bias=0.0, policy="MlpPolicy"):
    """Its last output is this function of the observation, and any other is zero."""
    policy = PPO(policy, env, policy_kwargs=dict(net_arch=[]), n_steps=64).policy
    policy.action_net.weight.zero_()[-1], policy.action_net.bias[-1] = th.tensor(weights), bias
    return policy


def ranked(*args, **kwargs):
    return importance(*args, **kwargs).to_frame().set_index("name")


def assert_only(frame, name, decision=0.5, loss=0.5):
    top, rest = frame.iloc[0], frame.iloc[1:]
    assert top.name == name and not rest[["decision_change", "return_change"]].to_numpy().any()
    assert 0 < top.decision_low < decision < top.decision_high and top.return_low < -loss < top.return_high < 0


def test_an_input_for_which_zero_is_no_neutral_value_does_not_rank_for_that():
    policy = linear(Signal(), [0, 3, 1, 0], bias=-15)
    assert policy.predict(np.float32([[0, 5, 1, 1], [0, 0, 1, 1]]), deterministic=True)[0].tolist() == [1, 0]
    frame = ranked(policy, signals())
    assert_only(frame, "signal")
    # Twenty episodes without a change do not prove that there never is one.
    assert (frame.decision_high > 0).all() and (frame.return_low < 0).all()


@pytest.mark.parametrize("weights, change", [([0, 1, 1, 1], 0), ([0, 0, 9, -8], 0.5)], ids=["back up", "cancel"])
def test_correlated_inputs(weights, change):
    """Three copies that vote hide each other. Two that nearly cancel are thrown by a pair that never occurs."""
    env = make_vec_env(lambda: TransformObservation(Signal(), lambda obs: obs[[0, 2, 2, 3]], Signal.observation_space), 20)
    frame = ranked(linear(env, weights), env)
    assert (frame.decision_change["signal"], -frame.return_change["signal"]) == pytest.approx([change] * 2, abs=0.12)
    assert frame.decision_change["copy"] == 0


def test_continuous_actions_move_within_their_bounds():
    env = make_vec_env(lambda: Noise(floats(2), floats(1)), 20)
    # Two uniform numbers from -1 to 1 lie 2/3 apart on average.
    top = ranked(linear(env, [0, 0.5]), env).iloc[0]
    assert top.name == "input 1" and top.decision_low < 1 / 3 < top.decision_high
    assert not ranked(linear(env, [0, 0.5], bias=2), env, 2).decision_change.any()


@pytest.mark.parametrize("stacker", ["SB3", "Gymnasium"])
def test_the_frame_that_decides(stacker):
    if stacker == "SB3":
        env = VecFrameStack(signals(lag=1), 3)
    else:
        env = make_vec_env(lambda: FrameStackObservation(Signal(lag=1), 3, padding_type="zero"), 20)
    assert_only(ranked(linear(env, np.eye(12)[6]), env), "1 step ago", 0.45, 0.45)


@th.no_grad()
def test_an_input_that_counts_only_through_memory():
    options = dict(net_arch=[], lstm_hidden_size=4, enable_critic_lstm=False)
    policy = RecurrentPPO("MlpLstmPolicy", Signal(), policy_kwargs=options).policy
    for parameter in policy.parameters():
        parameter.zero_()
    # Unit 0 takes the signal, unit 1 takes it from there a step later, and the action follows that.
    lstm = policy.lstm_actor
    lstm.bias_ih_l0.copy_(th.tensor([9, -9, 0, 9]).repeat_interleave(4))
    lstm.weight_ih_l0[8, 2] = lstm.weight_hh_l0[9, 0] = policy.action_net.weight[1, 1] = 9
    assert_only(ranked(policy, signals(lag=1)), "signal", 0.45, 0.45)


def test_a_dicts_keys_and_the_entries_of_one_under_vecnormalize():
    space = spaces.Dict(a=floats(2), b=floats(2))
    env = make_vec_env(lambda: TransformObservation(Signal(), lambda obs: dict(a=obs[:2], b=obs[2:] + 7), space), 20)
    env, policy = VecNormalize(env), linear(env, [0, 0, 0, 1], policy="MultiInputPolicy")
    env.obs_rms["b"].mean[:] = 7
    assert_only(ranked(policy, env), "b")
    assert_only(ranked(policy, env, key="b", state_names=["first", "second"]), "second")
    assert (env.obs_rms["b"].mean == 7).all() and env.training


def test_a_discrete_observation_is_one_input():
    env = make_vec_env(lambda: TransformObservation(Signal(), lambda obs: int(obs[2] > 0), spaces.Discrete(2)), 20)
    assert_only(ranked(linear(env, [-1, 1]), env), "observation")


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_every_algorithm(algo):
    env = Strict(floats(2), spaces.Discrete(3)) if algo == "maskable_ppo" else None
    model = small_model(algo, "baseline", floats(2), env=env, net_arch=[8])
    frame = ranked(model.policy, env or Noise(floats(2), model.action_space), 2, deterministic=False)
    assert len(frame) == 2 and np.isfinite(frame.to_numpy()).all()
    # A Q-network may have one best action throughout, and the strict environment allows but one.
    assert "dqn" in algo or frame.decision_change.all() == (env is None)


def swaps(model, env, obs, moments, key=None):
    """By input, the first observation with that input swapped."""
    found = {}
    with playing(model, env, True) as player:
        player.reset(0)
        for name, each in inputs_of(player, key, None):
            found[name] = {key: part.copy() for key, part in by_key(obs).items()}
            each.swap(found[name], 0, by_key(moments), np.random.default_rng(0))
    return {name: {key: part[0].tolist() for key, part in each.items()} for name, each in found.items()}


@pytest.mark.parametrize("normalised", [False, True])
def test_padding_stays_padding_and_real_rows_get_real_values(normalised):
    env, shift = make_vec_env(lambda: Noise(floats(4, 2))), 3 * normalised
    if normalised:
        env = VecNormalize(env, epsilon=0)
        env.obs_rms.mean[:] = -shift
    obs = np.float32([[[1, 2], [3, 4], [5, 0], [0, 0]]]) + shift
    moments = np.float32([[[6, 7], [0, 0], [0, 0], [6, 7]], [[0, 0], [0, 0], [0, 7], [0, 0]]]) + shift
    first, second = (np.array(each[None]) - shift for each in swaps(linear(env, [0] * 8), env, obs, moments).values())
    assert second.tolist() == [[1, 7], [3, 7], [5, 7], [0, 0]]
    assert first[[0, 2, 3]].tolist() == [[6, 2], [0, 0], [0, 0]] and first[1].tolist() in ([6, 4], [0, 4])


def test_an_entity_keeps_its_only_number_since_it_would_be_padding_without():
    policy = small_model("ppo", "action-queries", floats(2, 2), tokens="entities").policy
    obs, moments = np.float32([[[1, 2], [5, 0]]]), np.float32([[[6, 7], [0, 7]]])
    assert swaps(policy, Noise(floats(2, 2)), obs, moments)["input 0"] == {None: [[6, 2], [5, 0]]}


def test_a_row_of_zeros_is_real_where_the_policy_reads_it():
    model, obs = small_model("ppo", "action-queries", floats(2, 1), tokens="rows").policy, np.float32([[[0], [1]]])
    assert swaps(model, Noise(floats(2, 1)), obs, 1 - obs) == {"input 0": {None: [[1], [0]]}}


def test_a_key_that_is_only_called_a_mask_is_an_input():
    """It may say which jobs can run, and be all that the agent reads."""
    space = spaces.Dict(jobs=floats(3, 1), mask=spaces.MultiBinary(3))
    assert set(importance(small_model("ppo", "baseline", space), Noise(space), 2).to_frame().name) == {"jobs", "mask"}


@pytest.mark.parametrize("mask, policy", [("present", "action-queries"), ("cars__mask", "baseline")])
def test_a_mask_says_what_is_padding_and_goes_with_its_table(mask, policy):
    space = spaces.Dict({"cars": floats(3, 1), mask: spaces.MultiBinary(3), "ego": floats(1)})
    options = dict(tokens={"cars": "entities"}, mask_key=mask) if policy != "baseline" else {}
    model, env = small_model("ppo", policy, space, **options).policy, Noise(space)
    obs = {"cars": np.float32([[[0], [2], [9]]]), mask: np.int8([[1, 1, 0]]), "ego": np.float32([[1]])}
    moments = {"cars": np.float32([[[4], [8], [8]]]), mask: np.int8([[1, 0, 0]]), "ego": np.float32([[2]])}
    assert swaps(model, env, obs, moments) == {
        "cars": {"cars": [[4], [8], [8]], mask: [1, 0, 0], "ego": [1]},
        "ego": {"cars": [[0], [2], [9]], mask: [1, 1, 0], "ego": [2]},
    }
    assert swaps(model, env, obs, moments, "cars") == {"input 0": {"cars": [[4], [4], [9]], mask: [1, 1, 0], "ego": [1]}}
    with pytest.raises(ValueError, match="goes with its table"):
        importance(model, env, key=mask)


def test_a_stacked_tables_frame_takes_its_part_of_the_mask():
    env = VecFrameStack(make_vec_env(lambda: Noise(spaces.Dict(cars=floats(2, 1), cars__mask=floats(2)))), 2)
    obs = {"cars": np.zeros((1, 2, 2)), "cars__mask": np.zeros((1, 4))}
    found = swaps(linear(env, [0] * 8, policy="MultiInputPolicy"), env, obs, {key: part + 1 for key, part in obs.items()})
    assert found["this step"] == {"cars": [[0, 1], [0, 1]], "cars__mask": [0, 0, 1, 1]}


def test_a_stacked_images_frames_are_its_channels_after_sb3_has_moved_them():
    env = VecFrameStack(make_vec_env(lambda: Noise(pixels(8, 10, 3))), 2)
    obs = np.zeros((1, 6, 8, 10), np.uint8)
    found = swaps(linear(env, [0] * 480), env, obs, obs + 1)
    assert {name: np.mean(each[None], axis=(1, 2)).tolist() for name, each in found.items()} == {
        "1 step ago": [1, 1, 1, 0, 0, 0],
        "this step": [0, 0, 0, 1, 1, 1],
    }


def test_a_stack_that_a_wrapper_has_reordered_has_no_frames():
    def stacked(space):
        return FrameStackObservation(Noise(space), 2)

    def names(env):
        with playing(linear(env, [0] * spaces.flatdim(env.observation_space)), env, True) as player:
            player.reset(0)
            return [name for name, _ in inputs_of(player, None, None)]

    assert names(FlattenObservation(stacked(floats(2)))) == ["1 step ago", "this step"]
    # A Dict is flattened key by key.
    assert names(FlattenObservation(stacked(spaces.Dict(a=floats(1), b=floats(1))))) == [f"input {n}" for n in range(4)]
    assert names(TransformObservation(stacked(floats(4)), np.transpose, floats(4, 2))) == ["input 0", "input 1"]


def test_cut_episodes_leave_the_return_unknown(monkeypatch):
    policy = linear(Signal(), [0, 0, 1, 0])
    ranks = importance(policy, signals(), max_steps=5)
    assert ranks.to_frame().return_change.isna().all() and ranks.to_frame().decision_low[0] > 0.2
    assert "on average" not in str(ranks) and "cut short" in str(ranks)
    assert "were cut" in ranks.figure().axes[1].texts[0].get_text()
    monkeypatch.setattr("sb3_attention.explain.trials.ENDLESS", 5)
    with pytest.raises(ValueError, match="did not end"):
        importance(policy, Signal())


def test_an_environment_that_pays_less_as_it_is_played_shows_no_loss():
    before, changed, after = ([EpisodeResult(total, 1, False)] * 20 for total in (10, 7, 4))
    found = return_change(before, after, changed, paired=True)
    assert found["low"] < 0 < found["high"]


def test_refusals():
    for size, options, message in [
        (513, {}, "at most 512"),
        (2, dict(state_names="a"), "2 names"),
        (2, dict(key="a"), "Dict"),
    ]:
        with pytest.raises(ValueError, match=message):
            importance(linear(Noise(floats(size)), [0] * size), Noise(floats(size)), **options)
    assert "from 2 to 1,000" in refusal("importance", "m.zip", "--episodes", 1)
    assert ".png, .pdf, .svg" in refusal("importance", "m.zip", "-o", "a.gif")


def test_the_chart_shows_the_table_and_names_stay_text():
    ranks = importance(linear(Signal(), [0, 0, 1, 0]), signals(4), 4, state_names=["a", "b", "$x^$", "d"])
    figure, top = ranks.figure(top=2), ranks.to_frame().iloc[0]
    assert [axes.patches[0].get_width() for axes in figure.axes] == [top.decision_change, top.return_change]
    label = figure.axes[0].get_yticklabels()[0]
    assert (label.get_text(), label.get_parse_math()) == ("$x^$", False) and "top 2 of 4" in figure.get_suptitle()


@pytest.mark.slow
def test_the_command(tmp_path, capsys):
    model = PPO("MlpPolicy", Signal())
    model.policy, model.policy_kwargs = linear(Signal(), [0, 0, 1, 0]), dict(net_arch=[])
    model.save(tmp_path / "m")
    cli("importance", tmp_path / "m.zip", "--env", f"{__name__}:Signal", "-o", tmp_path / "new/ranks.png")
    assert capsys.readouterr().out.splitlines()[4].startswith("signal   0.") and Image.open(tmp_path / "new/ranks.png").width


class Goal(gym.Env):
    """One step, whose skewed input decides all: the hardest case for an interval, since a moment is a whole episode."""

    observation_space, action_space = spaces.Box(0, 1, (1,), np.float32), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.goal = self.np_random.random() < 0.2
        return np.float32([self.goal]), {}

    def step(self, action):
        return np.float32([self.goal]), float(action == self.goal), True, False, {}


def coverage(policy, env, change, trials):
    """How often the first input's intervals hold the true change of the decision, and of the return."""
    tops = [importance(policy, env, seed=100 * trial).rows[0] for trial in range(trials)]
    truths = {"decision": change, "return": -change}
    return [np.mean([top[f"{what}_low"] <= true <= top[f"{what}_high"] for top in tops]) for what, true in truths.items()]


@pytest.mark.slow
def test_intervals_hold_the_true_values_for_an_input_that_lasts_an_episode():
    assert min(coverage(linear(Goal(), [2], -1), make_vec_env(Goal, 20), 2 * 0.2 * 0.8, 30)) >= 0.9


if __name__ == "__main__":
    print("one step", coverage(linear(Goal(), [2], -1), make_vec_env(Goal, 20), 2 * 0.2 * 0.8, 200))
    print("ten steps", coverage(linear(Signal(), [0, 0, 1, 0]), signals(), 0.5, 100))


def test_a_board_with_one_piece_is_no_padded_table():
    cells = np.random.default_rng(0)
    env = TransformObservation(
        Noise(floats(3, 3), spaces.Discrete(2)), lambda _: np.eye(9, dtype=np.float32)[cells.integers(9)].reshape(3, 3), None
    )
    ranks = importance(linear(env, [1.0] * 3 + [0] * 6, bias=-0.5), env, episodes=60).to_frame()
    # The piece is in a column's top cell one time in nine, and is then taken from it two times in three.
    assert ranks.decision_change.tolist() == pytest.approx([2 / 27] * 3, abs=0.04)
