"""What --dry-run says of a study's time. The clock is the test's own, and only steps and updates move it."""

from pathlib import Path
from types import SimpleNamespace

import pytest
import torch as th
from gymnasium.envs.classic_control import CartPoleEnv
from torch.optim.optimizer import register_optimizer_step_post_hook

from sb3_attention.cli.study_progress import StudyProgress, in_words
from sb3_attention.study import estimate
from sb3_attention.study.job import Job
from tests.commands import cli


@pytest.fixture
def clock(monkeypatch):
    """A step takes 0.01 s, and a gradient step 0.32 s."""
    clock, step = SimpleNamespace(now=0.0, step=0.01), CartPoleEnv.step

    def wait(seconds):
        clock.now += seconds

    monkeypatch.setattr(estimate, "time", SimpleNamespace(perf_counter=lambda: clock.now))
    monkeypatch.setattr(CartPoleEnv, "step", lambda env, action: wait(clock.step) or step(env, action))
    with register_optimizer_step_post_hook(lambda *_: wait(0.32)):
        yield clock


def dry_run(capsys, keys, *flags):
    Path("s.yml").write_text(f"{{policies: baseline, envs: CartPole-v1, n_timesteps: 3.6e6, {keys}}}")
    cli("study", "s.yml", "--dry-run", *flags)
    assert [path.name for path in Path().iterdir()] == ["s.yml"]
    return capsys.readouterr().out


@pytest.mark.parametrize(
    "keys, hours",
    [
        # 0.01 s for the step, and 3 x 0.32 s for every 32 of them.
        ("hyperparams: {n_envs: 2, n_steps: 4096, batch_size: 32, n_epochs: 3}", 40),
        ("algo: a2c, hyperparams: {n_envs: 2, n_steps: 8}", 30),
        ("algo: dqn, hyperparams: {train_freq: 4, gradient_steps: 1, learning_starts: 50000}", 90),
    ],
)
def test_it_counts_steps_and_updates(keys, hours, clock, capsys):
    assert f"about {in_words(hours * 3600)} on" in dry_run(capsys, keys)


def test_runs_share_the_slots_and_end_at_stop_at(clock, capsys):
    threads = th.get_num_threads()
    out = dry_run(capsys, "algo: a2c, seeds: [0, 1, 2], stop_at: 1.2e6, hyperparams: {n_envs: 2, n_steps: 8}", "--jobs", 2)
    assert "baseline on CartPole-v1: 33 steps a second" in out and "about 20 hours" in out
    assert th.get_num_threads() == threads


def test_a_slow_environment_does_not_hold_it_up(clock, capsys):
    clock.step = 10
    out = dry_run(capsys, "algo: ppo")
    assert "too slow to time" in out and "on this machine" not in out and clock.now < 200


def test_a_log_gets_lines_of_progress(monkeypatch, capsys):
    monkeypatch.setattr("sb3_attention.progress.FIRST_WAIT", 0)
    job = Job("asf", "CartPole-v1", 0, Path(), [], {}, {}, {"n_timesteps": 7000})
    job.write_progress(1000, 100)
    StudyProgress([job]).show({0: job})
    assert capsys.readouterr().err == "Training: 1,000 of 7,000 steps, after 0:00:00, 0:01:00 left\n"


def test_units():
    assert list(map(in_words, [5, 119, 7000, 36_000, 1e8])) == [
        "5 seconds",
        "119 seconds",
        "117 minutes",
        "10 hours",
        "1,157 days",
    ]
