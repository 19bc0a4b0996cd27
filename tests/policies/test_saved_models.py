"""Models that earlier versions saved still load and give the same outputs. Run as a module to add missing ones."""

import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch as th

from sb3_attention.policies.trained.outputs import outputs_of
from sb3_attention.registry import ALGORITHMS
from tests.policies.helpers import algorithm_class, small_model

FOLDER = Path(__file__).parent.parent / "saved_models"
# An algorithm and a network for each class.
CLASSES = {
    row.policy_class(network): (algo, name)
    for algo, row in reversed(ALGORITHMS.items())
    for name, network in row.networks.items()
}


def recorded_outputs(model):
    obs = th.as_tensor((np.arange(2 * 44 * 36) ** 2 // 97 % 256).astype(np.uint8).reshape(2, 1, 44, 36))
    with th.no_grad():
        return th.cat([outputs_of(model.policy).scores(obs), outputs_of(model.policy).value(obs)], dim=1)


@pytest.mark.parametrize("class_name", CLASSES)
def test_still_loads(class_name):
    expected = json.loads((FOLDER / f"{class_name}.json").read_text())
    model = algorithm_class(expected["algo"]).load(FOLDER / f"{class_name}.zip")
    assert type(model.policy).__name__ == class_name
    th.testing.assert_close(recorded_outputs(model), th.tensor(expected["outputs"]), atol=1e-4, rtol=1e-3)


def save(class_name, algo, name):
    small = dict(width=8, net_arch=[8]) if name == "action-queries" else dict(features_extractor_kwargs=dict(features_dim=8))
    small |= dict(width=8, window=4) if name == "transformer" else {}
    model = small_model(algo, name, **small, **({"lstm_hidden_size": 8} if algo == "ppo_lstm" else {}))
    with th.no_grad():
        for parameter in model.policy.parameters():
            # Weights that repeat compress to almost nothing.
            pattern = th.randn(101) * (2 / parameter[0].numel()) ** 0.5 * (0.3 if parameter.ndim == 1 else 1)
            parameter.copy_(pattern[th.arange(parameter.numel()) % 101].view_as(parameter))
    model.save(saved := io.BytesIO())
    with zipfile.ZipFile(saved) as source, zipfile.ZipFile(FOLDER / f"{class_name}.zip", "w", zipfile.ZIP_DEFLATED) as target:
        for member in sorted(set(source.namelist()) - {"system_info.txt"}):
            target.writestr(member, source.read(member))
    (FOLDER / f"{class_name}.json").write_text(json.dumps({"algo": algo, "outputs": recorded_outputs(model).tolist()}) + "\n")


if __name__ == "__main__":
    for class_name, (algo, name) in CLASSES.items():
        if not (FOLDER / f"{class_name}.zip").exists():
            save(class_name, algo, name)
