"""All that surrounds a CUDA graph. The capture itself is in test_gpu.py."""

import copy

import pytest
import torch as th
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor

from sb3_attention import AttentionCallback
from sb3_attention.explain import knocked_out
from tests import equations
from tests.envs import batch, floats, pixels
from tests.policies.fake_cuda import FakeCuda
from tests.policies.helpers import assert_identical, assert_trains, small_model
from tests.policies.test_algorithms import DICT


@pytest.fixture
def cuda(monkeypatch):
    return FakeCuda(monkeypatch)


def graphed(algo="ppo", name="asf", space=None, actions=None, **options):
    return small_model(algo, name, floats() if space is None else space, actions, cuda_graphs=True, **options)


def inputs_for(policy, size=8, seed=0):
    return th.randn(size, *policy.observation_space.shape, generator=th.Generator().manual_seed(seed)), th.zeros(size).long()


@pytest.mark.parametrize(
    "algo, name, space, actions, options",
    [
        ("ppo", "san-asf", pixels(), "Discrete", dict(diversity_coef=0.1)),
        ("a2c", "action-queries", floats(4, 3), "Box", dict(tokens="entities")),
        ("ppo", "baseline", DICT, "MultiDiscrete", dict(precision="bf16")),
        ("ppo", "asf", floats(), "MultiBinary", {}),
    ],
)
def test_training_with_graphs_is_training_without(algo, name, space, actions, options, cuda):
    states = []
    for flag in (True, False):
        model = small_model(algo, name, space, actions, cuda_graphs=flag, **options)
        start = copy.deepcopy([model.policy.state_dict(), model.policy.optimizer.state_dict()])
        # Capturing uses up random numbers.
        model.learn(8)
        model.policy.load_state_dict(start[0])
        model.policy.optimizer.load_state_dict(start[1])
        model.set_random_seed(1)
        states.append(model.learn(16).policy.state_dict())
    assert cuda.replays == {"acting": 1 + 24, "update": 1 + 3} and cuda.captures == 2
    th.testing.assert_close(*states, atol=1e-6, rtol=0)


def test_what_a_graph_was_not_captured_for_runs_eagerly(cuda):
    model = graphed().learn(8)
    policy, before = model.policy, cuda.replays.copy()
    policy.evaluate_actions(*inputs_for(policy, 5))
    with policy.value_net.register_forward_hook(lambda *_: None):
        policy.evaluate_actions(*inputs_for(policy))
    policy.eval().evaluate_actions(*inputs_for(policy))
    obs = inputs_for(policy, 1)[0]
    policy(obs)
    with th.no_grad():
        policy(obs, deterministic=True)
        policy(inputs_for(policy, 2)[0])
        model.predict(obs.numpy())
        with knocked_out(model, "uniform-gates"):
            policy(obs)
        assert cuda.replays == before
        policy(obs)
    assert cuda.replays - before == {"acting": 1} and cuda.captures == 2


def test_gsde_runs_eagerly(cuda):
    model = graphed(actions="Box", use_sde=True)
    assert_trains(model.policy, lambda: model.learn(16))
    assert cuda.captures == 0


def test_outputs_outlive_the_next_replay(cuda):
    policy = graphed().learn(8).policy.eval()
    with th.no_grad():
        first = policy(inputs_for(policy, 1)[0])
        kept = copy.deepcopy(first)
        policy(inputs_for(policy, 1, seed=1)[0])
    assert_identical(first, kept)


def test_gradients_add_up_over_passes_and_a_stale_pass_is_an_error(cuda):
    policy, totals = graphed().learn(8).policy, []
    for evaluate in (policy.evaluate_actions, policy.evaluate_eagerly):
        policy.zero_grad()
        for seed in range(2):
            sum(each.sum() for each in evaluate(*inputs_for(policy, seed=seed))).backward()
        totals.append([each.grad.clone() for each in policy.parameters()])
    th.testing.assert_close(*totals)
    stale = policy.evaluate_actions(*inputs_for(policy))[0]
    policy.evaluate_actions(*inputs_for(policy, seed=1))
    with pytest.raises(RuntimeError, match="before it is called again"):
        stale.sum().backward()


def fails(module, inputs):
    raise RuntimeError("operation not permitted when stream is capturing")


def doubled_gradients(module, inputs):
    return [2 * each - each.detach() if each.requires_grad else each for each in module(*inputs)]


def no_gradient_for_the_gate(module, inputs):
    bias = module.policy.mlp_extractor.policy_net.gate.linear.bias
    return th.func.functional_call(module, {"policy.mlp_extractor.policy_net.gate.linear.bias": bias.detach()}, inputs)


@pytest.mark.parametrize(
    "spoil, message, left",
    [
        (fails, "not permitted", []),
        (lambda module, inputs: module(*map(th.zeros_like, inputs)), "differs from the eager", []),
        (
            lambda module, inputs: [each * th.nan if each.is_floating_point() else each for each in module(*inputs)],
            "by nan",
            [],
        ),
        (doubled_gradients, "update pass: it differs", ["acting"]),
        (no_gradient_for_the_gate, "update pass: it differs", ["acting"]),
    ],
)
def test_training_goes_on_without_a_bad_graph(spoil, message, left, monkeypatch):
    cuda, model = FakeCuda(monkeypatch, spoil), graphed()
    with pytest.warns(UserWarning, match=message):
        assert_trains(model.policy, lambda: model.learn(24))
    assert model.policy.graphs.captured == left and cuda.captures == 2 and cuda.replays["update"] == 1


def test_a_nan_in_a_replayed_update_is_an_error(cuda):
    policy = graphed().learn(8).policy
    obs, actions = inputs_for(policy)
    with pytest.raises(ValueError, match=r"NaN.*VecCheckNan"):
        policy.evaluate_actions(obs * th.nan, actions)


def test_moved_parameters_and_copies_get_graphs_of_their_own(cuda):
    model = graphed().learn(8)
    assert copy.deepcopy(model.policy.graphs).captured == []
    th.nn.utils.vector_to_parameters(th.nn.utils.parameters_to_vector(model.policy.parameters()), model.policy.parameters())
    model.learn(8)
    assert cuda.captures == 4


def test_capturing_leaves_batch_statistics_alone(cuda):
    class Normed(BaseFeaturesExtractor):
        def __init__(self, space):
            super().__init__(space, space.shape[0])
            self.norm = th.nn.BatchNorm1d(space.shape[0])

        def forward(self, obs):
            return self.norm(obs)

    model = graphed(features_extractor_class=Normed).learn(8)
    assert (
        model.policy.graphs.captured == ["acting", "update"] and model.policy.features_extractor.norm.num_batches_tracked == 1
    )


def test_a_saved_model_is_an_ordinary_one(cuda, monkeypatch, tmp_path):
    model = graphed(space=pixels())
    equations.scrambled(model.policy, 0.02).float()
    model.learn(16, AttentionCallback(8)).save(tmp_path / "a.zip")
    monkeypatch.undo()
    loaded = type(model).load(tmp_path / "a.zip", model.env, device="cpu")
    small_model("ppo", "asf", pixels()).set_parameters(str(tmp_path / "a.zip"))
    assert_identical(*(each.predict(batch(pixels()), deterministic=True)[0] for each in (model, loaded)))
    assert loaded.learn(8).policy.graphs.captured == []


@pytest.mark.parametrize("algo", ["trpo", "dqn", "maskable_ppo"])
def test_other_algorithms_are_refused(algo):
    with pytest.raises(ValueError, match=r"cannot use CUDA graphs.*PPO, A2C"):
        graphed(algo)
