"""Folders as users' scripts name them."""

from pathlib import Path

import numpy as np
import pytest

from sb3_attention.report import ReportWarning, read_runs
from tests.report.logs import write_evaluations, write_events, write_monitor, write_progress

pytestmark = pytest.mark.filterwarnings("ignore::sb3_attention.report.ReportWarning")
LOGS = Path("logs")


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def episodes(name, scores, started, length=100, env="CartPole-v1"):
    """One ends each second."""
    rows = [(score, length, index + 1) for index, score in enumerate(scores)]
    write_monitor(LOGS / name / "monitor.csv", rows, started, env)


def found(*names, **options):
    return sorted(read_runs(LOGS, **options)[list(names)].values.tolist())


def test_a_logged_metric_counts_at_its_own_steps_whatever_episodes_were_unfinished():
    for name, length in (("baseline", 70), ("attn", 99)):
        episodes(name, [length] * 4, 1000.25 + length, length)
        write_evaluations(LOGS / name, [1, 2, 3, length])
    assert found("steps", "final_score", metric="eval/mean_reward") == [[400, 70], [400, 99]]


@pytest.mark.parametrize(
    "folders, env, labels",
    [
        (["attn_CartPole-v1_1", "mlp_CartPole-v1_1"], (), ["attn", "mlp"]),
        (["attn-v2/seed_0", "mlp/seed_0"], "CartPole-v1", ["attn-v2", "mlp"]),
        (["CartPole-v1/attn_1", "CartPole-v1/mlp_1"], "Other-v0", ["attn", "mlp"]),
    ],
)
def test_a_method_that_ends_as_an_id_does_is_no_environment(folders, env, labels):
    for index, folder in enumerate(folders):
        write_events(LOGS / folder, [index, 5])
    assert found("label", "env", env=env) == [[label, "CartPole-v1"] for label in labels]


def test_a_folder_named_for_a_method_and_the_users_own_id_holds_one_run():
    episodes("attn_Mine-v0/seed_0", [1, 2, 3], 1000.25, env="Mine-v0")
    write_events(LOGS / "attn_Mine-v0/seed_0/PPO_1", [1, 1.5, 2], 1000.5)
    assert found("label", "env", "source") == [["attn", "Mine-v0", "monitor"]]


def test_two_algorithms_under_sb3s_default_names_are_two_methods():
    for seed in range(2):
        for name in ("PPO", "A2C"):
            write_events(LOGS / f"seed_{seed}/{name}_1", [seed, len(name) + seed, ord(name[0])])
    assert found("label", "seed") == [["A2C", 0], ["A2C", 1], ["PPO", 0], ["PPO", 1]]


def test_a_seed_may_stand_in_the_middle_of_a_name():
    for seed in range(2):
        episodes(f"mlp_seed{seed}_lr0.001", [seed], 1000.25 + seed)
    assert found("label", "seed") == [["mlp_lr0.001", 0], ["mlp_lr0.001", 1]]


@pytest.mark.parametrize("writers", [["sb3"], ["own"], ["sb3", "own"]])
def test_a_monitor_that_a_resume_overwrote_counts_from_the_resume(writers):
    if "sb3" in writers:
        write_events(LOGS / "ppo_s0/PPO_1", [1, 2, 3, 4, 5, 6], 1000.25)
    if "own" in writers:
        write_events(LOGS / "ppo_s0/tb", [9] * 6, 1000.375, tag="my/scalar")
    episodes("ppo_s0", [7, 8], 1004.5)
    with pytest.warns(ReportWarning, match="before step 400"):
        assert found("steps", "final_score", "source") == [[600, 7.5, "monitor"]]


def test_event_files_of_one_name_join_the_training_of_their_time():
    for number, env in enumerate(["CartPole-v1", "Acrobot-v1"], 1):
        episodes(f"{env}/ppo_s0", [number] * 2, 1000.25 * number, env=env)
        write_events(LOGS / f"tb/ppo_s0_{number}", [number] * 2, 1000.25 * number, others={"train/loss": [9, number]})
    assert found("env", "final_score", metric="train/loss") == [["Acrobot-v1", 2], ["CartPole-v1", 1]]


def test_of_trainings_side_by_side_they_join_the_one_whose_means_they_hold():
    for number, env in enumerate(["CartPole-v1", "Acrobot-v1"], 1):
        episodes(f"{env}/ppo_s0", number * np.array([2, 4, 6, 8]), 1000.25 + number, env=env)
        means = number * np.array([2, 3, 4, 5])
        write_events(LOGS / f"tb/ppo_s0_{number}", list(means), 1000.5 + number, others={"train/loss": [number] * 4})
    assert found("env", "final_score", metric="train/loss") == [["Acrobot-v1", 2], ["CartPole-v1", 1]]
    assert found("steps") == [[400]] * 2


@pytest.mark.parametrize("counts_on", [False, True])
def test_named_parts_join_whether_or_not_their_logger_counts_on(counts_on):
    for part in (1, 2):
        steps = np.array([100, 200]) + (200 if part == 2 and counts_on else 0)
        episodes(f"ppo/part{part}", [part] * 2, 1000.25 * part)
        write_progress(LOGS / f"ppo/part{part}", dict.fromkeys(steps, part))
    assert found("label", "steps", "final_score") == [["ppo", 400, 1.5]]
    assert found("steps", "final_score", metric="time/fps") == [[400, 7]]


@pytest.mark.parametrize("write", [episodes, lambda name, *rest: write_events(LOGS / name / "PPO_1", *rest)])
def test_methods_may_be_called_after_a_kind_of_log(write):
    for index, name in enumerate(["csv", "progress"]):
        write(f"{name}/seed_0", [index], 1000.25 + index)
    assert found("label") == [["csv"], ["progress"]]
