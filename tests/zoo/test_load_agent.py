"""Models from plain scripts, and from the zoo's past."""

import base64
import json
import shutil
import sys
import zipfile

import gymnasium as gym
import numpy as np
import pytest
import torch as th
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_atari_env, make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize

from sb3_attention import add_attention, load_agent
from tests.commands import ROOT, cli, needs_box2d, python, refusal
from tests.envs import Noise, Quadrants, floats
from tests.policies.helpers import assert_trains

PUBLISHED = ROOT.parent / "shared/zoo-agents"
MODULE = """
import gymnasium as gym
from gymnasium.envs.classic_control import CartPoleEnv

class Pole(CartPoleEnv):
    def __init__(self, length=0.5):
        super().__init__()
        self.length = length

class Scale(gym.ObservationWrapper):
    def __init__(self, env, by):
        super().__init__(env)
        self.by = by

    def observation(self, obs):
        return self.by * obs

gym.register("Pole-v0", Pole)
"""


@pytest.fixture
def script(tmp_path, monkeypatch):
    """A user's folder, and the module in it."""
    (tmp_path / "my_poles.py").write_text(MODULE)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    yield __import__("my_poles")
    del sys.modules["my_poles"], gym.registry["Pole-v0"]


@pytest.mark.parametrize("stacks_first", [True, False])
@pytest.mark.parametrize("name", ["my_poles:Pole-v0", "my_poles:Pole"])
@pytest.mark.slow
def test_a_lone_zip_plays_as_its_script_does(script, stacks_first, name, capsys):
    def make():
        return make_vec_env(
            script.Pole, seed=2, env_kwargs=dict(length=2), wrapper_class=script.Scale, wrapper_kwargs=dict(by=0.5)
        )

    env = VecNormalize(VecFrameStack(make(), 2)) if stacks_first else VecFrameStack(VecNormalize(make()), 2)
    model = PPO("MlpPolicy", env, n_steps=64, n_epochs=1, seed=0).learn(64)
    model.save("model")
    model.get_vec_normalize_env().save("stats.pkl")
    env = VecNormalize.load("stats.pkl", VecFrameStack(make(), 2) if stacks_first else make())
    env.training = False
    expected = evaluate_policy(model, env if stacks_first else VecFrameStack(env, 2), 2, return_episode_rewards=True)[0]

    flags = [
        "--env",
        name,
        "--env-kwargs",
        "length:2",
        "--env-wrapper",
        "my_poles.Scale",
        "by:0.5",
        "--frame-stack",
        2,
        "--seed",
        2,
    ]
    cli("evaluate", "model.zip", *flags, "--vecnormalize", "stats.pkl", "--steps", int(sum(expected)))
    stored = capsys.readouterr().out.split("Stored in ")[1].split(",")[0]
    with open(stored) as file:
        assert json.load(file)["returns"] == expected
    for command in (["evaluate", "--steps", 300], ["explain", "-o", "a.png"], ["check", "--samples", 2, "--episodes", 2]):
        with pytest.warns(UserWarning, match="trained under VecNormalize.*--vecnormalize FILE"):
            cli(command[0], "model.zip", *command[1:], *flags)


@pytest.mark.slow
def test_the_installed_command_finds_the_users_module_and_marks_a_layer(script, tmp_path):
    PPO("MlpPolicy", script.Pole()).save("model")
    flags = [
        "--gym-packages",
        "my_poles",
        "--env",
        "Pole-v0",
        "--attention",
        "policy_net.1:features",
        "--stochastic",
        "--episodes=2",
        "--json",
    ]
    done = python(
        "-P" if sys.version_info >= (3, 11) else "-B", "-m", "sb3_attention", "check", "model.zip", "--samples", 2, *flags
    )
    result = json.loads(done.stdout)
    assert (list(result["knock_outs"]), result["deterministic"], result["model"]) == (
        ["uniform-gates", "frozen"],
        False,
        "model.zip",
    )


@pytest.mark.parametrize(
    "flags, message",
    [
        (["--env", "Mine-v0"], "--env module:Id"),
        (["--env", "no_such:Pole-v0"], "Cannot import 'no_such'"),
        (["--env", "my_poles:Pol"], "Did you mean 'Pole'"),
        (["--env", "Acrobot-v1"], r"shape (6,), and the model's a Box of shape (4,)"),
        (["--env-kwargs", "width:1"], "width"),
        (["--env-kwargs", "length:long"], "quote its text"),
        (["--env-wrapper", "Scale"], "dotted class name"),
        (["--env-wrapper", "my_poles.Scal"], "Scal"),
        (["--vecnormalize", "model.zip"], "Cannot read the normalisation statistics"),
        (["--vecnormalize", "other.pkl"], "of shape (5,), and these have (4,)"),
        (["--attention", "policy_net.1"], "over must be one of"),
        (["--device", "gpu"], "device"),
    ],
)
def test_refusals(script, flags, message):
    PPO("MlpPolicy", script.Pole()).save("model")
    VecNormalize(make_vec_env(lambda: Noise(floats()))).save("other.pkl")
    assert message in refusal("explain", "model.zip", "-o", "a.png", "--env", "my_poles:Pole", *flags)


def test_an_environment_may_be_an_object_or_a_function_and_need_not_take_render_mode(tmp_path):
    PPO("CnnPolicy", Quadrants()).save(tmp_path / "m")
    for env in (Quadrants(), make_vec_env(Quadrants), Quadrants, lambda: Quadrants()):
        assert load_agent(str(tmp_path / "m.zip"), env)[1].reset().shape == (1, 1, 52, 52)
    cli("explain", tmp_path / "m.zip", "--env", "tests.envs:Drawn-v0", "--env-kwargs", "view:'none'", "-o", tmp_path / "a.npz")
    assert "screen" not in np.load(tmp_path / "a.npz")


def test_a_lone_zips_monitor_sees_what_its_wrappers_do(tmp_path):
    PPO("MlpPolicy", "CartPole-v1").save(tmp_path / "m")
    env = load_agent(tmp_path / "m.zip", "CartPole-v1", env_wrapper=[{gym.wrappers.TimeLimit: dict(max_episode_steps=1)}])[1]
    env.reset()
    assert env.step([0])[3][0]["episode"]["l"] == 1
    with pytest.raises(ValueError, match="already built"):
        load_agent(tmp_path / "m.zip", gym.make("CartPole-v1"), n_envs=4)


def test_a_lone_atari_zip_plays_as_make_atari_env_builds_it(tmp_path):
    theirs = VecFrameStack(make_atari_env("ALE/Pong-v5", seed=0), 4)
    kwargs = dict(features_extractor_kwargs=dict(features_dim=2))
    PPO("CnnPolicy", theirs, n_steps=2, batch_size=2, policy_kwargs=kwargs).save(tmp_path / "m")
    frames = []
    for env in (theirs, load_agent(tmp_path / "m.zip", "ALE/Pong-v5")[1]):
        env.reset()
        frames.append([env.step([0])[3][0]["episode_frame_number"] for _ in range(2)])
    assert frames[0] == frames[1] and np.diff(frames[1]) == 16


def test_other_settings_do_not_replace_a_runs_own_score(trained, tmp_path):
    run = shutil.copytree(trained("asf", "CartPole-v1"), tmp_path / "run")
    cli("evaluate", run, "--steps", 200, "--stochastic")
    assert [file.name for file in run.glob("*.json")] == ["CartPole-v1.CartPole-v1.evaluation.json"]


def rewritten(path, **entries):
    """The model's file as an old Python wrote it, with these pickles in it."""
    with zipfile.ZipFile(path) as file:
        members = {name: file.read(name) for name in file.namelist() if name != "system_info.txt"}
    pickles = {key: {":serialized:": base64.b64encode(value).decode()} for key, value in entries.items()}
    members["data"] = json.dumps(json.loads(members["data"]) | pickles)
    with zipfile.ZipFile(path, "w") as file:
        for name, content in members.items():
            file.writestr(name, content)


def test_another_pythons_schedules_and_gyms_bounds(trained, tmp_path):
    run = shutil.copytree(trained("baseline", "CartPole-v1"), tmp_path / "run")
    model = PPO.load(run / "CartPole-v1.zip")
    model.observation_space = gym.spaces.Box(*np.nan_to_num([model.observation_space.low, model.observation_space.high]))
    model.save(run / "CartPole-v1.zip")
    rewritten(
        run / "CartPole-v1.zip", **dict.fromkeys(["lr_schedule", "learning_rate", "clip_range"], b"ctypes\nCodeType\n(tR.")
    )
    model = add_attention(load_agent(run)[0], "asf", "CartPole-v1")
    # The zoo's settings for CartPole.
    assert (model.lr_schedule(0.5), model.clip_range(0.5)) == (0.0005, 0.1)
    rewritten(run / "CartPole-v1.zip", observation_space=b"cgym.spaces.box\nBox\n.")
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "gym", None)
        patch.delitem(sys.modules, "gym.spaces.box", raising=False)
        patch.delitem(sys.modules, "gym.spaces", raising=False)
        assert "pip install gym==0.26.2" in refusal("evaluate", run)


@pytest.mark.slow
@pytest.mark.skipif(not PUBLISHED.exists(), reason="needs agents from the zoo's rl-trained-agents")
@pytest.mark.parametrize(
    "folder, score",
    [
        ("ppo/MountainCar-v0_1", (-110.8, 19.5)),
        ("a2c/CartPole-v1_1", (500, 0)),
        ("dqn/MountainCar-v0_1", (-98.5, 9.4)),
        ("tqc/Pendulum-v1_1", (-142.1, 39.7)),
        pytest.param("ppo/LunarLander-v2_1", None, marks=needs_box2d),
    ],
)
def test_the_zoos_published_agents(folder, score, tmp_path):
    """The scores are those of `rl_zoo3.enjoy -n 1000`."""
    pytest.importorskip("gym")
    run, env_id = shutil.copytree(PUBLISHED / folder, tmp_path / "run"), None if score else "LunarLander-v3"
    flags = [] if score else ["--env", env_id]
    cli("evaluate", run, "--steps", 1000, *flags)
    found = json.loads(next(run.glob("*evaluation.json")).read_text())
    assert (found["mean"], found["std"]) == pytest.approx(score, abs=0.06) if score else found["mean"] > 100
    cli("explain", run, "-o", tmp_path / "a.png", "--steps", 3, *flags)
    cli("check", run, "--samples", 2, "--episodes", 2, "--max-steps", 3, *flags)
    if folder.startswith(("ppo", "a2c")):
        model, env = load_agent(run, env_id)
        new, obs = add_attention(model, "asf", env), env.reset()
        th.testing.assert_close(*(each.policy(th.as_tensor(obs), deterministic=True) for each in (new, model)))
        new.n_epochs = 1
        assert_trains(new.policy, lambda: new.learn(2 * new.n_steps))
