"""Everything that the registry's table promises."""

import argparse
import copy
import itertools

import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from sb3_contrib import ARS, TRPO, CrossQ, RecurrentPPO
from stable_baselines3 import DQN, PPO, SAC
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor, NatureCNN

import sb3_attention
from sb3_attention import ASFPolicy, resolve_policy
from sb3_attention.explain import attention
from sb3_attention.nn import diversity_loss
from sb3_attention.policies.resolve import policy_name
from sb3_attention.policies.trained.outputs import outputs_of
from sb3_attention.registry import ALGORITHMS, NETWORKS
from tests import equations
from tests.commands import ROOT
from tests.envs import Noise, batch, floats, pixels
from tests.policies.helpers import ACTIONS, PPO_NETWORKS, algorithm_class, assert_identical, small_model

DICT = spaces.Dict(a=pixels(1, 36, 44), b=floats(), c=spaces.Discrete(3))
ONE_OF_EACH_FAMILY = list({row.family: algo for algo, row in reversed(ALGORITHMS.items())}.values())


def behaviour(policy):
    obs = batch(policy.observation_space)
    actions = policy.predict(obs, deterministic=True)[0]
    with th.no_grad():
        tensor = policy.obs_to_tensor(obs)[0]
        return actions, outputs_of(policy).scores(tensor), outputs_of(policy).value(tensor)


def train_save_and_load(model, folder, may_rest=()):
    # From torch's own start, the second pure block's gradients are too small to move a float32 weight in three updates.
    before = copy.deepcopy(equations.scrambled(model.policy, 0.05).float().state_dict())
    model.learn(16)
    still = [key for key, value in model.policy.state_dict().items() if th.equal(value, before[key]) and "target" not in key]
    assert [key for key in still if not key.endswith(tuple(may_rest))] == []
    model.save(folder / "model.zip")
    model.policy.save(folder / "policy.pth")
    for loaded in (type(model).load(folder / "model.zip").policy, type(model.policy).load(folder / "policy.pth")):
        assert_identical(behaviour(loaded), behaviour(model.policy))


# A torso knows nothing of its algorithm, so the variants take turns.
PAIRS = {
    *(("ppo", name) for name in PPO_NETWORKS),
    *itertools.product(ALGORITHMS, ["san-asf", "action-queries"]),
    *zip(ALGORITHMS, itertools.cycle(["baseline", *filter(None, equations.VARIANTS)])),
}


@pytest.mark.slow
@pytest.mark.parametrize("algo, name", sorted(PAIRS))
def test_every_network_and_every_algorithms_heads(algo, name, tmp_path):
    model = small_model(algo, name)
    assert policy_name(model.policy) == name
    train_save_and_load(model, tmp_path)


@pytest.mark.parametrize("algo, actions", [(algo, kind) for algo, row in ALGORITHMS.items() for kind in row.actions])
@pytest.mark.parametrize("name", ["asf", "state-attention"])
@pytest.mark.slow
def test_every_action_space(algo, actions, name, tmp_path):
    train_save_and_load(small_model(algo, name, floats(), actions, net_arch=[8]), tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("algo", ONE_OF_EACH_FAMILY)
@pytest.mark.parametrize("name, space", [("san-asf", DICT), ("asf", spaces.Discrete(4))])
def test_dict_and_discrete_observations(algo, name, space, tmp_path):
    model = small_model(algo, name, space, net_arch=[8])
    assert policy_name(model.policy) == name
    train_save_and_load(model, tmp_path)


class Mine(BaseFeaturesExtractor):
    def __init__(self, observation_space, width):
        super().__init__(observation_space, width)
        self.layer = th.nn.Linear(5, width)

    def forward(self, obs):
        return self.layer(obs)


MINE = dict(space=floats(), features_extractor_class=Mine, features_extractor_kwargs=dict(width=7))


@pytest.mark.parametrize(
    "algo, options",
    [
        *((algo, dict(space=floats(), actions="Box", use_sde=True)) for algo in ("ppo", "trpo", "ppo_lstm", "sac", "tqc")),
        *((algo, MINE) for algo in ("ppo", "dqn", "td3")),
        *((algo, dict(precision="bf16")) for algo in ("ppo_lstm", "dqn", "sac")),
        ("ppo", dict(space=floats(), actions="Box", use_sde=True, net_arch=[], squash_output=True)),
        ("maskable_ppo", dict(share_features_extractor=False, diversity_coef=0.1)),
        ("ppo_lstm", dict(space=floats(), lstm_hidden_size=6, enable_critic_lstm=False, diversity_coef=0.1)),
        ("qrdqn", dict(space=floats(), n_quantiles=3, net_arch=[])),
        ("sac", dict(share_features_extractor=True)),
    ],
)
@pytest.mark.slow
def test_options(algo, options, tmp_path):
    train_save_and_load(small_model(algo, "asf", **options), tmp_path)


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_self_attention_keeps_the_stock_layers_and_asf_the_stock_critics(algo):
    def shapes(module):
        return {key: value.shape for key, value in module.state_dict().items() if ".attention." not in key}

    ours = small_model(algo, "san")
    off_policy = {"buffer_size": 1} if hasattr(ours, "buffer_size") else {}
    stock = algorithm_class(algo)("CnnLstmPolicy" if algo == "ppo_lstm" else "CnnPolicy", ours.get_env(), **off_policy)
    assert shapes(ours.policy) == shapes(stock.policy)
    if hasattr(stock, "critic"):
        assert shapes(small_model(algo, "asf").critic) == shapes(stock.critic)


@pytest.mark.slow
def test_every_name_resolves_under_every_algorithm():
    for algo, name in ((key, name) for key, each in ALGORITHMS.items() for name in each.networks):
        row = ALGORITHMS[algo]
        space, actions = pixels(1, 4, 4), ACTIONS[row.actions[0]]
        policy, kwargs = resolve_policy(name, algo, Noise(space, actions), dict(net_arch=[2]))
        small = dict(ortho_init=False) if "ActorCritic" in row.family else {}
        assert policy_name(policy(space, actions, lambda _: 0.1, **small, **kwargs)) == name


def test_a_row_gives_an_actions_quantiles():
    network = small_model("qrdqn", "asf", floats(), n_quantiles=4).quantile_net
    layers, output = network.quantile_net
    v = th.as_tensor(batch(floats()))
    written = [
        equations.asf_scores(layers, argparse.Namespace(weight=weight, bias=bias), v[:, :, None], 3, "softmax")
        for weight, bias in zip(output.weight.split(3), output.bias.split(3), strict=True)
    ]
    th.testing.assert_close(network(v), th.stack(written, dim=1))


@pytest.mark.parametrize("actions", ALGORITHMS["maskable_ppo"].actions)
@pytest.mark.parametrize("name", ["asf", "san"])
def test_a_masked_action_is_never_chosen(actions, name):
    model = small_model("maskable_ppo", name, actions=actions)
    with th.no_grad():
        model.policy.action_net.bias[0] = 20
    model.learn(16)
    masks = np.tile(model.get_env().env_method("action_masks")[0], (200, 1))
    chosen = model.predict(batch(model.observation_space, 200), action_masks=masks)[0]
    assert chosen.reshape(200, -1)[:, 0].min() > 0 and model.rollout_buffer.actions[..., 0].min() > 0


def test_the_diversity_term_is_the_authors_loss_added_to_ppos():
    with_term, plain = (small_model("ppo", "asf", floats(), **kwargs).policy for kwargs in (dict(diversity_coef=0.1), {}))
    equations.scrambled(with_term, 0.3).float()
    plain.load_state_dict(with_term.state_dict())
    obs, actions = th.as_tensor(batch(floats())), th.zeros(4)
    gates = [equations.asf_gate(plain.mlp_extractor.policy_net, obs, action, 3, "softmax") for action in range(3)]
    term = th.exp(-sum((a - b).square().sum(dim=1) for a, b in itertools.combinations(gates, 2)).mean())
    th.testing.assert_close(diversity_loss(th.stack(gates, dim=1)), term)
    for policy, extra in ((with_term, 0), (plain, 0.1 * term)):
        values, log_prob, entropy = policy.evaluate_actions(obs, actions)
        (1e-3 * (3 * log_prob.mean() + values.square().mean() - entropy.mean()) + extra).backward()
    th.testing.assert_close(
        [p.grad for p in with_term.parameters()], [p.grad for p in plain.parameters()], atol=1e-7, rtol=1e-4
    )


@pytest.mark.slow
@pytest.mark.parametrize("algo", [algo for algo, row in ALGORITHMS.items() if row.diversity])
def test_the_diversity_term_pushes_gates_apart(algo):
    def spread(coef):
        return (
            attention(small_model(algo, "asf", floats(), diversity_coef=coef).learn(64), batch(floats()), episode_start=True)[
                "focus"
            ]
            .std(1)
            .mean()
        )

    assert spread(100.0) > 1.5 * spread(0.0)


@pytest.mark.parametrize(
    "build, message",
    [
        (lambda env: DQN(ASFPolicy, env), "Use DQNASFPolicy"),
        (lambda env: PPO(sb3_attention.DQNASFPolicy, env), "Use ASFPolicy"),
        (lambda env: PPO(sb3_attention.RecurrentASFPolicy, env), "Use ASFPolicy"),
        (lambda env: RecurrentPPO(sb3_attention.SANPolicy, env), "resolve_policy"),
        (lambda env: SAC(ASFPolicy, "Pendulum-v1"), "Use SACASFPolicy"),
        (lambda env: CrossQ(sb3_attention.SACASFPolicy, "Pendulum-v1"), "Use one of: PPO"),
        (lambda env: ARS(ASFPolicy, env), "Use one of: PPO"),
        (lambda env: TRPO(ASFPolicy, env, policy_kwargs=dict(diversity_coef=0.1)), "or use: PPO"),
        (lambda env: small_model("dqn", "asf", diversity_coef=0.1), "or use: PPO"),
        (lambda env: small_model("trpo", "asf", precision="bf16"), "'fp32'"),
        (lambda env: small_model("ppo", "state-attention", diversity_coef=0.1), "Use 'asf'"),
        (lambda env: small_model("ppo_lstm", "asf", gate_over="positions"), "gate_over='features'"),
        (lambda env: small_model("dqn", "san", features_extractor_class=NatureCNN), "would replace"),
    ],
)
def test_a_combination_that_cannot_work_names_one_that_can(build, message):
    with pytest.raises(ValueError, match=message):
        build(Noise(pixels(1, 36, 36)))


def test_action_spaces_outside_the_table_are_refused():
    for algo, row in ALGORITHMS.items():
        for kind in ACTIONS.keys() - row.actions:
            with pytest.raises(ValueError, match="Use one of: PPO"):
                resolve_policy("asf", algo, Noise(floats(), ACTIONS[kind]))


def test_nested_arguments_are_merged():
    given = dict(n_quantiles=5, features_extractor_kwargs=dict(features_dim=8))
    assert resolve_policy("sadn", "qrdqn", Noise(pixels()), given)[1] == dict(
        n_quantiles=5, features_extractor_kwargs=dict(features_dim=8, variant="sadn")
    )
    assert given["features_extractor_kwargs"] == dict(features_dim=8)


def test_the_docs_table_is_the_registrys():
    def mark(flag):
        return "yes" if flag else "no"

    expected = [
        f"| {row.class_name} | `{row.name}` | `{row.policy_class(NETWORKS['asf'])}` "
        f"| {', '.join(row.actions)} | {mark(row.diversity)} | {mark(row.bf16)} |"
        for row in ALGORITHMS.values()
    ]
    table = (ROOT / "docs/algorithms.md").read_text(encoding="utf-8").split("|---|---|---|---|---|---|\n")[1].split("\n\n")[0]
    assert table.splitlines() == expected
