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


@pytest.fixture(params=BUNDLES, ids=lambda path: f"{path.parent.name}-{path.stem}")
def bundle(request):
    with zipfile.ZipFile(request.param) as files:
        yield request.param.stem, files, json.loads(files.read("expected.json"))


def assert_outputs(network, expected):
    th.testing.assert_close(released.outputs(network), th.tensor(expected["outputs"]), atol=1e-4, rtol=1e-3)


def test_a_model(bundle):
    case, files, expected = bundle
    model = released.algorithm_of(case).load(io.BytesIO(files.read("model.zip")), released.make_env(case))
    assert_outputs(model.policy, expected)
    th.testing.assert_close(released.weights(model), expected["attention"], atol=1e-4, rtol=1e-3)
    assert_trains(model.policy, lambda: model.learn(12, reset_num_timesteps=False))


def test_a_policy_and_its_part(bundle):
    _, files, expected = bundle
    for file, name in expected["classes"].items():
        network = pkgutil.resolve_name(name).load(io.BytesIO(files.read(file)))
        assert_outputs(network, expected)
    if "whole.pth" in files.namelist():
        assert_outputs(th.load(io.BytesIO(files.read("whole.pth")), weights_only=False), expected)
    if file == "part.pth":
        optimizer = th.optim.Adam(network.train().parameters())
        obs = network.obs_to_tensor(released.observations(network.observation_space))[0]
        assert_trains(network, lambda: (network(obs).square().sum().backward(), optimizer.step()))
        # It was pickled whole, and can be again.
        network.save(again := io.BytesIO())
        again.seek(0)
        th.testing.assert_close(released.outputs(type(network).load(again)), released.outputs(network))
