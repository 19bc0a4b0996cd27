"""A run that `stop_at` ends is the start of the whole run."""

import pytest
import torch as th
from stable_baselines3 import DQN
from stable_baselines3 import PPO as Algorithm
from stable_baselines3.common.monitor import load_results

from sb3_attention import load_agent
from sb3_attention.errors import InputError
from sb3_attention.report import read_runs
from sb3_attention.study.running import prepare, run_here
from sb3_attention.study.spec import load_study
from tests.commands import child_env, cli
from tests.study.helpers import PPO, Trial

ZOO_ARGS = ["--eval-freq", -1, "--gym-packages", "tests.envs"]


@pytest.mark.slow
def test_it_keeps_the_schedules_and_can_be_raised_and_removed(tmp_path):
    policy = {"policy": "baseline", "policy_kwargs": {"features_extractor_kwargs": {"features_dim": 8}}}
    keys = {"policies": policy, "envs": "Quadrants-v0", "zoo_args": ZOO_ARGS}
    trial = Trial(tmp_path, stop_at=100, **keys)
    assert "100 steps in all" in trial.run().stdout
    run = trial.run_folder()
    # The rollout that reaches step 100 ends at 120, and is learned from.
    assert load_agent(run)[0].num_timesteps == 120 and trial.trace()[-1]["adam"] == 4
    assert (tmp_path / "logs/s/report/report.html").exists() and read_runs(run).steps.tolist() == [120]
    assert "Still to finish: 0" in trial.run("--stop-at", 120).stdout
    cli("evaluate", run, "--steps", 10)

    assert "stop_at ended it at step 120" in " ".join(trial.run("--stop-at", 180, "--status").stdout.split())
    assert "1 run(s) that an earlier stop_at ended will go on" in trial.run("--stop-at", 180).stdout
    assert load_agent(run)[0].num_timesteps == 180 and not (run / "evaluation.json").exists()

    Trial(tmp_path, **keys).run()
    assert load_agent(run)[0].num_timesteps == 300 and not (run / "checkpoint.zip").exists()
    assert len(load_results(run)) == 30 and read_runs(run).steps.tolist() == [300]
    for line in trial.trace():
        assert line["lr"] == pytest.approx(0.001 * (1 - line["steps"] / 300)) and line["adam"] == line["steps"] // 30


@pytest.mark.slow
def test_its_model_is_the_whole_runs_at_that_step(tmp_path):
    # The zoo saves in mid-rollout, so at step 122 the weights are those of step 120.
    trial = Trial(tmp_path, hyperparams={**PPO, "normalize": True}, zoo_args=[*ZOO_ARGS, "--save-freq", 122])
    trial.run("--stop-at", 120)
    trial.run("-f", "whole")
    whole = Algorithm.load(next(tmp_path.glob("whole/*/*/*/rl_model_122_steps.zip")))
    stopped, env = load_agent(trial.run_folder())
    th.testing.assert_close(stopped.policy.state_dict(), whole.policy.state_dict(), rtol=0, atol=0)
    assert int(env.obs_rms.count) == 122


@pytest.mark.slow
def test_a_run_without_its_checkpoint_is_not_trained_over(tmp_path, monkeypatch):
    trial = Trial(tmp_path, stop_at=90)
    trial.run()
    run = trial.run_folder()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", child_env()["PYTHONPATH"])
    # The checkpoint goes while the run waits for its turn.
    waiting = prepare("s.yml", stop_at=200)
    (run / "checkpoint.zip").unlink()
    before = {path: path.read_bytes() for path in [*run.glob("*.zip"), *run.glob("*.monitor.csv")]}
    with pytest.raises(InputError, match="cannot go on from step 90"):
        run_here(waiting, 1, print, lambda _: None)
    with pytest.raises(InputError, match="cannot go on from step 90"):
        prepare("s.yml", stop_at=200)
    assert run_here(prepare("s.yml"), 1, print, lambda _: None).report
    assert before == {path: path.read_bytes() for path in before}


@pytest.mark.slow
def test_lowered_below_an_interrupted_run_it_ends_that_where_it_is(tmp_path):
    hyperparams = {"learning_starts": 20, "train_freq": 10, "gradient_steps": 1, "buffer_size": 500}
    trial = Trial(tmp_path, {135: "term_command"}, hyperparams, algo="dqn", zoo_args=[*ZOO_ARGS, "--save-replay-buffer"])
    trial.run(check=False)
    trial.run("--stop-at", 50)
    assert DQN.load(trial.run_folder() / "CartPole-v1.zip").num_timesteps == 140
    trial.run("--stop-at", 1000)
    assert DQN.load(trial.run_folder() / "CartPole-v1.zip").num_timesteps == 300
    assert all(line["buffer"] == line["steps"] for line in trial.trace())


@pytest.mark.parametrize(("typed", "steps"), [("2.5e6", 2_500_000), ("2_500_000", 2_500_000), ("", None)])
def test_it_is_read_as_steps(typed, steps, tmp_path):
    (tmp_path / "s.yml").write_text(f"policies: asf\nenvs: Pong\nstop_at: {typed}\n")
    assert load_study(tmp_path / "s.yml").stop_at == steps


@pytest.mark.parametrize("typed", ["0", "-1", "2.5M", "2.500", "true"])
def test_anything_else_is_refused(typed, tmp_path):
    (tmp_path / "s.yml").write_text(f"policies: asf\nenvs: Pong\nstop_at: {typed}\n")
    with pytest.raises(InputError, match="stop_at takes whole numbers"):
        load_study(tmp_path / "s.yml")
