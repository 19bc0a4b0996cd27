"""Action queries against their equations, and what a set promises: neither order nor padding matters."""

import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from gymnasium.wrappers import NormalizeObservation
from stable_baselines3 import DQN, PPO, SAC
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from sb3_attention import ActionQueryPolicy, TokenAttention, add_attention
from sb3_attention.explain import attention
from sb3_attention.policies.resolve import policy_name
from sb3_attention.policies.trained.outputs import outputs_of
from sb3_attention.registry import ALGORITHMS
from tests import equations
from tests.envs import Noise, batch, floats, pixels
from tests.policies.helpers import small_model
from tests.policies.test_algorithms import train_save_and_load

SMALL = dict(width=8, n_heads=2)
MIXED = spaces.Dict(
    cars=floats(4, 3),
    past=floats(2, 2),
    seen=spaces.MultiBinary(4),
    speed=floats(2),
    view=pixels(3, 5, 5),
    gear=spaces.Discrete(3),
)
MIXED_OPTIONS = dict(tokens={"cars": "entities"}, mask_key={"cars": "seen"})


def policy_for(space, n_actions=3, **options):
    policy = ActionQueryPolicy(space, spaces.Discrete(n_actions), lambda _: 0.001, **SMALL | options)
    return equations.scrambled(policy, 0.5).float().eval()


def entities(rows, padding=0, size=3, seed=0):
    """Three sets of `rows` things, with rows of zeros after them."""
    things = th.rand(3, rows, size, generator=th.Generator().manual_seed(seed)) - 0.5
    return th.nn.functional.pad(things, (0, 0, 0, padding))


def all_outputs(policy, obs):
    return th.cat(outputs_of(policy).both(obs), dim=1)


def rows_of(table, present=None):
    return {place: row for place, row in enumerate(table) if present is None or present[place]}


def assert_as_written(policy, flat, tables, written=equations.query_scores):
    """Scores, values and every gradient, in float64."""
    policy.double()
    actor, critic = policy.mlp_extractor.policy_net, policy.mlp_extractor.value_net
    ours = th.cat([policy.action_net(actor(flat)), policy.value_net(critic(flat))], dim=1)
    theirs = th.stack(
        [
            th.cat([written(actor, policy.action_net, own), equations.query_scores(critic, policy.value_net, own)])
            for own in tables
        ]
    )
    ours = ours[ours > -1e3].reshape(theirs.shape)
    th.testing.assert_close(ours, theirs, rtol=1e-10, atol=1e-10)
    parameters, direction = [*policy.mlp_extractor.parameters()], th.randn_like(ours)
    gradients = [th.autograd.grad(each, parameters, direction) for each in (ours, theirs)]
    th.testing.assert_close(*gradients, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("options", [dict(tokens="entities"), dict(tokens="entities", ego_row=1), {}, dict(ego_row=-1)])
def test_rows_equal_the_equations(options):
    obs = entities(5).double()
    obs[0, 1] = obs[1, 3:] = 0
    present = (obs != 0).any(dim=2) | (th.arange(5) == options.get("ego_row", 9)) | ("tokens" not in options)
    assert_as_written(
        policy_for(floats(5, 3), **options), obs.flatten(1), [[rows_of(*pair)] for pair in zip(obs, present, strict=True)]
    )


@pytest.mark.parametrize("n_actions", [1, 2, 40])
def test_few_queries_and_many_equal_the_equations(n_actions):
    obs = entities(11, padding=1).double()
    assert_as_written(
        policy_for(floats(12, 3), n_actions, tokens="entities"), obs.flatten(1), [[rows_of(each[:11])] for each in obs]
    )


def test_features_equal_the_equations():
    obs = th.randn(3, 5, dtype=th.float64)
    assert_as_written(policy_for(floats(5)), obs, [[rows_of(each[:, None])] for each in obs])


def test_a_dict_of_every_kind_equals_the_equations():
    policy = equations.scrambled(policy_for(MIXED, net_arch=[6], activation_fn=th.nn.Tanh, **MIXED_OPTIONS), 0.1).float()
    obs = policy.obs_to_tensor(batch(MIXED, 3))[0]
    obs["seen"][:, 0] = 1
    maps = policy.features_extractor.extractors["view"].cnn[:-1](obs["view"] / 255).detach().double()
    tables = [
        [
            rows_of(obs["cars"][i].double(), obs["seen"][i]),
            {0: th.eye(3).double()[obs["gear"][i]]},
            rows_of(obs["past"][i].double()),
            rows_of(obs["speed"][i, :, None].double()),
            rows_of(maps[i].flatten(1).T),
        ]
        for i in range(3)
    ]
    order = [["cars", "gear", "past", "speed", "view"].index(key) for key in MIXED if key != "seen"]
    assert_as_written(policy, policy.extract_features(obs).detach().double(), [[own[i] for i in order] for own in tables])


@pytest.mark.parametrize("hooked", [False, True])
def test_over_an_image_the_critic_is_one_more_query_on_the_actors_layers(hooked):
    policy = policy_for(pixels(1, 44, 44), net_arch=[6], activation_fn=th.nn.Tanh).double()
    layers, flat, calls = policy.mlp_extractor, th.randn(2, 4 * 64, dtype=th.float64) / 8, []
    actor = layers.policy_net
    if hooked:
        actor.register_forward_hook(lambda *_: calls.append(1))
    rows, latent = layers(flat)
    ours = th.cat([policy.action_net(rows), policy.value_net(latent)], dim=1)
    theirs = []
    for each in flat:
        tables = [rows_of(each.view(4, 64))]
        tokens, question = equations.tokens_and_question(actor, tables)
        gathered = equations.gather(actor, layers.value_net.queries[0] + question, tokens)[0]
        value = equations.query_score(actor, policy.value_net, 0, gathered)
        theirs.append(th.cat([equations.query_scores(actor, policy.action_net, tables), value[None]]))
    th.testing.assert_close(ours, th.stack(theirs), rtol=1e-10, atol=1e-10)
    gradients = [th.autograd.grad(each.sum(), [*layers.parameters()]) for each in (ours, th.stack(theirs))]
    th.testing.assert_close(*gradients, rtol=1e-9, atol=1e-9)
    th.testing.assert_close(layers.forward_critic(flat), latent)
    assert len(calls) == hooked


@pytest.mark.parametrize(
    "space, options, shared",
    [
        (pixels(1, 44, 44), {}, True),
        (spaces.Dict(view=pixels(1, 44, 44), speed=floats(2)), {}, True),
        (pixels(1, 44, 44), dict(share_features_extractor=False), False),
        (pixels(1, 44, 44), dict(net_arch=dict(pi=[4], vf=[6])), False),
        (pixels(3, 7, 7), {}, False),
        (floats(5, 3), {}, False),
    ],
)
def test_when_the_value_trains_the_actors_layers(space, options, shared):
    policy = policy_for(space, **options)
    policy.predict_values(policy.obs_to_tensor(batch(space))[0]).sum().backward()
    actor = policy.mlp_extractor.policy_net
    assert (actor.content.weight.grad is not None) == shared and actor.queries.grad is None


@pytest.mark.parametrize("others", [0, 2])
def test_a_pointer_equals_the_equations(others):
    obs, policy = entities(3, padding=2).double(), policy_for(floats(5, 3), 5 + others, tokens="entities", pointer=True)
    tables = [[rows_of(each[:3])] for each in obs]
    assert_as_written(policy, obs.flatten(1), tables, lambda layers, _, own: equations.pointer_scores(layers, own))


def test_attention_gives_the_written_weights_averaged_over_heads():
    policy, obs = policy_for(floats(5, 3), tokens="entities"), entities(3, padding=2)
    layers = policy.mlp_extractor.policy_net
    tokens, question = equations.tokens_and_question(layers, [rows_of(obs[0, :3])])
    written = th.stack([equations.gather(layers, e + question, tokens)[1].mean(dim=0) for e in layers.queries])
    found = attention(policy, obs.numpy())
    assert list(found) == ["queries"] and found["queries"].shape == (3, 3, 5)
    np.testing.assert_allclose(found["queries"][0], np.pad(written.detach(), [(0, 0), (0, 2)]), atol=1e-6)


@pytest.mark.parametrize("algo", ALGORITHMS)
@pytest.mark.parametrize("n_layers", [0, 2])
def test_neither_order_nor_padding_changes_any_output(algo, n_layers):
    short, long = (
        small_model(algo, "action-queries", floats(rows, 3), tokens="entities", n_layers=n_layers, **SMALL).policy
        for rows in (4, 9)
    )
    long.load_state_dict(equations.scrambled(short, 0.3).float().state_dict())
    expected = all_outputs(short, entities(4))
    assert (expected.std(dim=0) > 1e-5).all()
    th.testing.assert_close(all_outputs(long, entities(4, padding=5)[:, th.randperm(9)]), expected, atol=2e-5, rtol=1e-5)


def test_order_counts_for_rows():
    policy = policy_for(floats(4, 3))
    assert (all_outputs(policy, entities(4)) - all_outputs(policy, entities(4).flip(1))).abs().min() > 1e-5


@pytest.mark.parametrize("algo", ["ppo", "maskable_ppo", "dqn", "qrdqn"])
@pytest.mark.parametrize("n_layers", [0, 1])
def test_a_pointers_scores_follow_their_rows(algo, n_layers):
    def pointing(rows):
        env = Noise(floats(rows, 3), spaces.Discrete(rows + 2))
        return small_model(algo, "action-queries", env=env, tokens="entities", pointer=True, n_layers=n_layers, **SMALL).policy

    short, long, order = pointing(4), pointing(7), th.randperm(7)
    long.load_state_dict(equations.scrambled(short, 0.3).float().state_dict())
    expected, scores = all_outputs(short, entities(4)), all_outputs(long, entities(4, padding=3)[:, order])
    assert (expected[:, :4].std(dim=1) > 1e-5).all()
    rows = scores[:, order.argsort()]
    th.testing.assert_close(th.cat([rows[:, :4], scores[:, 7:]], dim=1), expected, atol=2e-5, rtol=1e-5)
    assert (scores[:, :9].softmax(dim=1)[:, :7][:, order >= 4] == 0).all()


@pytest.mark.parametrize("algo", ["ppo", "maskable_ppo", "dqn", "qrdqn"])
@pytest.mark.parametrize("others", [0, 1])
def test_padding_is_last_at_any_scale(algo, others):
    env, obs = Noise(floats(5, 3), spaces.Discrete(5 + others)), entities(2, padding=3).flip(1)
    policy = small_model(algo, "action-queries", env=env, tokens="entities", pointer=True, **SMALL).policy
    for bias in (0, -9_999, -2e4, -1e6, -1e30, 1e30):
        for name, parameter in policy.named_parameters():
            if name.endswith(("choose.bias", "others.bias")):
                parameter.data.fill_(bias)
        scores = outputs_of(policy).scores(obs)
        assert scores.isfinite().all() and (scores[:, :3].amax(dim=1) < scores[:, 3:].amin(dim=1)).all()
        assert (scores.softmax(dim=1)[:, :3] == 0).all() and (policy.predict(obs.numpy())[0] >= 3).all()


def test_a_pointer_computes_the_same_while_it_is_watched():
    space = spaces.Dict(a=floats(2), jobs=floats(4, 3))
    policy, obs = policy_for(space, 5, tokens="entities", pointer=True), dict(a=th.randn(3, 2), jobs=entities(3, padding=1))
    seen = []
    with policy.mlp_extractor.policy_net.attend.watch(lambda weights, _mask: seen.append(weights)):
        watched = all_outputs(policy, obs)
    th.testing.assert_close(watched, all_outputs(policy, obs))
    assert seen[0][0, :4, 0, 2:].tolist() == th.diag(th.tensor([1.0, 1, 1, 0])).tolist()


@pytest.mark.parametrize(
    "options", [{}, dict(n_layers=2), dict(pointer=True), dict(pointer=True, n_actions=6), dict(precision="bf16")]
)
@pytest.mark.parametrize("training", [False, True])
def test_an_empty_set_gives_finite_outputs_and_gradients(options, training):
    policy, obs = policy_for(floats(4, 3), **dict(n_actions=4, tokens="entities") | options).train(training), entities(4)
    obs[0] = 0
    with th.no_grad():
        assert all_outputs(policy, obs).isfinite().all()
    values, log_prob, entropy = policy.evaluate_actions(obs.requires_grad_(), th.zeros(3))
    (values.sum() + log_prob.sum() + entropy.sum()).backward()
    assert all(each.grad.isfinite().all() for each in (obs, *policy.parameters()))


def test_a_mask_decides_what_is_padding():
    policy = policy_for(spaces.Dict(cars=floats(3, 3), seen=spaces.MultiBinary(3)), tokens="entities", mask_key="seen")
    cars, seen = entities(2, padding=1), th.tensor([[1, 1, 0]] * 3)
    expected = all_outputs(policy, dict(cars=cars, seen=seen))
    assert (all_outputs(policy, dict(cars=cars, seen=th.ones(3, 3))) != expected).all()
    cars[:, 2] = th.nan
    th.testing.assert_close(all_outputs(policy, dict(cars=cars, seen=seen)), expected)


@pytest.mark.parametrize("pointer", [False, True])
def test_what_a_pass_stores_grows_linearly_in_the_tokens(pointer):
    def stored(rows):
        policy, sizes = policy_for(floats(rows, 3), rows + 1 if pointer else 3, tokens="entities", pointer=pointer), []
        with th.autograd.graph.saved_tensors_hooks(lambda x: sizes.append(x.numel()), id):
            all_outputs(policy, entities(rows))
        return sum(sizes)

    assert 5 < stored(1000) / stored(100) <= 10


@pytest.mark.parametrize("algo, actions", [(algo, kind) for algo, row in ALGORITHMS.items() for kind in row.actions])
@pytest.mark.slow
def test_every_action_space(algo, actions, tmp_path):
    train_save_and_load(
        small_model(algo, "action-queries", floats(4, 3), actions, tokens="entities", net_arch=[8], **SMALL), tmp_path
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    "algo, options",
    [
        *((algo, dict(space=MIXED, **MIXED_OPTIONS)) for algo in ALGORITHMS),
        *((algo, dict(actions="Box", use_sde=True)) for algo in ("ppo", "ppo_lstm", "sac", "tqc")),
        *((algo, dict(pointer=True, tokens="entities")) for algo in ("a2c", "trpo", "maskable_ppo", "dqn", "qrdqn")),
        *((algo, dict(precision="bf16", space=pixels(1, 44, 44))) for algo in ("ppo", "ppo_lstm", "sac")),
        *((algo, dict(share_features_extractor=algo == "sac", space=pixels(3, 5, 5))) for algo in ("ppo", "sac")),
    ],
)
def test_options(algo, options, tmp_path):
    model = small_model(algo, "action-queries", **dict(space=floats(2, 3)) | SMALL | options)
    assert policy_name(model.policy) == "action-queries"
    train_save_and_load(model, tmp_path, may_rest=["choose.bias", "others.bias"])


def test_trpo_differentiates_self_attention_twice():
    model = small_model("trpo", "action-queries", floats(4, 3), n_layers=1, **SMALL)
    before = model.policy.mlp_extractor.policy_net.encoder.layers[0].self_attn.in_proj_weight.clone()
    assert not th.equal(model.learn(16).policy.mlp_extractor.policy_net.encoder.layers[0].self_attn.in_proj_weight, before)


@pytest.mark.parametrize("algorithm, actions", [(PPO, spaces.Discrete(2)), (DQN, spaces.Discrete(2)), (SAC, floats(2))])
def test_token_attention_serves_sb3s_own_policies(algorithm, actions, tmp_path):
    kwargs = dict(
        features_extractor_class=TokenAttention, features_extractor_kwargs=dict(tokens="entities", n_queries=3, **SMALL)
    )
    short = dict(n_steps=8, batch_size=8) if algorithm is PPO else dict(buffer_size=32, learning_starts=4, batch_size=4)
    model = algorithm("MlpPolicy", Noise(floats(4, 3), actions), policy_kwargs=kwargs | dict(net_arch=[8]), seed=0, **short)
    train_save_and_load(model, tmp_path)
    assert policy_name(model.policy) == "TokenAttention"
    assert attention(model, entities(4).numpy())["queries"].shape == (3, 3, 4)
    th.testing.assert_close(all_outputs(model.policy, entities(4).flip(1)), all_outputs(model.policy, entities(4)))


def test_normalised_entities_are_refused_with_the_remedy():
    def normalised(space, **kwargs):
        return VecNormalize(DummyVecEnv([lambda: Noise(space)]), **kwargs)

    kwargs, both = dict(tokens="entities"), spaces.Dict(cars=floats(4, 3), speed=floats())
    with pytest.raises(ValueError, match=r"rows of zeros.*norm_obs=False"):
        PPO(ActionQueryPolicy, normalised(floats(4, 3)), policy_kwargs=kwargs)
    with pytest.raises(ValueError, match="norm_obs_keys without 'cars'"):
        DQN(
            "MultiInputPolicy",
            normalised(both),
            policy_kwargs=dict(features_extractor_class=TokenAttention, features_extractor_kwargs=kwargs),
        )
    with pytest.raises(ValueError, match=r"NormalizeObservation.*fixed number"):
        PPO(ActionQueryPolicy, NormalizeObservation(Noise(floats(4, 3))), policy_kwargs=kwargs)
    for env in (normalised(floats(4, 3), norm_obs=False), normalised(both, norm_obs_keys=["speed"])):
        assert PPO(ActionQueryPolicy, env, policy_kwargs=kwargs).policy.features_extractor.sets[0].kind == "entities"


@pytest.mark.parametrize(
    "algo, options, message",
    [
        ("ppo", dict(tokens="entites"), "Did you mean 'entities'"),
        ("ppo", dict(space=floats(), tokens="entities"), "two axes"),
        ("ppo", dict(space=floats(2, 2, 2, 2)), "Reshape"),
        ("ppo", dict(tokens={"a": "rows"}), "for Dict observations"),
        ("ppo", dict(space=MIXED, tokens={"car": "entities"}), "Did you mean 'cars'"),
        ("ppo", dict(space=MIXED, mask_key="seen"), "Say which key mask_key is for"),
        ("ppo", dict(space=MIXED, mask_key={"past": "seen"}), "each of the 2 rows"),
        ("ppo", dict(space=MIXED, pointer=True), "'cars', 'past'"),
        ("ppo", dict(ego_row=4), "one of the 4 rows"),
        ("ppo", dict(ego_row=True), "such as 0"),
        ("ppo", dict(space=floats(), ego_row=0), "two axes"),
        ("ppo", dict(width=10), "multiple of n_heads"),
        ("ppo", dict(pointer=True), "4 rows, but only 3 actions"),
        ("ppo", dict(space=floats(3, 3), pointer=True, net_arch=[]), "hidden layer"),
        ("sac", dict(pointer=True), "Discrete"),
        ("ppo_lstm", dict(pointer=True), "Use PPO or MaskablePPO"),
        ("ppo", dict(features_extractor_kwargs=dict(tokens="rows")), "straight in policy_kwargs"),
        ("ppo", dict(diversity_coef=0.1), "Use 'asf'"),
    ],
)
def test_refusals(algo, options, message):
    with pytest.raises(ValueError, match=message):
        small_model(algo, "action-queries", **dict(space=floats(4, 3)) | options)


def test_other_networks_and_algorithms_point_the_way():
    with pytest.raises(ValueError, match="Use 'action-queries'"):
        small_model("ppo", "asf", floats(4, 3), tokens="entities")
    with pytest.raises(ValueError, match="Use DQNActionQueryPolicy"):
        DQN(ActionQueryPolicy, Noise(floats()))
    with pytest.raises(ValueError, match="no way round"):
        add_attention(PPO("MlpPolicy", Noise(floats())), "action-queries")
