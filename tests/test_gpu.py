"""On a GPU everything works, and agrees with the CPU, which the other tests hold to the equations."""

import copy
import json

import numpy as np
import onnxruntime
import pytest
import torch as th
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_atari_env
from stable_baselines3.common.vec_env import VecFrameStack

from sb3_attention import AttentionCallback, ExportablePolicy, add_attention, export_onnx, resolve_policy
from sb3_attention.explain import attention, check, record, saliency
from sb3_attention.registry import ALGORITHMS, METHODS
from tests import equations
from tests.commands import SHORT, cli
from tests.envs import Noise, batch, floats, pixels
from tests.policies.helpers import PPO_NETWORKS, outputs, small_model, small_ppo
from tests.policies.test_algorithms import DICT, behaviour, train_save_and_load

pytestmark = [pytest.mark.gpu, pytest.mark.slow]
PACMAN = "MsPacmanNoFrameskip-v4"


@pytest.fixture
def full_precision():
    """By default cuDNN rounds a convolution's operands to TF32, which has three decimal digits."""
    with th.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield


def gradient(policy, obs):
    values, log_prob, _ = policy.evaluate_actions(policy.obs_to_tensor(obs)[0], th.zeros(len(obs), device=policy.device))
    parts = th.autograd.grad(values.square().sum() + log_prob.sum(), list(policy.parameters()))
    return th.cat([part.flatten() for part in parts]).cpu()


@pytest.mark.parametrize("name", PPO_NETWORKS)
def test_gradients_are_the_cpus(name, full_precision):
    policy, obs = small_ppo(name).policy, batch(pixels(), 16)
    assert policy.device.type == "cuda"
    expected = gradient(copy.deepcopy(policy).cpu(), obs)
    assert (gradient(policy, obs) - expected).norm() < 1e-3 * expected.norm()
    assert 0 < (gradient(small_ppo(name, precision="bf16").policy, obs) - expected).norm() < 0.2 * expected.norm()


@pytest.mark.parametrize("algo", ALGORITHMS)
@pytest.mark.parametrize(
    "name, space, options",
    [("san-asf", None, {}), ("psadn", None, {}), ("asf", DICT, dict(net_arch=[8])), ("asf", floats(), dict(net_arch=[8]))],
)
def test_a_model_moves_between_devices(algo, name, space, options, tmp_path, full_precision):
    model = small_model(algo, name, space, **options)
    train_save_and_load(model, tmp_path)
    on_cpu = type(model).load(tmp_path / "model.zip", model.get_env(), device="cpu")
    th.testing.assert_close(behaviour(on_cpu.policy), behaviour(model.policy), atol=1e-3, rtol=1e-3, check_device=False)
    # The optimiser's state moves too.
    on_cpu.learn(8, reset_num_timesteps=False).save(tmp_path / "back.zip")
    back = type(model).load(tmp_path / "back.zip", model.get_env()).learn(8, reset_num_timesteps=False)
    assert (back.device.type, back.num_timesteps) == ("cuda", 32)


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_bfloat16_the_callback_and_every_map_under_every_algorithm(algo):
    model = small_model(algo, "san-asf", precision="bf16" if ALGORITHMS[algo].bf16 else "fp32").learn(16, AttentionCallback())
    twin, obs = small_model(algo, "san-asf").policy.cpu(), batch(model.observation_space, 2)
    twin.load_state_dict(model.policy.state_dict())
    th.testing.assert_close(attention(model, obs), attention(twin, obs), atol=1e-3, rtol=0)
    for method in METHODS:
        for target in ("action", "value"):
            found, expected = (saliency(each, obs, method=method, target=target) for each in (model, twin))
            np.testing.assert_allclose(found, expected, atol=0.02, err_msg=f"{method}, {target}")


@pytest.mark.parametrize("name", ["baseline", "asf", "san"])
def test_faint_perturbations_of_a_real_game_are_not_lost_in_rounding(name):
    env = VecFrameStack(make_atari_env(f"ale_py:{PACMAN}", seed=0), 4)
    env.reset()
    obs = [env.step([0])[0] for _ in range(100)][-1]
    model = PPO(resolve_policy(name, PPO, env)[0], env, seed=0)
    found = saliency(model, obs, method="perturbation", per_frame=True)
    np.testing.assert_allclose(found, saliency(model.policy.cpu(), obs, method="perturbation", per_frame=True), atol=0.005)


@pytest.mark.parametrize("name", ["asf", "sadn", "san-asf"])
def test_adding_attention(name, full_precision):
    old = PPO("CnnPolicy", Noise(pixels()), n_steps=8, batch_size=8, seed=0)
    new = add_attention(old, name)
    th.testing.assert_close(outputs(new.policy), outputs(old.policy), atol=1e-4, rtol=1e-4)
    assert new.learn(8).device.type == "cuda"


@pytest.mark.parametrize("algo", ["ppo", "ppo_lstm", "dqn", "sac"])
def test_recording_and_checking_a_model_where_it_is(algo, tmp_path):
    model = small_model(algo, "san-asf")
    env = Noise(model.observation_space, model.action_space)
    episode = record(model, env)
    episode.save(tmp_path / "a.html")
    assert len(check(model, env, 2, 2).to_dict()["knock_outs"]) == 4 and model.policy.device.type == "cuda"
    np.testing.assert_allclose(episode["focus"][0], record(model.policy.cpu(), env)["focus"][0], atol=1e-3)


def test_onnx_and_the_compiler(tmp_path, full_precision):
    model, obs = small_ppo("san-asf"), batch(pixels())
    equations.scrambled(model.policy, 0.01).float()
    export_onnx(model, tmp_path / "policy.onnx")
    exported = onnxruntime.InferenceSession(tmp_path / "policy.onnx").run(None, {"obs": obs})
    module, tensor = ExportablePolicy(model), model.policy.obs_to_tensor(obs)[0]
    th.compiler.reset()
    with th.no_grad():
        for each in (module, th.compile(module)):
            th.testing.assert_close(each(tensor), tuple(map(th.tensor, exported)), atol=1e-4, rtol=0, check_device=False)


def test_the_commands_on_a_run_from_the_gpu(tmp_path, capsys):
    cli("train", "--env", PACMAN, "--policy", "san-asf", "--fast", "--device", "cuda", "-f", tmp_path, *SHORT)
    run = next(tmp_path.glob("*/*"))
    cli("explain", run, "--steps", 3, "-o", tmp_path / "a.npz")
    assert np.load(tmp_path / "a.npz")["saliency"].shape == (3, 84, 84)
    capsys.readouterr()
    cli("check", run, "--samples", 3, "--episodes", 2, "--max-steps", 5, "--json")
    assert len(json.loads(capsys.readouterr().out)["knock_outs"]) == 4
