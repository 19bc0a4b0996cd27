"""The tools on an agent whose memory is planted: it repeats what it saw three steps ago."""

import gymnasium as gym
import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from PIL import Image
from playwright.sync_api import expect
from sb3_contrib import RecurrentPPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.logger import configure

from sb3_attention import AttentionCallback, TransformerPolicy
from sb3_attention.explain import attention, check, knocked_out, record
from sb3_attention.explain.memory import judge_memory
from sb3_attention.explain.probe import PolicyInput, Probe
from sb3_attention.pictures import canvas, memory
from tests import equations
from tests.envs import Noise, floats, pixels
from tests.policies.helpers import small_model

LAG, LENGTH, WINDOW = 3, 20, 16


class Echo(gym.Env):
    observation_space = action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.shown, self.steps = self.np_random.integers(2, size=LENGTH + 1), 0
        return self.shown[0], {}

    @property
    def deciding_age(self):
        return min(LAG, self.steps)

    def step(self, action):
        reward = float(action == self.shown[self.steps - self.deciding_age])
        self.steps += 1
        return self.shown[self.steps], reward, self.steps == LENGTH, False, {}


@pytest.fixture
@th.no_grad()
def echoer():
    kwargs = dict(window=WINDOW, width=4, n_heads=1, net_arch=[])
    model = RecurrentPPO(TransformerPolicy, Echo(), n_steps=64, batch_size=64, policy_kwargs=kwargs, seed=0)
    module = model.policy.lstm_actor
    (layer,) = module.layers
    for each in (module.embed, layer.query, layer.output, layer.mlp[3], model.policy.action_net):
        each.weight.zero_(), each.bias.zero_()
    module.first_step.zero_(), layer.content.zero_()
    layer.age_bias.copy_(-2 * (th.arange(WINDOW) - LAG).abs())
    # The symbol goes into the first two numbers, is copied from the attended step to the last two, and is read there.
    module.embed.weight[:2] = 2 * th.eye(2) - 1
    layer.content[0, 2:, :2] = th.eye(2)
    layer.output.weight[:, :4] = th.eye(4)
    model.policy.action_net.weight[:, 2:] = 10 * th.eye(2)
    return model


def test_weights_are_by_age_and_none_lie_before_the_start(echoer):
    state = None
    for step, start in enumerate([True, False, False, False, False, True]):
        weights = attention(echoer, np.array([1]), state=state, episode_start=np.array([start]))["memory"]
        state = echoer.predict(np.array([1]), state, np.array([start]))[1]
        assert weights.shape == (1, WINDOW) and weights[0, 0 if start else min(step, LAG)] == pytest.approx(1)
        assert not weights[0, 1 if start else step + 1 :].any()


def test_knocked_out_each_step_sees_itself_alone(echoer):
    with knocked_out(echoer, "memory"):
        episode = record(echoer, Echo())
    assert (episode["memory"] == np.eye(WINDOW)[0]).all() and (episode["action"] == episode["observation"]).all()
    with pytest.raises(ValueError, match="It has: memory"):
        knocked_out(echoer, "uniform-gates").__enter__()


@pytest.mark.slow
def test_check_says_that_it_needs_its_memory_and_how_far_back(echoer):
    result = check(echoer, make_vec_env(Echo, 10), samples=40)
    found = result.to_dict()
    assert result.answer == "yes" and list(found["knock_outs"]) == ["memory", "frozen"] and set(found["returns"]) == {LENGTH}
    assert found["memory"]["horizons"] == [1, 2, 4, 8, 16] and found["memory"]["on_deciding_step"] == 1
    assert [change > 0.2 for change in found["memory"]["decision_changes"]] == [True, True, False, False, False]
    assert "given the latest 4 steps, but not given 2" in repr(result)
    # It always looks the same number of steps back.
    assert found["fixed_share"]["memory"] > 0.99 and found["knock_outs"]["frozen"]["answer"] == "no"


@pytest.mark.slow
def test_check_says_no_if_the_memory_is_not_read(echoer):
    echoer.policy.action_net.weight.data = echoer.policy.action_net.weight.data.roll(2, dims=1)
    result = check(echoer, make_vec_env(Echo, 40), samples=10)
    assert result.answer == "no" and "given the present step alone" in repr(result)


def test_the_value_is_drawn_with_the_critics_memory(echoer):
    echoer.policy.lstm_critic.layers[0].age_bias.data[:, 1] = 10
    episode = record(echoer, Echo(), target="value")
    assert np.nanargmax(episode.steps[9].explanations[0].memory) == 1 and "critic" in episode.panels[0].memory_owner


def test_with_two_layers_a_horizon_hides_all_older_steps():
    policy = small_model("ppo_lstm", "transformer", floats(), "Box", window=4, width=8, n_layers=2).policy
    policy, history = equations.scrambled(policy, 0.3).float(), th.randn(9, 1, 5)

    @th.no_grad()
    def after(steps):
        # As in mid-episode: none of them is a first step.
        policy.lstm_actor.first_step.zero_()
        return Probe(policy, PolicyInput(steps[-1].numpy(), policy.lstm_actor(steps[:-1])[1] if len(steps) > 1 else None))

    expected = [float((after(history[-count:]).outputs() - after(history).outputs()).abs().mean()) for count in (1, 2, 4)]
    assert judge_memory(after(history), [None], True)["decision_changes"] == pytest.approx(expected, abs=1e-5)
    assert min(expected) > 1e-3


def test_the_callback_logs_the_mean_age(echoer):
    echoer.set_logger(configure(format_strings=[]))
    echoer.learn(64, AttentionCallback(log_freq=10), log_interval=None)
    # The last record is at the 61st step, which opens an episode. The one before is in mid-episode.
    assert echoer.logger.name_to_value["attention/memory_age"] == 0
    echoer.learning_rate = 0
    callback = AttentionCallback()
    callback.init_callback(echoer)
    callback.on_step()
    assert echoer.logger.name_to_value["attention/memory_age"] == pytest.approx(LAG, abs=0.01)


def test_the_picture_has_a_level_line_at_the_lag(echoer):
    rows = [step.explanations[0].memory for step in record(echoer, Echo()).steps]
    parts = [part.content for part in memory.step_against_age("echoer", rows, "gray").parts]
    cells = next(part.colours[..., 0] for part in parts if isinstance(part, canvas.Pixels))
    ages, steps = np.mgrid[:WINDOW, :LENGTH]
    assert (cells == np.where(ages > steps, 235, 255 * (ages == np.minimum(steps, LAG)))).all()
    assert {"this step", "2 steps ago", "step 15"} < {part.text for part in parts if isinstance(part, canvas.Text)}


def test_a_long_picture_keeps_a_single_bright_cell():
    rows = np.zeros((3000, 1024))
    rows[1501, 777] = 1
    cells = next(part.content for part in memory.step_against_age("", rows, "gray").parts if part.content[1] is True)
    assert (cells.colours[..., 0] == 255).sum() == 1


@pytest.mark.slow
@pytest.mark.parametrize("space", [spaces.Discrete(3), floats(), pixels(1, 36, 36), spaces.Dict(a=floats(), b=floats(2, 2))])
def test_every_format_on_every_observation(space, tmp_path):
    episode = record(small_model("ppo_lstm", "transformer", space, window=4, width=8, n_layers=2), Noise(space))
    for suffix in ("png", "svg", "gif", "html", "npz"):
        episode.save(tmp_path / f"a.{suffix}")
    arrays = np.load(tmp_path / "a.npz")
    assert arrays["memory"].shape == arrays["memory#2"].shape == (5, 4) and Image.open(tmp_path / "a.gif").n_frames == 5
    assert ("saliency" in arrays) != isinstance(space, spaces.Discrete)


@pytest.mark.slow
def test_the_page_marks_recalled_steps_and_a_click_goes_there(echoer, page, tmp_path):
    record(echoer, Echo()).save(tmp_path / "a.html")
    page.goto((tmp_path / "a.html").as_uri())
    page.locator("#time").fill("10")
    expect(page.locator("#memory button").first).to_have_text("3 steps ago: 1.00")
    page.locator(".recalled").first.click()
    expect(page.locator("#step")).to_contain_text("step 7 ")
    page.locator("#memory button").first.click()
    expect(page.locator("#step")).to_contain_text("step 4 ")
