"""What a run keeps when it is stopped and goes on."""

import json
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from stable_baselines3 import PPO as Algorithm
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from sb3_attention import DeviceRolloutBuffer, load_agent
from tests.policies.fake_cuda import FakeCuda
from tests.report.logs import edit_args
from tests.study.helpers import PPO, SmallStudy

pytestmark = pytest.mark.slow
# Two rollouts of a small network.
ATARI = {
    "policies": {"policy": "baseline", "policy_kwargs": {"features_extractor_kwargs": {"features_dim": 8}}},
    "n_timesteps": 60,
}


def test_normalisation_and_the_best_score_survive_and_episodes_are_new():
    study = SmallStudy({130: "stop"}, {**PPO, "normalize": True}, zoo_args=["--eval-freq", 60])
    study.train()
    study.train()
    first, stopped, resumed = (study.trace()[index] for index in (0, 5, 6))
    assert stopped["steps"] == resumed["steps"] == 150 and resumed["seen"] == stopped["seen"] + 2
    run = study.run_folder()
    evaluations = np.load(run / "evaluations.npz")
    assert evaluations["timesteps"].tolist() == [60, 120, 180, 240, 300]
    best = evaluations["timesteps"][evaluations["results"].mean(axis=1).argmax()]
    assert Algorithm.load(run / "best_model.zip").num_timesteps == best
    assert len({segment["seed"] for segment in study.record()["segments"]}) == 2 and first["obs"] != resumed["obs"]


def test_a_transformer_goes_on_from_its_checkpoint():
    policy = {"policy": "transformer", "policy_kwargs": {"window": 4, "width": 8}}
    study = SmallStudy(policies=policy, algo="ppo_lstm", n_timesteps=90)
    study.train(stop_at=60)
    study.train()
    model = load_agent(study.run_folder())[0]
    assert study.starts() == [0, 60] and model.num_timesteps == 90 and model.policy.lstm_actor.window == 4
    # One gradient step for each rollout, so the optimiser did not start afresh.
    assert {int(state["step"]) for state in model.policy.optimizer.state.values()} == {3}


def test_cuda_graphs_may_come_on_a_resume():
    SmallStudy({130: "stop"}).train()
    policy = {"policy": "asf", "label": "asf", "policy_kwargs": {"cuda_graphs": True}}
    study = SmallStudy(policies=policy, zoo_args=["--eval-freq", -1, "--cuda-graphs"])
    study.train()
    model = load_agent(study.run_folder())[0]
    assert study.starts() == [0, 150] and model.num_timesteps == 300 and model.policy.graphs is not None


def test_a_run_that_moves_to_a_gpu_takes_up_graphs_and_the_buffer(monkeypatch):
    study = SmallStudy()
    study.train(fast=True, stop_at=120)
    cuda = FakeCuda(monkeypatch)
    monkeypatch.setattr("sb3_attention.zoo.speed.is_cuda", lambda _: True)
    study.train(fast=True)
    model = load_agent(study.run_folder())[0]
    assert cuda.replays["update"] == 1 + 6 and isinstance(model.rollout_buffer, DeviceRolloutBuffer)


@pytest.mark.parametrize("began_fast, setup", [(True, ["bf16", "NativeAtariVecEnv"]), (False, ["fp32", "DummyVecEnv"])])
def test_a_run_keeps_its_precision_and_environment(began_fast, setup, monkeypatch):
    monkeypatch.setattr("sb3_attention.zoo.speed.cpu_has_bf16", lambda: True)
    study = SmallStudy({10: "stop"}, envs="Breakout", **ATARI)
    study.train(fast=began_fast)
    study.train(fast=not began_fast)
    assert [line["setup"] for line in study.trace()] == [setup] * 3
    assert study.record()["state"] == "finished"


@pytest.mark.parametrize("keep", [True, False])
def test_the_replay_buffer_is_kept_or_marked_as_lost(keep):
    dqn = {"buffer_size": 500, "learning_starts": 10, "train_freq": 10, "gradient_steps": 1}
    study = SmallStudy({95: "stop"}, dqn, algo="dqn", zoo_args=["--eval-freq", -1, *["--save-replay-buffer"] * keep])
    study.train()
    stopped = study.trace()[-1]
    study.train()
    last = study.trace()[-1]
    assert study.starts() == [0, 100] and (last["steps"], last["buffer"]) == (290, 290 if keep else 190)
    assert (last["first_transitions"] == stopped["first_transitions"]) == keep
    assert ("lost its replay buffer" in study.command("--status")) != keep


def test_each_run_keeps_one_tensorboard_folder():
    study = SmallStudy({130: "crash"}, seeds=[0, 1], zoo_args="--eval-freq -1 -tb board")
    with pytest.raises(RuntimeError, match="simulator broke"):
        study.train(checkpoint_every=0)
    study.train(seeds=[1, 0])
    folders = sorted(Path().glob("board/CartPole-v1/*"))
    steps = [[event.step for event in EventAccumulator(str(folder)).Reload().Scalars("time/fps")] for folder in folders]
    assert steps == [list(range(30, 301, 30))] * 2


def test_the_tracker_gets_what_the_zoo_sends(monkeypatch):
    runs = []

    def init(config, **_):
        runs.append(dict(config))
        return SimpleNamespace(config=SimpleNamespace(setdefaults=lambda values: runs[-1].update(values | runs[-1])))

    monkeypatch.setitem(sys.modules, "wandb", SimpleNamespace(init=init))
    SmallStudy(n_timesteps=30, zoo_args="--eval-freq -1 --track").train()
    (tracked,) = json.loads(json.dumps(runs))
    assert PPO.items() <= tracked["saved_hyperparams"].items() and "--policy asf" in tracked["command"]


@pytest.mark.parametrize("env_kwargs", [None, {"frameskip": 1}])
def test_a_run_keeps_its_frames_on_an_id_that_skips(env_kwargs, capsys):
    """The first release let `Pong-v4` and its wrapper both skip, and recorded no `env_kwargs`."""
    study = SmallStudy({10: "stop"}, envs="Pong-v4", **ATARI)
    study.train()
    assert "Setting frameskip=1" in capsys.readouterr().out
    edit_args(study.run_folder(), env_kwargs=env_kwargs)
    args = (study.run_folder() / "Pong-v4/args.yml").read_text()
    study.train()
    assert ("Setting frameskip=1" in capsys.readouterr().out) == bool(env_kwargs) and study.starts() == [0, 30]
    assert (study.run_folder() / "Pong-v4/args.yml").read_text() == args
