import functools
import shutil

import numpy as np
import onnxruntime
import pytest
import stable_baselines3
import torch as th
from gymnasium import spaces
from sb3_contrib.common.recurrent.type_aliases import RNNStates
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize
from torch.onnx._internal.exporter._registration import ONNXRegistry

from sb3_attention import ExportablePolicy, export_onnx, load_agent
from sb3_attention.envs import PadEntities
from sb3_attention.policies.spaces import by_key
from sb3_attention.policies.trained.outputs import outputs_of
from sb3_attention.registry import ALGORITHMS
from tests import equations
from tests.envs import Noise, batch, floats, pixels
from tests.policies.helpers import small_model
from tests.policies.test_algorithms import DICT

pytestmark = pytest.mark.slow
ROWS = spaces.Box(-1, 1, (2, 4))


def scene(rows):
    """An ego before a set, as `PadEntities` gives it."""
    return PadEntities(Noise(spaces.Dict(ego=floats(2), things=spaces.Sequence(floats(3)))), rows).observation_space


SCENE = scene(2)
# An export takes seconds, so each case covers a family, a network and a kind of observation at once.
CASES = [
    ("ppo", "san-asf", pixels(), {}),
    ("ppo", "state-attention", spaces.Discrete(4), dict(actions="MultiDiscrete", net_arch=[8])),
    ("ppo", "action-queries", DICT, {}),
    ("a2c", "ssadn", DICT, dict(share_features_extractor=False)),
    ("maskable_ppo", "action-queries", ROWS, dict(tokens="entities", pointer=True, n_layers=1, ego_row=0)),
    ("dqn", "psan", pixels(3, 7, 7), {}),
    ("qrdqn", "action-queries", SCENE, dict(ego_key="ego", pointer=True, n_quantiles=3, net_arch=[8])),
    ("sac", "asf", floats(), dict(use_sde=True, precision="bf16", net_arch=[8])),
    ("tqc", "action-queries", ROWS, dict(tokens="entities", net_arch=[8], n_critics=1)),
    ("td3", "baseline", pixels(), dict(net_arch=[8])),
]


@pytest.fixture(autouse=True, scope="module")
def one_table_of_operators():
    """torch builds the same table for each export, which takes over half a second."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ONNXRegistry, "from_torchlib", staticmethod(functools.cache(ONNXRegistry.from_torchlib)))
        yield


@pytest.mark.parametrize("algo, name, space, options", CASES)
def test_onnxruntime_and_the_compiler_agree_with_torch(algo, name, space, options, tmp_path):
    model = small_model(algo, name, space, **options)
    equations.scrambled(model.policy, 0.1 if space is ROWS or space is SCENE else 0.01).float()
    export_onnx(model, tmp_path / "policy.onnx")
    session, module = onnxruntime.InferenceSession(tmp_path / "policy.onnx"), ExportablePolicy(model)
    th.compiler.reset()
    # Elsewhere SB3's own preprocessing breaks the graph.
    one_graph = algo.endswith("ppo") and isinstance(space, spaces.Box)
    compiled = th.compile(module, backend="aot_eager", fullgraph=one_graph)
    for size in (1, 5):
        obs = batch(space, size)
        if space is ROWS:
            # Padding, and an empty set.
            obs[1::2, 1], obs[2:3] = 0, 0
        feed = {f"obs_{key}": value for key, value in obs.items()} if isinstance(obs, dict) else {"obs": obs}
        scores, value = session.run(["scores", "value"], feed)
        tensor = model.policy.obs_to_tensor(obs)[0]
        with th.no_grad():
            th.testing.assert_close(module(tensor), (th.tensor(scores), th.tensor(value)), atol=1e-4, rtol=0)
            if size > 1:
                th.testing.assert_close(compiled(tensor), module(tensor))
        # Against SB3's own way to an action.
        actions = model.predict(obs, deterministic=True)[0]
        if isinstance(model.action_space, spaces.Discrete):
            assert np.array_equal(scores.argmax(axis=1), actions)
        elif isinstance(model.action_space, spaces.Box):
            np.testing.assert_allclose(np.tanh(scores), actions, atol=1e-4)
    if space is ROWS or space is SCENE:
        assert_takes_any_number(session, model, lambda env: small_model(algo, name, env=env, **options))


def assert_takes_any_number(session, model, build):
    """Against a policy that is built for that number, with the same weights."""
    is_scene, is_pointer = model.observation_space is SCENE, model.policy_kwargs.get("pointer")
    for rows in (0, 1, 7):
        if rows == 0 and "ego_row" in model.policy_kwargs:
            continue
        built = max(rows, 2)
        space = scene(built) if is_scene else floats(built, 4)
        other = build(Noise(space, spaces.Discrete(built + 1) if is_pointer else model.action_space)).policy
        other.load_state_dict(model.policy.state_dict())
        obs = by_key(batch(space, 3))
        tables = {key: part for key, part in obs.items() if key != "ego"}
        for part in tables.values():
            part[:, rows:] = 0
        given = obs | {key: part[:, :rows] for key, part in tables.items()}
        feed = {"obs" if key is None else f"obs_{key}": part for key, part in given.items()}
        with th.no_grad():
            scores, value = outputs_of(other.eval()).both(other.obs_to_tensor(obs.get(None, obs))[0])
        expected = scores[:, [*range(rows), built]] if is_pointer else scores, value
        th.testing.assert_close([th.tensor(each) for each in session.run(None, feed)], expected, atol=1e-5, rtol=1e-4)
    if is_scene:
        with pytest.raises(Exception, match="Reshape"):
            session.run(None, feed | {"obs_things__mask": np.ones((3, 14), np.float32)})


@pytest.mark.skipif(shutil.which("g++") is None, reason="the default compiler needs a C++ toolchain")
def test_the_default_compiler_gives_the_same_outputs_and_gradients():
    module, obs = ExportablePolicy(small_model("ppo", "san-asf", pixels())), th.as_tensor(batch(pixels()))
    results = []
    th.compiler.reset()
    # The compiler also turns to symbolic sizes by itself, once it has seen a second batch or frame size.
    for each in (module, th.compile(module, dynamic=True)):
        outputs = th.cat(each(obs), dim=1)
        results.append([outputs, *th.autograd.grad(outputs.sum(), list(module.parameters()))])
    th.testing.assert_close(*results, atol=1e-4, rtol=1e-3)


def test_frames_with_their_channels_last_are_refused():
    with pytest.raises(ValueError, match=r"shape \(2, 44, 52\), not \(44, 52, 2\)"):
        ExportablePolicy(small_model("ppo", "san", pixels()))(th.zeros(1, 44, 52, 2))


@pytest.mark.parametrize(
    "name, space, options",
    [
        ("transformer", floats(), dict(window=4, width=8, n_layers=2)),
        ("transformer", DICT, dict(window=3, width=8, shared_lstm=True, enable_critic_lstm=False)),
        ("asf", floats(), dict(lstm_hidden_size=5, n_lstm_layers=2, share_features_extractor=False)),
        ("baseline", floats(), dict(lstm_hidden_size=5, enable_critic_lstm=False)),
    ],
)
def test_a_recurrent_policy_takes_its_state_and_gives_the_next(name, space, options, tmp_path):
    policy = equations.scrambled(small_model("ppo_lstm", name, space, net_arch=[8], **options).policy, 0.05).float()
    export_onnx(policy, tmp_path / "a.onnx", action=True)
    session, (layers, _, width) = onnxruntime.InferenceSession(tmp_path / "a.onnx"), policy.lstm_hidden_state_shape
    assert [each.name for each in session.get_outputs()] == ["scores", "value", "action", "next_state"]
    for size in (1, 3):
        state = np.zeros((size, session.get_inputs()[-1].shape[1]), np.float32)
        sb3_state = RNNStates(*[(th.zeros(layers, size, width),) * 2] * 2)
        for step in range(6):
            obs = {key: part[step : step + size] for key, part in by_key(batch(space, 8)).items()}
            feed = {"obs" if key is None else f"obs_{key}": part for key, part in obs.items()}
            scores, value, action, state = session.run(None, feed | {"state": state})
            with th.no_grad():
                *expected, sb3_state = policy(policy.obs_to_tensor(obs.get(None, obs))[0], sb3_state, th.zeros(size), True)
            found = th.tensor(action), th.tensor(value), th.tensor(scores).log_softmax(1).amax(1)
            th.testing.assert_close(found, expected, atol=1e-4, rtol=0)
    with pytest.raises(ValueError, match="needs a state"):
        ExportablePolicy(policy)(policy.obs_to_tensor(batch(space))[0])


def run(path, obs, output):
    feed = {f"obs_{key}": value for key, value in obs.items()} if isinstance(obs, dict) else {"obs": obs}
    return onnxruntime.InferenceSession(path).run([output], feed)[0]


WIDE = spaces.Box(np.float32([-3, 0]), np.float32([5, 0.1]))


@pytest.mark.parametrize(
    "algo, space, actions",
    [("SAC", floats(), WIDE), ("PPO", spaces.Dict(a=floats(), b=spaces.Discrete(3)), WIDE)],
)
def test_raw_observations_in_and_predicts_actions_out(algo, space, actions, tmp_path):
    keys = ["a"] if isinstance(space, spaces.Dict) else None
    env = VecNormalize(DummyVecEnv([lambda: Noise(space, actions)]), clip_obs=1.2, norm_obs_keys=keys)
    model = getattr(stable_baselines3, algo)("MultiInputPolicy" if keys else "MlpPolicy", env, seed=0)
    equations.scrambled(model.policy, 0.1).float().train()
    env.reset()
    for _ in range(9):
        env.step([actions.sample()])
    export_onnx(model, tmp_path / "a.onnx", normalize=True, action=True)
    assert all(module.training for module in model.policy.modules())
    obs = batch(space, 16)
    expected = model.predict(env.normalize_obs(obs), deterministic=True)[0]
    np.testing.assert_allclose(run(tmp_path / "a.onnx", obs, "action"), expected, atol=1e-4)
    with pytest.warns(UserWarning) as warned:
        assert len(ExportablePolicy(model)(model.policy.obs_to_tensor(obs)[0])) == 2
    said = " ".join(str(each.message) for each in warned)
    assert "normalize=True" in said and ("action=True" in said) == (algo == "SAC")


@pytest.mark.parametrize(
    "algo, actions", [(algo, kind) for algo, row in ALGORITHMS.items() for kind in row.actions if algo != "ppo_lstm"]
)
def test_the_action_output_in_every_space(algo, actions):
    model, obs = small_model(algo, "asf", floats(), actions), batch(floats(), 32)
    equations.scrambled(model.policy, 0.3).float()
    found = ExportablePolicy(model, action=True)(th.as_tensor(obs))[2].detach()
    th.testing.assert_close(found, th.as_tensor(model.predict(obs, deterministic=True)[0]))


def test_float64_observations_are_normalised_before_they_are_rounded(tmp_path):
    space = spaces.Box(1.7e9, 1.7e9 + 100, (2,), np.float64)
    env = VecNormalize(DummyVecEnv([lambda: Noise(space)]))
    env.obs_rms.mean[:], env.obs_rms.var[:] = 1.7e9 + 50, 900
    model, obs = stable_baselines3.PPO("MlpPolicy", env), batch(space)
    export_onnx(model, tmp_path / "a.onnx", normalize=True)
    expected = model.policy.predict_values(th.as_tensor(env.normalize_obs(obs))).detach()
    np.testing.assert_allclose(run(tmp_path / "a.onnx", obs, "value"), expected, atol=1e-5)


def test_statistics_come_from_the_model_or_are_asked_for(trained, tmp_path):
    model, env = load_agent(trained("baseline", "CartPole-v1", "normalize:True", "frame_stack:2"))
    env.reset()
    raw = env.get_original_obs()
    obs, raw = env.step([0])[0], np.concatenate([raw, env.get_original_obs()], axis=1)
    with pytest.warns(UserWarning, match="stacked after VecNormalize"):
        found = ExportablePolicy(model, normalize=True)(th.as_tensor(raw))
    th.testing.assert_close(found, ExportablePolicy(model, normalize=False)(th.as_tensor(obs)), atol=1e-4, rtol=1e-4)
    with pytest.raises(ValueError, match="no VecNormalize"):
        export_onnx(model.policy, tmp_path / "a.onnx", normalize=True)
    assert not list(tmp_path.iterdir())
