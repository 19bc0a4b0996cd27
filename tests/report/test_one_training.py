"""The logs that a plain script leaves of one training are one run, and those of two trainings are two."""

import shutil
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3 import A2C
from stable_baselines3.common.callbacks import EvalCallback
from stable_baselines3.common.logger import configure
from stable_baselines3.common.monitor import Monitor

from sb3_attention.report import read_runs
from sb3_attention.runs.archive import read_archive
from tests.commands import refusal
from tests.report.logs import column, figures, report, write_evaluations, write_events, write_monitor, write_progress

pytestmark = pytest.mark.filterwarnings("ignore::sb3_attention.report.ReportWarning")
LOGS, OUT = Path("logs"), Path("out")


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch, without_plots):
    monkeypatch.chdir(tmp_path)


def agent(env, **options):
    return A2C("MlpPolicy", env, n_steps=25, seed=0, device="cpu", policy_kwargs={"net_arch": []}, **options)


def monitored(name, env="CartPole-v1", **options):
    """A name that ends in / is a folder. SB3 takes any other for the start of a file's name."""
    Path(name.rpartition("/")[0]).mkdir(parents=True, exist_ok=True)
    return Monitor(gym.make(env, **options), name)


def found(*names, sources=LOGS):
    return read_runs(sources)[list(names)].astype(object).where(lambda table: table.notna(), None).values.tolist()


@pytest.mark.slow
@pytest.mark.parametrize(
    "training, evaluation, saved",
    [
        ("logs/run", "logs/run/eval", None),
        ("logs/run/", "logs/run/eval", None),
        ("logs/run/", "logs/run/eval/", None),
        ("logs/run/", "logs/run/eval/", "logs/run/eval"),
        ("logs/train", "logs/eval", None),
        ("logs/train/", "logs/eval/", None),
        ("logs/train/", "logs/eval/", "logs/eval"),
        ("logs/ppo_run/", "logs/eval/", "logs/eval"),
        ("logs/ppo", "logs/ppo_eval", None),
        ("logs/ppo_run/", "logs/evalEnv/", None),
        ("logs/asf_s0/", "logs/eval/asf_s0/", None),
        ("logs/a/", "logs/b/", "logs/a"),
    ],
)
def test_an_evaluations_monitor_holds_its_runs_evaluations(training, evaluation, saved):
    env, eval_env = monitored(training), monitored(evaluation)
    agent(env).learn(200, EvalCallback(eval_env, None, None, 2, 100, saved, deterministic=False, verbose=0))
    env.close(), eval_env.close()
    (row,), _ = report(OUT, LOGS)
    assert float(row["final_score"]) == pytest.approx(np.mean(env.get_episode_rewards()))
    steps, means = np.array(read_archive(OUT / "episodes.csv.gz")[0].eval_curve).T
    assert means.tolist() == np.reshape(eval_env.get_episode_rewards(), (2, 2)).mean(axis=1).tolist()
    ends = np.cumsum(env.get_episode_lengths())
    assert steps.tolist() == [step if saved else ends[ends <= step][-1] for step in (100, 200)]


def write_episodes(name, scores, started):
    write_monitor(LOGS / name / "monitor.csv", [(score, 100, index + 1) for index, score in enumerate(scores)], started)


def test_each_seed_gets_its_own_evaluations_under_a_label():
    for seed in range(2):
        write_episodes(f"seed_{seed}/train", [seed, 1, 2], 100.5 + seed / 10)
        write_episodes(f"seed_{seed}/eval", [50 + seed], 101.75)
    rows, _ = report(OUT, f"mine={LOGS}")
    assert len(rows) == 2 and [run.eval_curve for run in read_archive(OUT / "episodes.csv.gz")] == [[[200, 50]], [[200, 51]]]


def test_evaluation_episodes_without_their_training_are_no_run_unless_the_user_says_so():
    write_episodes("asf/eval", [50, 60], 100.5)
    assert "LABEL=PATH" in refusal("report", LOGS)
    assert found("label", "final_score", sources="mine=logs/asf/eval") == [["mine", 55]]
    write_evaluations(LOGS / "asf/eval", [-200])
    assert found("label", "source", "final_score") == [["asf", "evaluations", -200]]


def test_logs_that_the_user_labels_apart_stay_apart():
    write_episodes("ppo", [1, 2], 100.5), write_episodes("ppo_eval", [3, 4], 100.75)
    assert found("label", sources=["a=logs/ppo", "b=logs/ppo_eval"]) == [["a"], ["b"]]


def test_a_monitor_that_repeats_the_evaluations_beside_it_is_not_the_training():
    write_episodes("a", [9, 11, 19, 21], 100.5), write_evaluations(LOGS / "a", [10, 20]), write_events(LOGS / "a", [1, 2])
    assert found("source", "final_score") == [["tensorboard", 2]]


@pytest.mark.parametrize(
    "names",
    [
        ("a", "retrieval"),
        ("a", "eval_freq_10"),
        ("a", "eval_project/b"),
        ("evaluation study/a", "evaluation study/b"),
    ],
)
def test_trainings_whose_names_only_sound_like_evaluations(names):
    for index, name in enumerate(names):
        write_episodes(name, [index] * 3, 100.5 + index / 10)
    assert found("label") == [[name] for name in names]


@pytest.mark.parametrize("names", [("attn", "attn_val"), ("test", "train"), ("eval_ppo", "ppo")])
def test_a_name_that_may_mean_evaluations_is_a_method_and_gets_a_warning(names):
    for index, name in enumerate(names):
        write_episodes(name, [index] * 3, 100.5 + index / 10)
    rows, text = report(OUT, LOGS)
    assert column(rows, "label") == list(names) and text.count("counts as a training") == 1
    assert "counts as a training" not in report(OUT, *(f"{name}=logs/{name}" for name in names))[1]


@pytest.mark.slow
@pytest.mark.parametrize(
    "names, label, seed",
    [
        (["iter_0", "iter_1", "iter_2"], "iter_0", None),
        (["asf_s3_part1", "asf_s3_part2", "asf_s3_part3"], "asf", 3),
        (["first_run", "second_run", "third_run"], "run", None),
    ],
)
@pytest.mark.parametrize("steps", [25, 75], ids=["a point each", "three points each"])
def test_a_loop_of_learn_calls_is_one_run(names, label, seed, steps):
    env = Monitor(gym.make("CartPole-v1", max_episode_steps=24))
    model = agent(env, tensorboard_log=LOGS)
    for name in names:
        model.learn(steps, log_interval=1, tb_log_name=name, reset_num_timesteps=False).logger.close()
    mean = pytest.approx(np.mean(env.get_episode_rewards()))
    assert found("label", "seed", "steps", "final_score") == [[label, seed, 3 * steps, mean]]


@pytest.mark.slow
@pytest.mark.parametrize("means", ["csv", "tensorboard"])
def test_a_script_that_resumes_into_new_folders_is_one_run(means):
    model, scores = None, []
    for name in ("monday", "tuesday"):
        env = monitored(f"logs/{name}/", max_episode_steps=24)
        model = model or agent(env)
        model.set_env(env)
        model.set_logger(configure(f"logs/{name}", [means]))
        model.learn(100, log_interval=1, reset_num_timesteps=False).logger.close()
        scores += env.get_episode_rewards()
        env.close()
    assert found("episodes", "final_score") == [[len(scores), pytest.approx(np.mean(scores))]]
    assert 176 < found("steps")[0][0] <= 200


def test_monitor_files_in_folders_called_parts_are_one_run():
    for seed in range(2):
        for part in range(3):
            write_episodes(f"asf_s{seed}/part{part + 1}", [10 * seed + part] * 2, 100.5 + 10 * part + seed / 10)
    assert found("label", "seed", "steps", "final_score") == [["asf", 0, 600, 1], ["asf", 1, 600, 11]]


def test_an_archive_of_parts_is_no_further_part():
    for part in range(3):
        write_episodes(f"asf/part{part + 1}", [part] * 2, 100.5 + 10 * part)
        assert found("steps", sources=[LOGS, *OUT.glob("*.gz")]) == [[200 * (part + 1)]]
        report(OUT, LOGS)


@pytest.mark.parametrize("write", [write_events, write_progress])
def test_parts_find_their_own_training_among_others(write):
    levels = {"mlp_s0": 0, "mlp_s1": 10, "attn_s0": 20, "attn_s1": 30}
    for part in range(3):
        for index, (name, level) in enumerate(levels.items()):
            means = {200 * part + step: level + part + step / 1000 for step in (100, 200)}
            write(LOGS / f"{name}_iter{part}", means, *[100.5 + 10 * part + index] * (write is write_events))
    expected = [["attn", 0, 600, 22.2], ["attn", 1, 600, 32.2], ["mlp", 0, 600, 2.2], ["mlp", 1, 600, 12.2]]
    assert found("label", "seed", "steps", "final_score") == [pytest.approx(row) for row in expected]
    before = figures(report(OUT, LOGS)[0])
    shutil.copytree(LOGS, "backup/logs")
    assert figures(report(Path("again"), LOGS, "backup", OUT / "episodes.csv.gz")[0]) == before


def test_parts_of_an_algorithm_that_logs_by_episodes_keep_to_their_seed():
    """Its points are uneven, and another seed's may end nearer to where a part starts. Seed 2 has lost its first part."""
    logged = {"s0_0": [80, 150, 420], "s1_0": [90, 300, 590], "s0_500": [700, 760, 990], "s1_500": [650, 900, 990]}
    for index, (name, steps) in enumerate((logged | {"s2_500": [660, 700, 990]}).items()):
        write_events(LOGS / f"dqn_{name}_0", dict.fromkeys(steps, index), 100.5 + 10 * index)
    report(OUT, LOGS)
    runs = read_archive(OUT / "episodes.csv.gz")
    assert [run.scores.tolist() for run in runs] == [[0, 0, 0, 2, 2, 2], [1, 1, 1, 3, 3, 3], [4, 4, 4]]


def test_a_part_may_log_nothing_for_a_long_while():
    for index, steps in enumerate([[80, 174, 298, 384], [504, 576, 654, 744, 818, 870], [1324], [1552, 1754]]):
        write_events(LOGS / f"dqn_{500 * index}_0", dict.fromkeys(steps, index), 100.5 + 10 * index)
    assert found("label", "steps") == [["dqn", 1754]]


def test_a_part_that_starts_where_no_log_ends_is_named():
    write_events(LOGS / "asf_1", [1] * 10 + [99] * 2, 100.5)
    write_events(LOGS / "asf_resumed_0", {1100: 2, 1200: 3, 1300: 4}, 200.5)
    rows, text = report(OUT, LOGS)
    assert len(rows) == 2 and "Warning: logs/asf_resumed_0 starts at step 1,100, where no log ends" in text


def test_two_ways_to_go_on_from_one_start_are_two_methods():
    write_events(LOGS / "start_1", [1, 2], 100.5)
    for index, name in enumerate(("gated_0", "frozen_0")):
        write_events(LOGS / name, {300: 5, 400: 6 + index}, 200.5 + 10 * index)
    assert found("label", "steps", "final_score") == [["frozen", 400, 7], ["gated", 400, 6]]


@pytest.mark.parametrize("later", [{400: 5, 800: 6}, {400: 5}, {5000: 5, 5100: 6}, {150: 5, 150 + 1: 6, 400: 7}])
def test_a_run_that_only_logs_later_or_less_often_carries_on_from_nothing(later):
    write_events(LOGS / "a_1", [1, 2, 3], 100.5), write_events(LOGS / "b_1", later, 200.5)
    report(OUT, LOGS)
    assert len(read_archive(OUT / "episodes.csv.gz")) == 2


@pytest.mark.slow
@pytest.mark.parametrize("name", ["attn", "A2C"])
def test_two_methods_that_score_the_same_throughout_both_stay(name):
    env = monitored("logs/mlp/", "MountainCar-v0", max_episode_steps=10)
    agent(env).learn(50), env.close()
    second = agent(gym.make("MountainCar-v0", max_episode_steps=10), tensorboard_log=LOGS)
    second.learn(50, log_interval=1, tb_log_name=name).logger.close()
    assert found("source", "final_score") == [["tensorboard", -10], ["monitor", -10]]


@pytest.mark.slow
@pytest.mark.parametrize("name, sources", [("mlp", ["monitor"]), ("A2C", ["monitor"]), ("attn", ["tensorboard", "monitor"])])
def test_logs_that_begin_together_and_score_the_same_throughout_are_one_run_unless_named_apart(name, sources):
    env = monitored("logs/mlp/", "MountainCar-v0", max_episode_steps=10)
    agent(env, tensorboard_log=LOGS / "tb").learn(50, log_interval=1, tb_log_name=name).logger.close(), env.close()
    rows, text = report(OUT, LOGS)
    assert column(rows, "source") == sources and ("If a training appears twice" in text) == (len(sources) == 2)


@pytest.mark.parametrize("interval", [100, 1 / 16])
def test_a_seed_that_never_scores_counts_once(interval):
    """The seeds train one after another, or side by side."""
    for seed, scores in enumerate([[1, 2, 6], [0, 0, 0], [0, 0, 0]]):
        write_episodes(f"wide/seed_{seed}", scores, 100.25 + seed * interval)
        write_events(LOGS / f"tb/wide_{seed + 1}", list(np.cumsum(scores) / [1, 2, 3]), 100.5 + seed * interval)
    assert found("label", "seed", "final_score") == [["wide", 0, 3], ["wide", 1, 0], ["wide", 2, 0]]


@pytest.mark.parametrize("folder, started", [("attn/PPO_1", 109.5), ("tb/PPO_1", 101.5)])
def test_a_monitor_that_waits_for_its_turn_takes_no_other_trainings_log(folder, started):
    """The first lies in another method's folder, and the second is over before the monitor's first episode."""
    write_monitor(LOGS / "mlp/monitor.csv", [(-200, 100, 10 + index) for index in range(3)], 100.25)
    write_events(LOGS / folder, [-200] * 3, started)
    assert sorted(found("source")) == [["monitor"], ["tensorboard"]]


@pytest.mark.parametrize("write, folder", [(write_progress, "csv"), (write_evaluations, "results")])
def test_a_seed_may_be_spelled_in_two_ways_where_the_scores_show_nothing(write, folder):
    for seed in range(2):
        write_episodes(f"wide/seed_{seed}", [-200] * 3, 100.25 + seed), write(LOGS / f"{folder}/wide_{seed}", [-200] * 3)
    assert found("label", "source") == [["wide", "monitor"]] * 2


def test_a_named_method_that_starts_at_the_same_moment_stays():
    write_episodes("mlp", [-200] * 5, 100.25), write_events(LOGS / "attn_1", [-200] * 5, 100.5)
    assert found("label") == [["attn"], ["mlp"]]


@pytest.mark.parametrize("same_end", [False, True])
def test_a_shared_warm_up_does_not_make_two_methods_one(same_end):
    """With one seed, off-policy methods take the same random actions until they start to learn."""
    random = np.random.default_rng(0)
    ours = random.normal(size=60).round(3)
    theirs = ours if same_end else np.concatenate([ours[:30], random.normal(size=30)])
    write_episodes("mlp", ours, 100.5), write_events(LOGS / "attn_1", list(theirs.cumsum() / np.arange(1, 61)))
    assert len(found("label")) == 2 - same_end


def test_methods_without_a_clock_that_score_the_same_throughout_both_stay():
    for name in ("attn/seed_0", "mlp/seed_0"):
        write_episodes(name, [-200] * 5, 0)
    assert found("label") == [["attn"], ["mlp"]]


@pytest.mark.parametrize("later", ["resumed_{}", "{}_continued", "continued/{}"])
def test_runs_that_are_resumed_later_keep_their_own_past_and_name(later):
    levels = {"mlp_s0": 0, "mlp_s1": 10, "attn_s0": 20, "attn_s1": 30}
    for index, (name, level) in enumerate(levels.items()):
        write_events(LOGS / f"{name}_1", [level + 5, level], 100.5 + 10 * index)
        write_events(LOGS / f"{later.format(name)}_0", {300: level + 1, 400: level + 2}, 200.5 + 10 * index)
    expected = [["attn", 0, 22, 25], ["attn", 1, 32, 35], ["mlp", 0, 2, 5], ["mlp", 1, 12, 15]]
    assert found("label", "seed", "final_score", "max_score") == expected


def test_where_names_do_not_say_which_run_a_part_follows_the_user_does():
    for index, level in enumerate((0, 50)):
        write_events(LOGS / f"PPO_{index + 1}", [level + 5, level], 100.5 + 10 * index)
        write_events(LOGS / f"{'ab'[index]}_0", {300: level + 1, 400: level + 2}, 200.5 + 10 * index)
    assert "could carry on from logs/PPO_1 or logs/PPO_2, and is joined to neither" in report(OUT, LOGS)[1]
    sources = ["x=logs/PPO_1", "x=logs/a_0", "y=logs/PPO_2", "y=logs/b_0"]
    assert found("final_score", "max_score", sources=sources) == [[2, 5], [52, 55]]


def test_branches_keep_their_own_names():
    write_events(LOGS / "ppo_1", [1, 2], 100.5)
    for index, name in enumerate(("ppo_gated_0", "ppo_frozen_0")):
        write_events(LOGS / name, {300: 5, 400: 6 + index}, 200.5 + 10 * index)
    assert found("label") == [["ppo_frozen"], ["ppo_gated"]]


def test_a_fresh_run_whose_first_episodes_end_late_is_no_part():
    write_events(LOGS / "envs1_1", [1] * 30, 100.5)
    write_events(LOGS / "envs8_1", dict.fromkeys(range(1800, 3001, 200), 2), 200.5)
    assert found("label") == [["envs1"], ["envs8"]]


def test_parts_that_the_user_labels_apart_stay_apart():
    write_events(LOGS / "a_1", [1, 2], 100.5), write_events(LOGS / "a_resumed_0", {300: 5, 400: 6}, 200.5)
    report(OUT, "one=logs/a_1", "other=logs/a_resumed_0")
    assert [run.scores.tolist() for run in read_archive(OUT / "episodes.csv.gz")] == [[1, 2], [5, 6]]


def test_means_that_disagree_are_another_run_wherever_they_lie():
    write_episodes("mlp", [1, 2, 3, 4], 100.5), write_progress(LOGS / "mlp/attn", [7, 8, 9, 10])
    assert found("label", "final_score") == [["mlp", 2.5], ["mlp/attn", 10]]


def test_means_from_before_a_monitors_first_episode_are_not_its_own():
    write_monitor(LOGS / "mlp/monitor.csv", [(score, 100, 60 + score) for score in range(4)], 100.5)
    write_events(LOGS / "PPO_1", [7, 8, 9, 10], 101.5)
    assert len(found("label")) == 2


@pytest.mark.slow
def test_a_loop_that_resets_its_steps_under_one_monitor_is_one_run():
    env = monitored("logs/attn/", max_episode_steps=24)
    model = agent(env, tensorboard_log=LOGS / "tb")
    for _ in range(3):
        model.learn(200, log_interval=1, tb_log_name="attn").logger.close()
    env.close()
    assert found("label", "source") == [["attn", "monitor"]]


@pytest.mark.parametrize("name", ["eval_results/seed_{}", "ppo/seed_{}/final_eval", "eval_results/ppo/seed_{}"])
@pytest.mark.parametrize("sources", ["logs", "ppo=logs"])
def test_evaluation_monitors_in_folders_of_results(name, sources):
    for seed in range(2):
        write_episodes(f"ppo/seed_{seed}", [seed] * 4, 100.5 + 10 * seed)
        write_episodes(name.format(seed), [50, 60], 101.25 + 10 * seed)
    assert found("label", "final_score", sources=sources) == [["ppo", 0], ["ppo", 1]]


@pytest.mark.parametrize("name", ["results", "best_model", "checkpoints"])
def test_evaluations_beside_a_monitor_folder(name):
    write_episodes("ppo/monitor", [1, 2, 3], 100.5), write_evaluations(LOGS / "ppo" / name, [50, 60])
    assert found("label", "source") == [["ppo", "monitor"]]


def write_flat(name, apart):
    for index in range(2):
        write_monitor(LOGS / f"{name}{index}.monitor.csv", [(index, 100, time) for time in (1, 2, 3)], 100.5 + apart * index)


def test_seeds_that_share_a_folder_are_not_joined_end_to_end():
    write_flat("ppo_seed", apart=10)
    assert "Give each run a folder" in refusal("report", LOGS)
    # The environments of one run.
    write_flat("ppo_seed", apart=0.25)
    assert found("episodes") == [[6]]


def test_other_files_that_follow_each_other_are_joined_with_a_warning():
    write_flat("", apart=10)
    assert "one after another" in report(OUT, LOGS)[1]
