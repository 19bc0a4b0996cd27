"""Sets, egos and histories as users have them."""

import copy
import io

import gymnasium as gym
import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env
from gymnasium.wrappers import FrameStackObservation
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecNormalize

from sb3_attention import ActionQueryPolicy, ExportablePolicy, TokenAttention, load_agent, resolve_policy
from sb3_attention.envs import PadEntities
from sb3_attention.explain import attention, names
from sb3_attention.explain.probe import PolicyInput, Probe
from sb3_attention.policies.migrations import as_saved
from tests import equations
from tests.commands import SHORT, cli, refusal
from tests.envs import Noise, batch, floats, pixels
from tests.policies.helpers import small_model
from tests.policies.test_queries import SMALL, all_outputs, policy_for, rows_of

AWAY_FROM_ZERO = spaces.Box(1, 2, (2,), np.float64)
THING = spaces.Dict(at=AWAY_FROM_ZERO, kind=spaces.Discrete(2, start=1))


class Zeros(Noise):
    """Step n has n things, and all of them are zeros."""

    def __init__(self, action_space=None):
        super().__init__(spaces.Dict(ego=floats(2), things=spaces.Sequence(floats(3))), action_space)

    def reset(self, **kwargs):
        return super().reset(**kwargs)[0] | {"things": ()}, {}

    def step(self, action):
        obs, *rest = super().step(action)
        return obs | {"things": (np.zeros(3, np.float32),) * self.steps}, *rest


@pytest.mark.parametrize(
    "space, given, rows",
    [
        (spaces.Sequence(AWAY_FROM_ZERO), ([1, 2], [2, 1]), [[1, 2], [2, 1]]),
        (spaces.Sequence(AWAY_FROM_ZERO, stack=True), np.array([[1, 2], [2, 1], [1, 1]]), [[1, 2], [2, 1], [1, 1]]),
        (spaces.Sequence(AWAY_FROM_ZERO, stack=True), np.array([]), []),
        (spaces.Sequence(floats(2, 1)), [np.zeros((2, 1))], [[0, 0]]),
        (spaces.Sequence(spaces.Discrete(2)), (1, 0), [[0, 1], [1, 0]]),
        (spaces.Sequence(spaces.Discrete(2), stack=True), np.array([1]), [[0, 1]]),
        (spaces.Sequence(THING), (), []),
        (spaces.Sequence(THING), [dict(kind=2, at=[1, 2])], [[1, 2, 0, 1]]),
        (spaces.Sequence(THING, stack=True), dict(at=np.array([[1, 2]]), kind=np.array([1])), [[1, 2, 1, 0]]),
        (spaces.Graph(AWAY_FROM_ZERO, None), spaces.GraphInstance(np.array([[1, 2]]), None, None), [[1, 2]]),
        (spaces.Graph(spaces.Discrete(2), floats(1)), spaces.GraphInstance(np.array([1, 1]), None, None), [[0, 1], [0, 1]]),
    ],
)
def test_a_set_becomes_a_table_and_a_mask(space, given, rows):
    alone, in_dict = PadEntities(Noise(space), 3), PadEntities(Noise(spaces.Dict(a=space, b=spaces.Discrete(2))), {"a": 3})
    cases = [(alone, given, "nodes" if isinstance(space, spaces.Graph) else "entities"), (in_dict, dict(a=given, b=1), "a")]
    for env, raw, key in cases:
        obs = env.observation(raw)
        assert obs in env.observation_space and obs[key][: len(rows)].tolist() == rows and not obs[key][len(rows) :].any()
        assert obs[f"{key}__mask"].tolist() == [row < len(rows) for row in range(3)]


def test_things_that_are_dicts_name_the_columns():
    assert PadEntities(Noise(spaces.Sequence(THING)), 3).column_names == ["at 0", "at 1", "kind 1", "kind 2"]


@pytest.mark.parametrize(
    "space, rows, given, message",
    [
        (spaces.Sequence(floats(1)), 2, [[0]] * 3, "holds 3 things, and PadEntities has rows=2"),
        (spaces.Sequence(floats(2), stack=True), 2, np.zeros(2), "1 number.*says 2"),
        (spaces.Sequence(floats(1)), 0, (), "at least 1"),
        (spaces.Sequence(floats(1)), {"a": 2}, (), "one for each of: 'entities'"),
        (spaces.Sequence(spaces.Sequence(floats(1))), 2, (), "fixed size"),
        (spaces.Dict(a=spaces.Sequence(floats(1)), a__mask=floats(2)), 2, (), "another name"),
        (floats(4, 3), 4, (), "tokens='entities'"),
    ],
)
def test_what_cannot_be_padded(space, rows, given, message):
    with pytest.raises(ValueError, match=message):
        PadEntities(Noise(space), rows).observation(given)


@pytest.mark.parametrize("frames", [1, 3])
def test_real_rows_of_zeros_count_with_no_option(frames, tmp_path):
    env = VecFrameStack(DummyVecEnv([lambda: PadEntities(Zeros(), 5)]), frames)
    env = VecNormalize(env, norm_obs_keys=["ego"])
    small_model("ppo", "action-queries", env=env, ego_key="ego", **SMALL).save(tmp_path / "model.zip")
    model, obs = PPO.load(tmp_path / "model.zip"), env.reset()
    for count in range(4):
        np.testing.assert_allclose(attention(model, obs)["queries"][0, 0], (np.arange(5) < count) / max(count, 1), atol=1e-6)
        obs = env.step([0])[0]


@pytest.mark.slow
@pytest.mark.parametrize("algo, actions", [("dqn", None), ("sac", floats(2)), ("ppo_lstm", None)])
def test_it_trains_from_a_buffer_and_plays_with_more_rows(algo, actions, tmp_path):
    model = small_model(algo, "action-queries", env=PadEntities(Zeros(actions), 5), ego_key="ego", net_arch=[8], **SMALL)
    model.learn(8).save(tmp_path / "model.zip")
    longer, env = load_agent(tmp_path / "model.zip", Zeros(actions), env_wrapper=[{PadEntities: {"rows": 9}}])
    env.reset()
    obs = longer.policy.obs_to_tensor(env.step([env.action_space.sample()])[0])[0]
    shorter = {key: part if key == "ego" else part[:, :5] for key, part in obs.items()}
    assert obs["things"].shape == (1, 9, 3)
    th.testing.assert_close(all_outputs(longer.policy, obs), all_outputs(model.policy, shorter))


def test_wrappers_that_spoil_the_padding_are_refused():
    with pytest.raises(ValueError, match="norm_obs_keys without 'things', 'things__mask'"):
        PPO(ActionQueryPolicy, VecNormalize(DummyVecEnv([lambda: PadEntities(Zeros(), 5)])))
    with pytest.raises(ValueError, match="use SB3's VecFrameStack"):
        PPO(ActionQueryPolicy, FrameStackObservation(PadEntities(Zeros(), 5), 2))


def test_without_the_wrapper_the_error_names_it(tmp_path):
    PPO(ActionQueryPolicy, PadEntities(Zeros(), 5), policy_kwargs=SMALL).save(tmp_path / "model.zip")
    for call in (
        lambda: resolve_policy("baseline", PPO, Zeros()),
        lambda: TokenAttention(spaces.Graph(floats(2), None)),
        lambda: load_agent(tmp_path / "model.zip", "Delivery-v0"),
    ):
        with pytest.raises(ValueError, match=r"PadEntities\(env, rows=N\)"):
            call()


@pytest.mark.slow
def test_the_zoo_asks_for_the_wrapper_and_trains_with_it(tmp_path):
    conf = tmp_path / "conf.yml"
    entry = "Delivery-v0:\n  n_timesteps: 32\n  policy_kwargs: {ego_key: ego, width: 8}\n"
    flags = ["train", "--env", "Delivery-v0", "--policy", "action-queries", "-conf", conf, "-f", tmp_path, *SHORT]
    conf.write_text(entry)
    assert "env_wrapper: [{sb3_attention.envs.PadEntities: {rows: N}}]" in refusal(*flags)
    conf.write_text(entry + "  env_wrapper: [{sb3_attention.envs.PadEntities: {rows: 6}}]")
    cli(*flags, "n_epochs:1")
    model, env = load_agent(tmp_path / "ppo")
    assert attention(model, env.reset())["queries"].shape == (1, 4, 6)


@pytest.mark.parametrize("pointer", [False, True])
def test_an_ego_equals_the_equations(pointer):
    space = spaces.Dict(cars=floats(3, 2), ego=floats(4))
    policy = policy_for(space, 5, tokens="entities", ego_key="ego", pointer=pointer).double()
    layers, obs = policy.mlp_extractor.policy_net, {key: th.tensor(part[0]).double() for key, part in batch(space).items()}
    embedding, encoder = layers.encoder.ego, layers.encoder
    ego = embedding.second(embedding.first(obs["ego"]).relu())
    tokens = [equations.token(encoder.embeddings[0], x, place) for place, x in rows_of(obs["cars"]).items()]
    rows = [equations.gather(layers, e + ego, tokens)[0] + ego for e in layers.queries[pointer:]]
    written = [
        equations.query_score(layers, layers.others if pointer else policy.action_net, *each) for each in enumerate(rows)
    ]
    if pointer:
        written[:0] = [layers.choose(layers.hidden(layers.content(t) + layers.queries[0] + ego))[0] for t in tokens]
    flat = th.cat([obs[key].flatten() for key in space])[None]
    th.testing.assert_close(policy.action_net(layers(flat))[0], th.stack(written), rtol=1e-10, atol=1e-10)


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning")
def test_an_exportable_policy_takes_other_numbers_in_each_table():
    def built(first, second):
        space = spaces.Dict(a=spaces.Sequence(floats(3)), b=spaces.Sequence(floats(2)), ego=floats(2), speed=floats(2))
        env = VecFrameStack(DummyVecEnv([lambda: PadEntities(Noise(space), dict(a=first, b=second))]), 2)
        return policy_for(env.observation_space, second + 1, ego_key="ego", pointer="b", n_layers=1, n_rows=2)

    trained, other = built(3, 4), built(6, 2)
    other.load_state_dict(trained.state_dict())
    obs, own = (each.obs_to_tensor(batch(each.observation_space))[0] for each in (other, trained))
    obs["a__mask"][:, -2], obs["b__mask"][0, -1] = 0, 0
    before = all_outputs(trained, own)
    th.testing.assert_close(th.cat(ExportablePolicy(trained)(obs), dim=1), all_outputs(other, obs))
    assert th.equal(all_outputs(trained, own), before)
    traced = th.jit.trace(ExportablePolicy(trained), (own,), check_trace=False)
    th.testing.assert_close(th.cat(traced(obs), dim=1), all_outputs(other, obs))


def test_a_flat_stack_is_read_and_labelled_as_gymnasiums_is():
    flat = VecFrameStack(DummyVecEnv([lambda: gym.make("CartPole-v1")]), 3)
    table = DummyVecEnv([lambda: FrameStackObservation(gym.make("CartPole-v1"), 3, padding_type="zero")])
    policies, outputs = [policy_for(flat.observation_space, n_rows=3), policy_for(table.observation_space)], []
    policies[1].load_state_dict(policies[0].state_dict())
    for env, policy in zip((flat, table), policies, strict=True):
        env.seed(0), env.reset()
        obs = env.step([0])[0]
        outputs.append(all_outputs(policy, th.tensor(obs)))
        rows = names.row_names(probe := Probe(policy, PolicyInput(obs)), None, env)
        assert rows == ["2 steps ago", "1 step ago", "this step"]
        assert names.input_names(env, probe, None, rows)[1][0] == "cart position"
    th.testing.assert_close(*outputs)


def test_the_rows_of_a_stacked_table_are_no_steps():
    env = VecFrameStack(DummyVecEnv([lambda: Noise(floats(2, 3))]), 2)
    assert names.row_names(Probe(policy_for(env.observation_space), PolicyInput(env.reset())), None, env) == ["row 0", "row 1"]


def saved_and_loaded(model):
    model.save(file := io.BytesIO())
    file.seek(0)
    return type(model).load(file)


def test_each_step_of_a_discrete_history_is_a_token():
    env = DummyVecEnv([lambda: FrameStackObservation(Noise(spaces.Discrete(5)), 3)])
    model, obs = saved_and_loaded(small_model("dqn", "action-queries", env=env, **SMALL).learn(8)), env.reset()
    assert isinstance(model, DQN) and attention(model, obs)["queries"].shape == (1, 3, 3)
    assert names.row_names(Probe(model, PolicyInput(obs)), None, env)[0] == "2 steps ago"
    one_hot = policy_for(floats(3, 5))
    (policy := policy_for(env.observation_space)).load_state_dict(one_hot.state_dict())
    steps = th.tensor([[4, 0, 2]])
    th.testing.assert_close(all_outputs(policy, steps), all_outputs(one_hot, th.eye(5)[steps]))


@pytest.mark.parametrize("space", [spaces.Discrete(3), spaces.MultiDiscrete([3, 3]), floats(1, 3)])
def test_an_earlier_releases_single_token_still_loads(space):
    untouched = copy.deepcopy(space)
    with as_saved():
        old = small_model("ppo", "action-queries", space, **SMALL)
    old.observation_space = untouched
    model = saved_and_loaded(saved_and_loaded(old))
    # As `check` builds its untrained twin.
    copy.copy(model)._setup_model()
    assert attention(model, batch(space))["queries"].shape == (4, 3, 1)


EGO = spaces.Dict(ego=floats(2), cars=floats(4, 3))


@pytest.mark.parametrize(
    "space, options, message",
    [
        (spaces.Discrete(3), {}, "single token.*FrameStackObservation"),
        (floats(1), {}, "single token.*FrameStackObservation"),
        (floats(1, 3), {}, "single token.*tokens='features'"),
        (spaces.MultiDiscrete([2, 3]), {}, "single token.*FlattenObservation"),
        (spaces.Dict(ego=floats(2), past=spaces.MultiDiscrete([3, 3])), dict(ego_key="ego"), "single token.*tokens='rows'"),
        (pixels(1, 43, 43), {}, "single token.*under 44 pixels"),
        (floats(6), dict(tokens="rows"), "number of steps as n_rows"),
        (floats(6), dict(n_rows=4), "does not divide the 6"),
        (floats(6), dict(n_rows=3, tokens="features"), "n_rows makes the observation a table"),
        (floats(4, 6), dict(n_rows=2), "cuts a vector"),
        (floats(4, 3), dict(ego_key="ego"), "for Dict observations"),
        (EGO, dict(ego_key="egi"), "Did you mean 'ego'"),
        (EGO, dict(ego_key="ego", ego_row=0), "Give one of them"),
        (EGO, dict(ego_key="ego", tokens={"ego": "features"}), "gives no tokens"),
        (spaces.Dict(ego=floats(2)), dict(ego_key="ego"), "No key is left"),
        (spaces.Dict(view=pixels(3, 5, 5), cars=floats(4, 3)), dict(ego_key="view"), "must name a vector"),
    ],
)
def test_refusals(space, options, message):
    with pytest.raises(ValueError, match=message):
        policy_for(space, **options)


def test_following_the_deciding_row_on_the_screen_delivers_every_parcel():
    check_env(gym.make("Delivery-v0", render_mode="rgb_array").unwrapped)
    env = PadEntities(gym.make("Delivery-v0", render_mode="rgb_array"), 7)
    for seed in range(3):
        obs, total, over = env.reset(seed=seed)[0], 0, False
        while not over:
            row = env.get_wrapper_attr("deciding_row")
            house, (x, y) = obs["houses"][row], env.get_wrapper_attr("row_pixels")()[row]
            assert (house[2:] == obs["ego"][2:]).all() and [x, y] == [160 + 128 * house[0], 160 - 128 * house[1]]
            assert (env.render()[int(y), int(x)] < 255).any()
            dx, dy = house[:2] - obs["ego"][:2]
            obs, reward, over, *_ = env.step(int(dx > 0) if dx else 2 + int(dy > 0))
            total += reward
        assert total == pytest.approx(1) and not obs["houses__mask"].any()


def test_a_table_of_entities_takes_another_count_but_no_space_without_a_shape():
    torso = TokenAttention(spaces.Box(-1, 1, (5, 3)), tokens="entities")
    assert torso.takes(spaces.Box(-1, 1, (8, 3)))
    assert not torso.takes(spaces.Box(-1, 1, (5, 4)))
    assert not torso.takes(spaces.Sequence(spaces.Box(-1, 1, (3,))))
