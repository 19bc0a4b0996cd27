import sys
from pathlib import Path

import pytest
import torch as th
import yaml
from rl_zoo3.enjoy import enjoy
from stable_baselines3 import PPO

import tests.envs  # noqa: F401
from sb3_attention import SADNPolicy, StateAttentionPolicy, load_agent
from sb3_attention.hyperparams_path import CONFS
from sb3_attention.policies.resolve import policy_name
from sb3_attention.zoo.manager import RunManager
from tests.commands import SHORT, cli, needs_box2d, refusal

PACMAN = "MsPacmanNoFrameskip-v4"


def record(folder, name):
    (path,) = Path(folder).glob(f"*/{name}.yml")
    return yaml.unsafe_load(path.read_text())


@pytest.mark.slow
def test_only_the_network_changes_and_the_stock_enjoy_plays_it(monkeypatch, capsys):
    cli("train", "--env", PACMAN, "--policy", "SADN", *SHORT, "policy_kwargs:dict(net_arch=[8])")
    cli("train", "--env", PACMAN, *SHORT, "policy_kwargs:dict(net_arch=[8])")
    ours, stock = f"logs/sadn/ppo/{PACMAN}_1", f"logs/ppo/{PACMAN}_1"
    assert record(ours, "args")["policy"] == "sadn"
    assert record(ours, "config") == {**record(stock, "config"), "policy": "sb3_attention.SADNPolicy"}
    policy = PPO.load(f"{ours}/{PACMAN}.zip").policy
    assert type(policy) is SADNPolicy and policy.net_arch == [8]
    monkeypatch.setattr(sys, "argv", ["enjoy", "--env", PACMAN, "-f", "logs/sadn", "--no-render", "-n", "5"])
    enjoy()
    assert f"Loading {ours}" in capsys.readouterr().out


@needs_box2d
def test_conf_by_name_with_another_policy_and_folder():
    cli("train", "--env", "LunarLander-v3", "--policy=state_attention", "-conf", "asf", "-f", "my logs", *SHORT)
    model = PPO.load("my logs/ppo/LunarLander-v3_1/LunarLander-v3.zip")
    assert type(model.policy) is StateAttentionPolicy and model.gamma == 0.999


def test_the_papers_protocols():
    import rl_zoo3

    zoo = yaml.safe_load((Path(rl_zoo3.__file__).parent / "hyperparams/ppo.yml").read_text())
    asf, san = (yaml.safe_load(CONFS[name].read_text()) for name in ("asf", "self-attention"))
    baselines = {**zoo["atari"], "vf_coef": 0.25, "clip_range_vf": "lin_0.1"}
    baselines |= {"gamma": 0.99, "gae_lambda": 0.95, "max_grad_norm": 0.5, "callback": "sb3_attention.BaselinesValueLoss"}
    authors = {"policy_kwargs": {"diversity_coef": 0.1}, "n_timesteps": 22e6}
    assert asf["atari"] == {**baselines, "policy": "sb3_attention.ASFPolicy", **authors}
    assert san["atari"] == {**baselines, "policy": "sb3_attention.SANPolicy", "n_timesteps": 40e6}
    assert asf["LunarLander-v3"] == {**zoo["LunarLander-v3"], "policy": "sb3_attention.ASFPolicy"}


@pytest.mark.slow
def test_continuing_needs_the_same_policy():
    cli("train", "--policy", "asf", *SHORT)
    model = "logs/asf/ppo/CartPole-v1_1/CartPole-v1.zip"
    assert "holds the policy 'asf'" in refusal("train", "--policy", "state-attention", "-i", model, *SHORT)
    assert "Cannot load" in refusal("train", "--env", "Acrobot-v1", "--policy", "asf", "-i", model, *SHORT)
    assert "trained with PPO" in refusal("train", "--algo", "trpo", "--policy", "asf", "-i", model)
    assert [path.name for path in Path("logs").glob("*/*/*")] == ["CartPole-v1_1"]
    cli("train", "--policy", "asf", "-i", model, *SHORT)
    assert PPO.load(model.replace("_1", "_2"))._n_updates == 2 * PPO.load(model)._n_updates


@pytest.fixture
def frames(monkeypatch):
    """In place of training, gets the frames of a step in the training and the evaluation environment."""
    frames = []

    def count_frames(manager, model):
        for env in (model.get_env(), manager.callbacks[0].eval_env):
            env.reset()
            first, second = (frame_after_a_step(env) for _ in range(2))
            frames.append(second - first)

    def frame_after_a_step(env):
        info = env.step([0] * env.num_envs)[3][0]
        return info.get("episode_frame_number") or env._state["episode_frame_number"][0]

    monkeypatch.setattr(RunManager, "learn", count_frames)
    return frames


@pytest.mark.parametrize("env", ["Pong-v4", "Pong-v0"])
@pytest.mark.slow
def test_older_ids_that_skip_step_four_frames(frames, env):
    cli("train", "--env", env, "--policy", "baseline", *SHORT, "--eval-freq", "100")
    assert frames == [4, 4] and record(f"logs/baseline/ppo/{env}_1", "args")["env_kwargs"] == {"frameskip": 1}


@pytest.mark.parametrize("env, flags, expected", [("ALE/Pong-v5", [], 4), ("ALE/Pong-v5", ["--env-kwargs", "frameskip:1"], 1)])
@pytest.mark.slow
def test_a_native_step_is_as_long_as_in_evaluation(frames, env, flags, expected):
    wrapper = "env_wrapper:[{'stable_baselines3.common.atari_wrappers.AtariWrapper': {'frame_skip': 1}}]"
    cli("train", "--env", env, "--policy", "baseline", "--native-env", *flags, *SHORT, wrapper, "--eval-freq", "100")
    assert frames == [expected] * 2


@pytest.mark.slow
def test_evaluation_gets_the_hyperparameters_env_kwargs(frames):
    cli("train", "--env", PACMAN, "--policy", "baseline", *SHORT, "env_kwargs:dict(frameskip=2)", "--eval-freq", "100")
    assert frames == [8, 8]


@pytest.mark.parametrize("flags", [["--env-kwargs", "shape:(3,4)", "kind:float"], ["env_kwargs:dict(shape=(3,4),kind=float)"]])
def test_python_objects_in_env_kwargs_reach_the_environment(flags):
    cli("train", "--env", "Shaped-v0", "--policy", "asf", *SHORT, *flags)
    space = load_agent("logs/asf")[1].observation_space
    assert (space.shape, space.dtype) == ((3, 4), "float64")


@pytest.mark.slow
def test_v5_ids_step_four_frames_in_training_evaluation_and_replay(frames, capsys):
    cli("train", "--env", "ALE/Pong-v5", "--policy", "baseline", *SHORT, "--eval-freq", "100")
    assert frames == [4, 4] and "frameskip=1" in capsys.readouterr().out
    assert record("logs/baseline/ppo/ALE-Pong-v5_1", "args")["env_kwargs"] == {"frameskip": 1}
    cli("train", "--env", "ALE/Pong-v5", "-i", "logs/baseline/ppo/ALE-Pong-v5_1/ALE-Pong-v5.zip", *SHORT, "--eval-freq", "100")
    assert frames == [4] * 4 and record("logs/baseline/ppo/ALE-Pong-v5_2", "args")["policy"] == "baseline"


@pytest.mark.parametrize(
    "flags, message",
    [
        ("--policy nope", "state-attention, asf, san"),
        ("--policy san", "needs an image"),
        ("--policy asf --env FlatImage-v0", "does not have three axes"),
        ("--policy asf --env TupleActions-v0", "not supported"),
        ("--policy asf --env cartpole-v1", "Did you mean 'CartPole-v1'"),
        ("--policy asf --algo ars", "Use one of: PPO, A2C, TRPO, MaskablePPO (maskable_ppo), RecurrentPPO (ppo_lstm), DQN"),
        ("--policy asf --algo sac", "SAC cannot act in Discrete(2). Use one of: PPO"),
        ("--policy asf -params policy:CnnPolicy", "quote its text"),
        ("--policy asf -params policy_kwargs:dict(per_action=False)", "turn 'asf' into 'state-attention'"),
        ("--policy asf --device gpu", "--device gpu"),
        ("--policy asf --seed 99999999999", "--seed must be below"),
        ("--policy asf --eval-env-kwargs colour:1", "colour"),
        ("--policy asf -i missing.zip", "missing.zip is not one"),
        ("--policy asf -conf missing.yml", "missing.yml"),
        ("--policy asf -conf asf", "Hyperparameters not found"),
        ("--policy asf -conf asf --algo a2c", "--algo ppo"),
        ("--policy asf -params colour:1", "colour"),
        ("--policy asf -params policy_kwargs:dict(gate=1)", "gate"),
        ("--policy asf --gym-packages not_installed", "not_installed"),
    ],
)
def test_bad_input_is_refused_before_a_folder_is_made(flags, message):
    assert message in refusal("train", *flags.split())
    assert list(Path().iterdir()) == []


@pytest.mark.parametrize("flags, calls", [(["--policy", "baseline"], 1), ([], 0)])
def test_only_a_run_with_a_policy_keeps_freed_memory(flags, calls, monkeypatch):
    made = []
    monkeypatch.setattr("sb3_attention.zoo.manager.keep_freed_memory", lambda: made.append(1))
    cli("train", *flags, *SHORT, "n_epochs:1")
    assert len(made) == calls


def test_help_lists_the_zoos_flags_and_ours(capsys):
    with pytest.raises(SystemExit, match="0"):
        cli("train", "--help")
    out = capsys.readouterr().out
    assert "--policy NAME" in out and "--vec-env" in out


@pytest.mark.parametrize(
    "algo, env, name, params, check",
    [
        ("dqn", "PongNoFrameskip-v4", "san", ["buffer_size:64", "learning_starts:24"], lambda policy: policy.net_arch == []),
        ("sac", "Pendulum-v1", "asf", ["learning_starts:28"], lambda policy: policy.net_arch == [256, 256]),
        ("ppo", "Pendulum-v1", "asf", ["n_steps:8"], lambda policy: policy.use_sde),
        ("ppo_lstm", "CartPoleNoVel-v1", "asf", ["n_epochs:1"], lambda policy: policy.lstm_output_dim == 64),
        ("qrdqn", "CartPole-v1", "state-attention", ["train_freq:8"], lambda policy: policy.n_quantiles == 10),
    ],
)
@pytest.mark.slow
def test_other_algorithms_keep_the_zoos_tuned_arguments(algo, env, name, params, check):
    cli("train", "--algo", algo, "--env", env, "--policy", name, "-n", 32, "--eval-freq", -1, "-params", *params)
    policy = load_agent(f"logs/{name}")[0].policy
    assert policy_name(policy) == name and check(policy)


def conf(**entry):
    Path("c.yml").write_text(yaml.safe_dump({"CartPole-v1": {"policy": "MlpPolicy", "n_timesteps": 1, **entry}}))
    return ["-conf", "c.yml", *SHORT]


@pytest.mark.parametrize(
    "written_for, kwargs",
    [
        ("ActionQueryPolicy", "dict(tokens='features', width=8, activation_fn=nn.ELU)"),
        ("SANPolicy", {"features_extractor_kwargs": {"scale": 0.5}, "activation_fn": "nn.ELU"}),
    ],
)
def test_another_policy_leaves_out_the_options_however_they_are_written(written_for, kwargs):
    cli("train", "--policy", "baseline", *conf(policy=f"sb3_attention.{written_for}", policy_kwargs=kwargs))
    assert load_agent("logs/baseline")[0].policy_kwargs == {"activation_fn": th.nn.ELU}


@pytest.mark.parametrize("policy", ["MlpPolicy", "sb3_attention.BaselinePolicy"])
def test_so_does_another_policy_under_params(policy):
    file = conf(policy="sb3_attention.ASFPolicy", policy_kwargs={"diversity_coef": 0.1, "ortho_init": False})
    cli("train", *file, "-params", f"policy:{policy!r}")
    assert load_agent("logs")[0].policy_kwargs == {"ortho_init": False}


@pytest.mark.parametrize("flags", [["--policy", "my_asf.Mine"], ["-params", "policy:my_asf.Mine"]])
def test_a_subclass_keeps_the_options_of_its_network(flags):
    Path("my_asf.py").write_text("from sb3_attention import ASFPolicy\n\nclass Mine(ASFPolicy):\n    pass\n")
    cli("train", *conf(policy="sb3_attention.ASFPolicy", policy_kwargs={"diversity_coef": 0.1}), *flags)
    assert load_agent("logs")[0].policy_kwargs == {"diversity_coef": 0.1}


def test_a_mapping_can_name_a_class():
    cli("train", "--policy", "asf", *conf(policy_kwargs={"activation_fn": "nn.ELU", "optimizer_class": "th.optim.SGD"}))
    policy = load_agent("logs/asf")[0].policy
    assert (policy.activation_fn, type(policy.optimizer)) == (th.nn.ELU, th.optim.SGD)
    message = refusal("train", "--policy", "asf", *conf(policy_kwargs={"activation_fn": "relu"}))
    assert "policy_kwargs.activation_fn: 'relu'" in message and "nn.ReLU" in message
