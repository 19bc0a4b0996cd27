"""Whatever torch can do to SB3's `CnnPolicy`, it can do to ours."""

import copy

import pytest
import torch as th
from captum.attr import DeepLift
from gymnasium import spaces
from stable_baselines3 import PPO
from torch import nn
from torch.nn.utils import parametrizations, prune

from sb3_attention import ExportablePolicy
from sb3_attention.policies.trained.outputs import outputs_of
from tests.envs import Noise, batch, floats, pixels
from tests.policies.helpers import assert_trains, outputs, small_model, small_ppo

CASES = [("baseline", pixels()), ("sadn", pixels()), ("san-asf", pixels()), ("asf", floats()), ("state-attention", floats())]
IMAGES = th.as_tensor(batch(pixels()))


def layers(policy):
    return {name: layer for name, layer in policy.named_modules() if isinstance(layer, nn.Conv2d | nn.Linear)}


def seen_by_hooks(policy, name):
    seen = []
    with policy.get_submodule(name).register_forward_hook(lambda _, inputs, output: seen.append((inputs[0], output))):
        outputs(policy)
    return seen


@pytest.mark.parametrize("name", ["", ".cnn", *(f".cnn.{index}" for index in range(7)), ".linear.0"])
def test_a_hook_gets_what_it_gets_on_the_stock_policy(name):
    ours, stock = small_ppo("baseline").policy, PPO("CnnPolicy", Noise(pixels())).policy
    stock.load_state_dict(ours.state_dict())
    found, expected = (seen_by_hooks(policy, f"features_extractor{name}") for policy in (ours, stock))
    th.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("name, space", CASES)
def test_every_layers_hooks_fire_and_change_nothing(name, space):
    policy = small_ppo(name, space).policy
    expected, obs = outputs(policy), th.as_tensor(batch(space))
    for path, layer in layers(policy).items():
        fired = []
        with layer.register_full_backward_hook(lambda *_, fired=fired: fired.append("back")):
            sum(each.sum() for each in policy.evaluate_actions(obs, th.zeros(4))).backward()
            th.testing.assert_close(outputs(policy), expected, atol=1e-4, rtol=1e-4)
        assert fired == ["back"] and len(seen_by_hooks(policy, path)) == 1, path


TREES = [
    *((name, pixels(1, 36, 36), {}) for name in ("sadn", "san-asf")),
    ("action-queries", pixels(1, 44, 36), {}),
    ("action-queries", spaces.Dict(ego=floats(2), cars=floats(2, 3)), dict(ego_key="ego")),
    ("san", spaces.Dict(a=pixels(3, 4, 4), b=floats()), {}),
    ("action-queries", floats(2, 3), dict(pointer=True, tokens="entities")),
]


@pytest.mark.parametrize("name, space, options", TREES)
def test_a_hook_on_any_one_module_fires(name, space, options):
    policy = small_ppo(name, space, **options).policy
    expected = outputs(policy)
    for path, module in policy.named_modules():
        if not isinstance(module, nn.ModuleDict | nn.ModuleList):
            fired = []
            with module.register_forward_hook(lambda *_, fired=fired: fired.append(True)):
                th.testing.assert_close(outputs(policy), expected, atol=1e-4, rtol=1e-4)
            assert fired, path


@pytest.mark.parametrize("algo, part", [("dqn", "q_net"), ("qrdqn", "quantile_net"), ("sac", "actor"), ("td3", "actor")])
@pytest.mark.parametrize("name", ["san-asf", "action-queries"])
def test_every_module_of_an_off_policy_network_runs(algo, part, name):
    network, fired = getattr(small_model(algo, name, pixels(1, 44, 36), net_arch=[4]).policy, part), set()
    with nn.modules.module.register_module_forward_hook(lambda module, *_: fired.add(module)):
        network(th.as_tensor(batch(pixels(1, 44, 36))))
    assert all(isinstance(module, nn.ModuleDict | nn.ModuleList) for module in set(network.modules()) - fired)


def test_the_critics_query_over_an_image_can_be_pruned():
    model = small_ppo("action-queries")
    query = prune.l1_unstructured(model.policy.mlp_extractor.value_net, "queries", 0.5)
    before = query.queries_orig.clone()
    model.learn(16)
    assert th.equal(query.queries_orig != before, query.queries_mask.bool())


def reflect_conv1(policy):
    conv = policy.features_extractor.cnn[0]
    policy.features_extractor.cnn[0] = nn.Conv2d(conv.in_channels, 32, 8, 4, padding=1, padding_mode="reflect")


def group_conv1(policy):
    policy.features_extractor.cnn[0] = nn.Conv2d(2, 32, 8, 4, groups=2)


def widen_keys(policy):
    policy.features_extractor.attention["conv1"].f2 = nn.Conv2d(32, 16, 3, padding=1)


def wrap_forward(policy):
    for layer in layers(policy).values():
        layer.forward = lambda x, plain=layer.forward: 0.9 * plain(x)


def drop_biases(policy):
    for layer in layers(policy).values():
        layer.bias = layer.bias if layer is policy.action_net else None


@pytest.mark.parametrize(
    "name, change",
    [
        *(("san", change) for change in (reflect_conv1, group_conv1, widen_keys)),
        *((name, change) for name in ("san-asf", "action-queries") for change in (wrap_forward, drop_biases)),
    ],
)
def test_a_changed_layer_counts_without_a_hook_as_with_one(name, change):
    policy = small_ppo(name).policy
    before = copy.deepcopy(policy)
    change(policy)
    with nn.modules.module.register_module_forward_hook(lambda *_: None):
        expected = outputs_of(policy).both(IMAGES)
    th.testing.assert_close(outputs_of(policy).both(IMAGES), expected, atol=1e-6, rtol=1e-4)
    assert change is drop_biases or not th.allclose(outputs_of(before).value(IMAGES), expected[1])


def test_a_global_hook_fires_too():
    policy, fired = small_ppo("san-asf").policy, set()
    with nn.modules.module.register_module_forward_hook(lambda layer, *_: fired.add(layer)):
        outputs(policy)
    assert fired >= set(layers(policy).values())


@pytest.mark.parametrize("name, space", CASES)
def test_a_pruned_policy_trains_and_stays_pruned(name, space):
    model = small_ppo(name, space)
    for layer in layers(model.policy).values():
        prune.l1_unstructured(layer, "weight", 0.5)
    assert_trains(nn.ParameterList(model.policy.parameters()), lambda: model.learn(16))
    pruned = outputs(model.policy)
    for layer in layers(model.policy).values():
        assert (prune.remove(layer, "weight").weight == 0).float().mean() == pytest.approx(0.5, abs=0.05)
    th.testing.assert_close(outputs(model.policy), pruned, atol=1e-4, rtol=1e-4)


def test_layers_may_be_replaced_or_parametrised():
    ours, stock = small_ppo("baseline").policy, PPO("CnnPolicy", Noise(pixels())).policy
    stock.load_state_dict(ours.state_dict())
    for policy in (ours, stock):
        policy.features_extractor.cnn[1] = nn.ELU()
        parametrizations.weight_norm(policy.features_extractor.cnn[0])
    th.testing.assert_close(outputs(ours), outputs(stock), atol=1e-4, rtol=1e-4)


def test_deep_lift_gives_what_it_gives_on_the_stock_policy():
    ours, stock = small_ppo("baseline").policy, PPO("CnnPolicy", Noise(pixels())).policy
    stock.load_state_dict(ours.state_dict())
    found = [DeepLift(each.features_extractor).attribute((IMAGES / 255).requires_grad_(), target=3) for each in (ours, stock)]
    th.testing.assert_close(*found, atol=1e-5, rtol=1e-3)


def test_cnn_then_linear_is_the_extractor_or_an_error():
    plain, attending = (small_ppo(name).policy.features_extractor for name in ("baseline", "san"))
    th.testing.assert_close(plain.linear(plain.cnn(IMAGES / 255)), plain(IMAGES), atol=1e-4, rtol=1e-4)
    assert attending.cnn[:2](IMAGES / 255).shape[1] == 32
    for part in (attending.cnn, attending.cnn[:3]):
        with pytest.raises(ValueError, match="would skip the self-attention"):
            part(IMAGES / 255)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning")
@pytest.mark.parametrize("name", ["baseline", "psadn", "san-asf"])
def test_tracing_and_torch_func(name, tmp_path):
    module, images = ExportablePolicy(small_ppo(name)), IMAGES.float()
    th.jit.trace(module, images[:2]).save(tmp_path / "traced.pt")
    th.testing.assert_close(th.jit.load(tmp_path / "traced.pt")(images), module(images), atol=1e-4, rtol=1e-4)

    def value(image):
        return module(image[None])[1].sum()

    (expected,) = th.autograd.grad(module(images.requires_grad_())[1].sum(), images)
    th.testing.assert_close(th.func.vmap(th.func.grad(value))(images), expected, atol=1e-6, rtol=1e-3)
    th.testing.assert_close(
        th.func.jvp(value, (images[0],), (images[1],))[1], (expected[0] * images[1]).sum(), atol=1e-3, rtol=1e-3
    )
