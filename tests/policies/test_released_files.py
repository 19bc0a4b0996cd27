"""What a release saved loads, gives the same outputs, and trains on. Never regenerate these files."""

import io
import json
import pkgutil
import zipfile
from pathlib import Path

import pytest
import torch as th

from tests.policies import released_files as released
from tests.policies.helpers import assert_trains

BUNDLES = sorted((Path(__file__).parent.parent / "saved_models").glob("*/*.zip"))
WITH_WHOLE_POLICY = [path for path in BUNDLES if zipfile.Path(path, "whole.pth").exists()]


def name_of(path):
    return f"{path.parent.name}-{path.stem}"


class Bundle:
    """One case's files, and the outputs that the release gave."""

    def __init__(self, path):
        self.path, self.case = path, path.stem
        self.expected = json.load(self.open("expected.json"))

    def open(self, name):
        with zipfile.ZipFile(self.path) as files:
            return io.BytesIO(files.read(name))

    def model(self):
        return released.algorithm_of(self.case).load(self.open("model.zip"), released.make_env(self.case))

    def assert_outputs(self, network):
        outputs = released.outputs(network)
        # Any score that is low enough rules a pointer's padding out.
        found, expected = outputs.clamp(min=-1000), th.tensor(self.expected["outputs"]).clamp(min=-1000)
        th.testing.assert_close(found, expected, atol=1e-4, rtol=1e-3)
        if released.CASES[self.case][3].get("precision") == "bf16":
            assert not th.allclose(released.outputs(network, training=True), outputs, atol=1e-5), "it trains in float32"

    def assert_as_saved(self, model):
        self.assert_outputs(model.policy)
        th.testing.assert_close(released.weights(model), self.expected["attention"], atol=1e-4, rtol=1e-3)
        # torch gives an optimiser its state by position, so the parameters must keep their order.
        states = [pair for optimizer in released.optimizers_of(model.policy) for pair in optimizer.state.items()]
        assert all(state[key].shape == parameter.shape for parameter, state in states for key in state.keys() - {"step"})
        if self.expected.get("exp_avg_is_weights"):
            assert states and all(th.equal(state.get("exp_avg", parameter), parameter) for parameter, state in states)


def assert_learns(model):
    model.n_epochs = model.n_critic_updates = 1
    assert_trains(model.policy, lambda: model.learn(8, reset_num_timesteps=False))


def saved_again(network):
    network.save(file := io.BytesIO())
    file.seek(0)
    return type(network).load(file)


@pytest.mark.parametrize("path", BUNDLES, ids=name_of)
def test_a_model(path):
    bundle = Bundle(path)
    model = bundle.model()
    bundle.assert_as_saved(model)
    if bundle.case in released.ROLLOUT_BUFFERS:
        assert type(model.rollout_buffer).__name__ == released.ROLLOUT_BUFFERS[bundle.case]
    assert_learns(model)


@pytest.mark.parametrize("path", BUNDLES, ids=name_of)
def test_a_policy_and_its_part(path):
    bundle = Bundle(path)
    for file, name in bundle.expected["classes"].items():
        network = pkgutil.resolve_name(name).load(bundle.open(file))
        bundle.assert_outputs(network)
    if file == "part.pth":
        optimizer = th.optim.Adam(network.parameters())
        obs = network.obs_to_tensor(released.observations(network.observation_space))[0]
        network.set_training_mode(True)
        assert_trains(network, lambda: (network(obs).clamp(min=-1000).square().sum().backward(), optimizer.step()))
        # It was pickled whole, and can be again.
        th.testing.assert_close(released.outputs(saved_again(network)), released.outputs(network))


@pytest.mark.slow
@pytest.mark.parametrize("path", WITH_WHOLE_POLICY, ids=name_of)
def test_a_whole_pickled_policy(path):
    bundle = Bundle(path)
    model = bundle.model()
    model.policy = th.load(bundle.open("whole.pth"), weights_only=False)
    if hasattr(model, "_create_aliases"):
        model._create_aliases()
    bundle.assert_as_saved(model)
    assert_learns(model)
    th.testing.assert_close(released.outputs(saved_again(model.policy)), released.outputs(model.policy))
