"""The policies compute what the papers say, and start as they say."""

import copy
import math

import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from stable_baselines3 import A2C, PPO
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.torch_layers import FlattenExtractor, NatureCNN

import sb3_attention
from sb3_attention import ASFPolicy, BaselinePolicy, SANPolicy, SelfAttentionCNN
from sb3_attention.policies.resolve import policy_name
from tests import equations
from tests.envs import Noise, batch, floats, pixels
from tests.policies.helpers import PPO_NETWORKS, outputs, small_ppo


# Action queries have theirs in test_queries.py.
@pytest.mark.parametrize("name", [name for name in PPO_NETWORKS if name != "action-queries"])
def test_whole_policy_is_the_equations(name):
    policy = equations.scrambled(small_ppo(name).policy, 0.02)
    assert isinstance(policy, ActorCriticPolicy) and policy_name(policy) == name
    obs = th.as_tensor(batch(pixels()))
    variant = {"san-asf": "san"}.get(name, name if name in equations.VARIANTS else None)
    m = equations.torso_map(policy.features_extractor, obs, variant)
    if name in ("asf", "san-asf", "state-attention"):
        m = m.flatten(2).mT
        scores = equations.asf_scores(policy.mlp_extractor.policy_net, policy.action_net, m, 3, "sigmoid", "asf" in name)
        value = policy.value_net(policy.mlp_extractor.value_net[0](m.flatten(1)).relu())
    else:
        hidden = policy.features_extractor.linear[0](m.flatten(1)).relu()
        scores, value = policy.action_net(hidden), policy.value_net(hidden)
    ours = th.cat([policy.get_distribution(obs).distribution.logits, policy.predict_values(obs)], dim=1)
    equations.assert_same_function(ours, th.cat([scores.log_softmax(1), value], dim=1), policy.parameters())


def test_asf_has_the_authors_size_and_start():
    policy = ASFPolicy(pixels(4, 84, 84), spaces.Discrete(9), lambda _: 0.1)
    assert sum(parameter.numel() for parameter in policy.parameters()) == 5_236_635
    layers = policy.mlp_extractor.policy_net
    for weight in (equations.first_layer(layers), layers.gate.linear.weight, layers.gate.embedding.weight.T):
        assert_orthogonal(weight, math.sqrt(2))
    assert_orthogonal(policy.action_net.weight, 0.01)
    assert_orthogonal(policy.value_net.weight, 1)


def test_asf_over_a_vector_has_sb3s_layers_and_a_gentle_gate():
    layers = small_ppo("asf", floats()).policy.mlp_extractor.policy_net
    assert_orthogonal(layers.gate.linear.weight, 0.01)
    assert (layers.gate.activation, layers.highway.out_features, layers.latent_dim) == ("softmax", 64, 64)
    assert isinstance(layers.rest[0], th.nn.Tanh)


def assert_orthogonal(weight, gain):
    th.testing.assert_close(weight @ weight.T / gain**2, th.eye(len(weight)), atol=1e-4, rtol=0)


def test_without_ortho_init_layers_start_as_torch_starts_them():
    policy = small_ppo("asf", floats(), ortho_init=False).policy
    layers = policy.mlp_extractor.policy_net
    for weight in (layers.gate.linear.weight, equations.first_layer(layers), policy.action_net.weight):
        assert 0.7 < weight.abs().max() * math.sqrt(weight.shape[1]) <= 1


@pytest.mark.parametrize("policy", [SANPolicy, "CnnPolicy"])
def test_a_zero_start_survives_ortho_init(policy):
    kwargs = dict(features_extractor_class=SelfAttentionCNN, features_extractor_kwargs=dict(zero_init=True))
    model = PPO(policy, Noise(pixels()), policy_kwargs=kwargs)
    assert not model.policy.features_extractor.attention["conv1"].y.weight.any()
    assert model.policy.features_extractor.attention["conv1"].f1.weight.any()


@pytest.mark.parametrize(
    "space, stock",
    [(pixels(), "CnnPolicy"), (floats(), "MlpPolicy"), (spaces.Dict(a=pixels(), b=floats()), "MultiInputPolicy")],
)
@pytest.mark.parametrize("algo, kwargs", [(PPO, dict(batch_size=8, n_epochs=2)), (A2C, {}), (A2C, dict(use_rms_prop=False))])
def test_baseline_and_stock_agree_after_whole_updates(space, stock, algo, kwargs):
    models = [algo(policy, Noise(space), n_steps=16, **kwargs) for policy in (stock, BaselinePolicy)]
    start = copy.deepcopy(models[0].policy.state_dict())
    for model in models:
        model.policy.load_state_dict(start)
        model.set_random_seed(3)
        model.learn(32)
    theirs, ours = (model.policy.state_dict() for model in models)
    for key in start:
        assert (ours[key] - theirs[key]).norm() < 0.01 * (theirs[key] - start[key]).norm(), key


def test_fused_adam_follows_parameters_that_change_their_memory_format():
    def trained(**optimizer_kwargs):
        th.manual_seed(0)
        policy = BaselinePolicy(pixels(), spaces.Discrete(2), lambda _: 0.01, optimizer_kwargs=optimizer_kwargs)
        for layout in (th.contiguous_format, th.channels_last, th.contiguous_format):
            for parameter in policy.to(memory_format=layout).parameters():
                parameter.grad = th.empty_like(parameter).copy_(th.randn(parameter.shape))
            policy.optimizer.step()
        return policy.state_dict()

    th.testing.assert_close(trained(), trained(fused=False))


def test_adam_is_fused_and_keeps_its_settings():
    group = small_ppo("asf", floats()).policy.optimizer.param_groups[0]
    assert (group["fused"], group["eps"]) == (True, 1e-5)
    group = small_ppo("asf", floats(), optimizer_kwargs=dict(foreach=True)).policy.optimizer.param_groups[0]
    assert (group["fused"], group["eps"]) == (None, 1e-8)


@pytest.mark.parametrize("name", PPO_NETWORKS)
def test_every_parameter_is_trained(name):
    model = small_ppo(name)
    before = copy.deepcopy(model.policy.state_dict())
    model.learn(16)
    assert [key for key, value in model.policy.state_dict().items() if th.equal(value, before[key])] == []
    assert model.policy.parameters_to_vector().size == sum(p.numel() for p in model.policy.parameters())


@pytest.mark.parametrize("name", ["asf", "sadn"])
@pytest.mark.parametrize("shape", [(1, 36, 36), (3, 36, 71), (4, 43, 37)])
def test_every_form_of_an_image_gives_the_same_values(name, shape):
    reference = small_ppo(name, pixels(*shape)).policy
    images = batch(pixels(*shape))
    expected = reference.predict_values(th.as_tensor(images))
    last = images.transpose(0, 2, 3, 1)
    for obs, kwargs in [
        (last, {}),
        (images / np.float32(255), dict(normalize_images=False)),
        (last / np.float32(255), dict(normalize_images=False)),
        (images / np.float32(255), {}),
    ]:
        model = small_ppo(name, spaces.Box(0, 255 if obs.dtype == np.uint8 else 1, obs.shape[1:], obs.dtype), **kwargs)
        model.policy.load_state_dict(reference.state_dict())
        th.testing.assert_close(model.policy.predict_values(model.policy.obs_to_tensor(obs)[0]), expected, atol=1e-4, rtol=0)
    th.testing.assert_close(reference.predict_values(th.as_tensor(images).float()), expected, atol=1e-4, rtol=0)


def test_many_channels_first_are_not_taken_for_a_height():
    assert small_ppo("baseline", floats(48, 40, 40), normalize_images=False).policy.features_extractor.cnn[0].in_channels == 48


def test_normalize_images_false_leaves_pixels_unscaled():
    ours = small_ppo("baseline", normalize_images=False).policy
    stock = PPO("CnnPolicy", Noise(pixels()), policy_kwargs=dict(normalize_images=False)).policy
    stock.load_state_dict(ours.state_dict())
    th.testing.assert_close(outputs(ours)[1], outputs(stock)[1], atol=1e-2, rtol=1e-4)


@pytest.mark.parametrize(
    "space, kwargs, expected",
    [
        (pixels(), {}, ("positions", "sigmoid")),
        (floats(), {}, ("features", "softmax")),
        (floats(3, 3, 2), {}, ("features", "softmax")),
        (pixels(), dict(features_extractor_class=NatureCNN), ("features", "sigmoid")),
        (pixels(), dict(features_extractor_class=SelfAttentionCNN), ("features", "sigmoid")),
        (pixels(3, 7, 7), dict(features_extractor_class=FlattenExtractor), ("features", "sigmoid")),
        (spaces.Dict(a=pixels(), b=floats()), {}, ("features", "sigmoid")),
        (spaces.Dict(b=floats()), {}, ("features", "softmax")),
    ],
)
def test_gate_defaults(space, kwargs, expected):
    policy = small_ppo("asf", space, **kwargs).policy
    assert (policy.gate_over, policy.gate_activation) == expected


def test_other_kwargs_cannot_drop_a_variant_and_are_not_modified():
    kwargs = dict(features_extractor_kwargs=dict(features_dim=16), normalize_images=False)
    model = PPO(sb3_attention.SSADNPolicy, Noise(pixels()), policy_kwargs=kwargs)
    assert policy_name(model.policy) == "ssadn" and model.policy.features_dim == 16
    assert kwargs == dict(features_extractor_kwargs=dict(features_dim=16), normalize_images=False)


def test_takes_sb3s_positional_arguments():
    policy = ASFPolicy(pixels(), spaces.Discrete(2), lambda _: 0.1, [8], th.nn.ELU)
    assert (policy.net_arch, policy.activation_fn) == ([8], th.nn.ELU)


@pytest.mark.parametrize(
    "policy, space, kwargs, message",
    [
        (SANPolicy, floats(), {}, "needs an image.*'asf'"),
        (SANPolicy, spaces.Dict(a=floats()), {}, "needs an image"),
        (SANPolicy, spaces.Dict(a=pixels(), b=floats(1, 44, 44)), {}, "'b'.*normalize_images=False"),
        (SANPolicy, spaces.Dict(a=pixels()), dict(features_extractor_kwargs=dict(features_dim=8)), "cnn_output_dim"),
        (SANPolicy, pixels(), dict(diversity_coef=0.1), "nothing for diversity_coef.*'asf'"),
        (ASFPolicy, pixels(84, 84), {}, "three axes"),
        (ASFPolicy, pixels(4, 84, 84, 3), {}, "three axes"),
        (ASFPolicy, floats(), dict(gate_over="positions"), "gate_over='features'"),
        (ASFPolicy, floats(), dict(gate_over="pixels"), "'positions' or 'features'"),
        (SANPolicy, pixels(), dict(features_extractor_class=NatureCNN), "would replace"),
        (ASFPolicy, pixels(), dict(features_extractor_class="NatureCNN"), "the class itself, not the text"),
        (BaselinePolicy, floats(84, 84, 3), dict(features_extractor_class=NatureCNN), r"channels last.*transpose\(2, 0, 1\)"),
        (SANPolicy, pixels(), dict(features_extractor_kwargs=dict(variant="x")), "psadn"),
    ],
)
def test_refusals_say_what_would_work(policy, space, kwargs, message):
    with pytest.raises(ValueError, match=message):
        PPO(policy, Noise(space), policy_kwargs=kwargs)


def test_a_float_image_that_a_dict_would_flatten_gets_the_remedy():
    with pytest.warns(UserWarning, match="flattens the key 'a'.*normalize_images=False"):
        small_ppo("baseline", spaces.Dict(a=floats(40, 40, 3)))
