"""A run that `stop_at` ends is the start of the whole run."""

from pathlib import Path

import pytest
import torch as th
from stable_baselines3 import DQN
from stable_baselines3 import PPO as Algorithm
from stable_baselines3.common.monitor import load_results

from sb3_attention import load_agent
from sb3_attention.errors import InputError
from sb3_attention.report import read_runs
from sb3_attention.study.local import Pool
from sb3_attention.study.running import prepare
from sb3_attention.study.spec import load_study
from tests.commands import cli
from tests.study.helpers import PPO, SmallStudy

ZOO_ARGS = ["--eval-freq", -1, "--gym-packages", "tests.envs"]


@pytest.mark.slow
def test_it_keeps_the_schedules_and_can_be_raised_and_removed(tmp_path):
    policy = {"policy": "baseline", "policy_kwargs": {"features_extractor_kwargs": {"features_dim": 8}}}
    keys = {"policies": policy, "envs": "Quadrants-v0", "zoo_args": ZOO_ARGS}
    study = SmallStudy(stop_at=100, **keys)
    study.train()
    assert "100 steps in all" in study.command()
    run = study.run_folder()
    # The rollout that reaches step 100 ends at 120, and is learned from.
    assert load_agent(run)[0].num_timesteps == 120 and study.trace()[-1]["adam"] == 4
    assert (tmp_path / "logs/s/report/report.html").exists() and read_runs(run).steps.tolist() == [120]
    assert "Still to finish: 0" in study.command("--stop-at", 120, "--dry-run")
    cli("evaluate", run, "--steps", 10)

    assert "stop_at ended it at step 120" in " ".join(study.command("--stop-at", 180, "--status").split())
    assert "1 run(s) that an earlier stop_at ended will go on" in study.command("--stop-at", 180, "--dry-run", "--slurm")
    study.train(stop_at=180)
    assert load_agent(run)[0].num_timesteps == 180 and not (run / "evaluation.json").exists()

    SmallStudy(**keys).train()
    assert load_agent(run)[0].num_timesteps == 300 and not (run / "checkpoint.zip").exists()
    assert len(load_results(run)) == 30 and read_runs(run).steps.tolist() == [300]
    for line in study.trace():
        assert line["lr"] == pytest.approx(0.001 * (1 - line["steps"] / 300)) and line["adam"] == line["steps"] // 30


@pytest.mark.slow
def test_its_model_is_the_whole_runs_at_that_step(tmp_path):
    # The zoo saves in mid-rollout, so at step 122 the weights are those of step 120.
    study = SmallStudy(hyperparams={**PPO, "normalize": True}, zoo_args=[*ZOO_ARGS, "--save-freq", 122])
    study.train(stop_at=120)
    study.train(Path("whole"))
    whole = Algorithm.load(next(tmp_path.glob("whole/*/*/*/rl_model_122_steps.zip")))
    stopped, env = load_agent(study.run_folder())
    th.testing.assert_close(stopped.policy.state_dict(), whole.policy.state_dict(), rtol=0, atol=0)
    assert int(env.obs_rms.count) == 122


@pytest.mark.slow
def test_a_run_without_its_checkpoint_is_not_trained_over():
    study = SmallStudy(stop_at=90)
    study.train()
    run = study.run_folder()
    # The checkpoint goes while the run waits for its turn.
    waiting = prepare("s.yml", stop_at=200).todo
    (run / "checkpoint.zip").unlink()
    before = {path: path.read_bytes() for path in [*run.glob("*.zip"), *run.glob("*.monitor.csv")]}
    with pytest.raises(InputError, match="cannot go on from step 90"):
        Pool(waiting, 1, print).run(lambda _: None)
    with pytest.raises(InputError, match="cannot go on from step 90"):
        prepare("s.yml", stop_at=200)
    assert "1 run(s) of 1 method(s)" in study.command()
    assert before == {path: path.read_bytes() for path in before}


@pytest.mark.slow
def test_lowered_below_an_interrupted_run_it_ends_that_where_it_is():
    hyperparams = {"learning_starts": 20, "train_freq": 10, "gradient_steps": 1, "buffer_size": 500}
    study = SmallStudy({135: "stop"}, hyperparams, algo="dqn", zoo_args=[*ZOO_ARGS, "--save-replay-buffer"])
    study.train()
    study.train(stop_at=50)
    assert DQN.load(study.run_folder() / "CartPole-v1.zip").num_timesteps == 140
    study.train(stop_at=1000)
    assert DQN.load(study.run_folder() / "CartPole-v1.zip").num_timesteps == 300
    assert all(line["buffer"] == line["steps"] for line in study.trace())


@pytest.mark.parametrize(("typed", "steps"), [("2.5e6", 2_500_000), ("2_500_000", 2_500_000), ("", None)])
def test_it_is_read_as_steps(typed, steps, tmp_path):
    (tmp_path / "s.yml").write_text(f"policies: asf\nenvs: Pong\nstop_at: {typed}\n")
    assert load_study(tmp_path / "s.yml").stop_at == steps


@pytest.mark.parametrize("typed", ["0", "-1", "2.5M", "2.500", "true"])
def test_anything_else_is_refused(typed, tmp_path):
    (tmp_path / "s.yml").write_text(f"policies: asf\nenvs: Pong\nstop_at: {typed}\n")
    with pytest.raises(InputError, match="stop_at takes whole numbers"):
        load_study(tmp_path / "s.yml")
