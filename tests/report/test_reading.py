import shutil

import numpy as np
import pytest
from stable_baselines3.common.monitor import load_results

from sb3_attention.runs.reading import read_run
from tests.commands import ROOT, refusal
from tests.report.logs import column, report, write_monitor, write_run

ZOO_RUNS = ROOT.parent / "shared/zoo-runs"

pytestmark = pytest.mark.usefixtures("without_plots")


@pytest.mark.skipif(not ZOO_RUNS.exists(), reason="needs the logs of the zoo's published agents")
def test_the_zoos_published_logs(tmp_path):
    rows, text = report(tmp_path, ZOO_RUNS, "--published", "zoo")
    table = [line.strip("|\n").replace(",", "").split("|") for line in (ZOO_RUNS / "README.md").read_text().splitlines()]
    table = [cells for cells in table if cells[0].startswith((" ppo", " a2c"))]
    assert len(rows) == len(table) == 7
    for name, episodes, frames, *scores in table:
        algo, game = name.split()
        (row,) = [row for row in rows if row["algo"] == algo and row["env"].startswith(game)]
        assert (row["policy"], int(row["episodes"])) == ("baseline", int(episodes))
        assert int(row["steps"]) == int(frames) // (1 if "Lunar" in game else 4)
        found = [float(row[name]) for name in ("final_score", "learning_speed", "max_score")]
        assert found == pytest.approx([float(score) for score in scores], abs=0.0051)
    assert "too few seeds" in text


@pytest.mark.slow
def test_a_real_run_reads_as_sb3_reads_it(trained):
    folder = trained("asf", "Quadrants-v0", "n_envs:3")
    run, theirs = read_run(folder, []), load_results(folder)
    assert (run.algo, run.policy, run.env, run.seed, run.length) == ("ppo", "asf", "Quadrants-v0", 0, 48)
    assert run.scores.tolist() == theirs.r.tolist() and run.steps.tolist() == theirs.l.cumsum().tolist()


def test_files_merge_by_their_own_clocks_and_frames_become_steps(tmp_path):
    write_monitor(tmp_path / "0.monitor.csv", [(1, 40, 1), (3, 80, 9)], 100, "PongNoFrameskip-v4")
    write_monitor(tmp_path / "1.monitor.csv", [(2, 402, 0.5)], 105, "PongNoFrameskip-v4")
    run = read_run(tmp_path, [])
    assert run.scores.tolist() == [1, 2, 3] and run.steps.tolist() == [10, 110, 130]


@pytest.mark.parametrize("clock", [300, 50], ids=["one clock", "a machine whose clock is behind"])
def test_episodes_after_a_resume_count_from_its_step(tmp_path, clock):
    # At each checkpoint some steps belong to games that never end. Between steps 100 and 150, no game ends.
    write_monitor(tmp_path / "until-100.0.monitor.csv", [(1, 120, 1)], 100, "PongNoFrameskip-v4")
    write_monitor(tmp_path / "until-100.1.monitor.csv", [(2, 160, 2)], 100, "PongNoFrameskip-v4")
    write_monitor(tmp_path / "until-150.0.monitor.csv", [], 150, "PongNoFrameskip-v4")
    write_monitor(tmp_path / "until-1000.0.monitor.csv", [(3, 40, 1), (4, 80, 2)], 200, "PongNoFrameskip-v4")
    write_monitor(tmp_path / "0.monitor.csv", [(5, 20, 1)], clock, "PongNoFrameskip-v4")
    run = read_run(tmp_path, [])
    assert run.scores.tolist() == [1, 2, 3, 4, 5] and run.steps.tolist() == [30, 70, 160, 180, 1005]


@pytest.mark.parametrize("before, steps", [([], [110]), ([(1, 104, 1)], [104, 114])], ids=["no episode", "no-op starts"])
def test_a_resume_never_takes_steps_back(tmp_path, before, steps):
    write_monitor(tmp_path / "until-100.0.monitor.csv", before, 100)
    write_monitor(tmp_path / "0.monitor.csv", [(2, 10, 1)], 200)
    assert read_run(tmp_path, []).steps.tolist() == steps


def test_the_wrappers_own_frame_skip(tmp_path):
    wrapper = [{"stable_baselines3.common.atari_wrappers.AtariWrapper": {"frame_skip": 2}}]
    assert read_run(write_run(tmp_path, [1], env="PongNoFrameskip-v4", env_wrapper=wrapper), []).steps.tolist() == [20]


@pytest.mark.parametrize(
    "change, noted",
    [
        (lambda text: text.replace("\n", "\r\n"), False),
        (lambda text: text.replace("\n", "\r\r\n"), False),
        (lambda text: "\ufeff" + text, False),
        (lambda text: "\n" + text.replace("\n", "\n\n"), False),
        (lambda text: text.rstrip(), False),
        (lambda text: text.replace("r,l,t", "r, l, t"), False),
        (lambda text: text.replace("r,l,t", "r,l,t,is_success").replace(".5\n", '.5,"a,b"\n'), False),
        (lambda text: text.replace("30.5", "1.5"), False),
        (lambda text: text.replace("r,l,t", "r,l,t,x").replace("30.5\n", '30.5,"(1,'), False),
        (lambda text: text + "7", True),
        (lambda text: text + "7.0,1", True),
        (lambda text: text + "7.0,12,", True),
        (lambda text: text + "7.0,12,4", True),
        (lambda text: text + "nan,12,40\n", True),
    ],
)
def test_files_as_they_are_found(tmp_path, change, noted):
    path = write_monitor(tmp_path / "é x/monitor.csv", [(1.0, 10, 10.5), (-2.0, 20, 20.5), (3.0, 30, 30.5)])
    path.write_bytes(change(path.read_text()).encode())
    notes = []
    run = read_run(path.parent, notes)
    assert run.scores.tolist() == [1, -2, 3] and run.steps.tolist() == [10, 30, 60] and bool(notes) == noted


def test_what_cannot_be_read_is_named_and_stops_nothing(tmp_path):
    logs = tmp_path / "logs"
    good = write_run(logs, [1, 2])
    write_monitor(good / "1.monitor.csv", [])
    (good / "2.monitor.csv").write_bytes(b"\xff\xfe\x00")
    (good / "3.monitor.csv").touch()
    (good / "evaluation.json").write_text("{")
    np.savez(good / "evaluations.npz", timesteps=[1], results=np.array([{}]))
    (write_run(logs, [5], seed=1) / "CartPole-v1/args.yml").write_text("a: [")
    write_run(logs, [], seed=2)
    (logs / "episodes.csv.gz").write_text("no")
    rows, text = report(tmp_path / "out", logs)
    assert column(rows, "final_score", float) == [1.5]
    for name in ["2.monitor.csv: 'utf-8'", "3.monitor.csv: it lacks", "evaluation.json", ".npz"]:
        assert name in text
    assert "1.monitor.csv" not in text
    assert all(words in text for words in ["args.yml", "_3 has no finished", "episodes.csv.gz: Not a gzip", "fewer than 100"])


def test_nothing_in_a_log_is_run(tmp_path):
    folder, canary = write_run(tmp_path / "logs", [1]), tmp_path / "canary"
    (folder / "CartPole-v1/config.yml").write_text(
        f"policy: MlpPolicy\na: !!python/object/apply:os.mkdir ['{canary}']\nb: !!python/name:os.system ''\n"
        f"policy_kwargs: __import__('os').mkdir('{canary}')\nc: !!python/tuple [1, 2]"
    )
    assert column(report(tmp_path / "out", folder)[0], "policy") == ["baseline"] and not canary.exists()


def test_a_run_counts_once(tmp_path):
    logs = tmp_path / "logs"
    folder = write_run(logs, [1, 2, 3])
    shutil.copytree(folder, logs / "backup")
    (logs / "loop").symlink_to(logs)
    report(logs / "old report", logs)
    assert len(report(tmp_path / "out", logs, logs, folder / ".." / folder.name)[0]) == 1


def ours(name, policy_kwargs):
    return dict(policy_class=f"sb3_attention.{name}", policy_kwargs=policy_kwargs)


@pytest.mark.parametrize(
    "config, policy",
    [
        (dict(policy_class="sb3_attention.SSANPolicy"), "ssan"),
        (dict(policy_class="MlpLstmPolicy"), "baseline"),
        (dict(policy_class="mine.Policy"), "mine.Policy"),
        (dict(policy_kwargs="dict(features_extractor_class=mine.ResNet)"), "ResNet"),
        (
            dict(
                policy_kwargs="dict(features_extractor_class=SelfAttentionCNN, features_extractor_kwargs=dict(variant='psan'))"
            ),
            "psan",
        ),
        (ours("DQNASFPolicy", "dict(features_extractor_kwargs=dict(variant='san'))"), "san-asf"),
        (ours("SANPolicy", {"features_extractor_kwargs": {"variant": "sadn"}}), "sadn"),
        (ours("BaselinePolicy", "dict(features_extractor_kwargs={'variant': 'PSAN'})"), "psan"),
        (ours("SANASFPolicy", {"per_action": False}), "san-state-attention"),
        (ours("StateAttentionPolicy", {"per_action": True}), "asf"),
        (ours("ASFPolicy", {"features_extractor_class": "sb3_attention.SelfAttentionCNN"}), "san-asf"),
        (ours("DQNTunedPolicy", {"features_extractor_class": "sb3_attention.SelfAttentionCNN"}), "san"),
        (ours("ASFPolicy", "dict(features_extractor_class=mine.ResNet)"), "ResNet-asf"),
    ],
)
def test_the_policy_comes_from_the_records(tmp_path, config, policy):
    assert read_run(write_run(tmp_path, [1], **config), []).policy == policy


def test_different_methods_are_never_seeds(tmp_path):
    logs = tmp_path / "logs"
    for seed, (policy, rate) in enumerate([(None, 0.1), (None, 0.1), ("asf", 0.1), ("asf", 0.2)]):
        write_run(logs, [seed], policy, seed=seed, learning_rate=rate)
    write_run(logs, [9], env="Acrobot-v1", learning_rate=0.5)
    rows, text = report(tmp_path / "out", logs)
    assert column(rows, "label") == ["baseline"] * 3 + ["asf (learning_rate=0.1)", "asf (learning_rate=0.2)"]
    assert text.count("Warning") == 1 and "0.2) and baseline differ in more than the policy: learning_rate" in text
    assert len(set(column(report(tmp_path / "out", f"a=b={logs}")[0], "label"))) == 3


def test_bare_folders_are_labelled_by_their_names(tmp_path):
    for index, name in enumerate(["a/seed_0", "a/seed_1", "b_seed3", "b_seed4", "lr_1", "lr_2", "c/CartPole-v1/0"]):
        write_monitor(tmp_path / "logs" / name / "monitor.csv", [(index, 5, 1)])
    rows, _ = report(tmp_path / "out", tmp_path / "logs")
    assert column(rows, "label") == ["a", "a", "b", "b", "c", "lr_1", "lr_2"]
    assert column(rows, "seed")[:4] == ["0", "1", "3", "4"]
    rows, _ = report(tmp_path / "out", f"mine={tmp_path}/logs/lr_1", f"mine={tmp_path}/logs/lr_2")
    assert column(rows, "label") == ["mine", "mine"]


def test_one_odd_run_does_not_split_a_method_on_other_environments(tmp_path):
    for seed in range(2):
        write_run(tmp_path / "logs", [seed], seed=seed, learning_rate=0.1)
        write_run(tmp_path / "logs", [seed], env="Acrobot-v1", seed=seed, learning_rate=0.2)
    write_run(tmp_path / "logs", [5], seed=2, learning_rate=0.3)
    assert column(report(tmp_path / "out", tmp_path / "logs")[0], "label") == ["baseline"] * 4 + [
        "baseline (learning_rate=0.3)"
    ]


@pytest.mark.parametrize(
    "names, labels",
    [
        (["batch/64", "batch/128"], ["batch/128", "batch/64"]),
        (["h/1/seed_0", "h/2/seed_0"], ["h/1", "h/2"]),
        (["a/seed_0/logs/train", "a/seed_1/logs/train"], ["a/logs/train"] * 2),
    ],
)
def test_numbers_in_paths(tmp_path, names, labels):
    for index, name in enumerate(names):
        write_monitor(tmp_path / "logs" / name / "monitor.csv", [(index, 5, 1)])
    assert column(report(tmp_path / "out", tmp_path / "logs")[0], "label") == labels


def test_bare_folders_with_copies_strangers_and_no_environment(tmp_path):
    logs, rows = tmp_path / "logs", [(1, 8, 1), (2, 8, 2)]
    for name in ("a/run1/0.", "a/run2/0.", "b/asf.", "b/baseline."):
        write_monitor(logs / f"{name}monitor.csv", rows, env="PongNoFrameskip-v4")
    write_monitor(logs / "a/run1/eval.monitor.csv", [(7, 8, 1.5)], env="PongNoFrameskip-v4")
    (logs / "a/run1/conf").mkdir()
    (logs / "a/run1/conf/config.yml").write_text("a: 1")
    for env in ("Acrobot-v1", "CartPole-v1"):
        write_monitor(logs / "c" / env / "monitor.csv", rows, env="None")
    rows, text = report(tmp_path / "out", logs)
    found = [(row["label"], row["env"][:4], row["steps"]) for row in rows]
    assert found == [("a", "Pong", "4"), ("c", "Acro", "16"), ("c", "Cart", "16")]
    assert all(
        words in text
        for words in ("run1/eval holds the evaluation episodes", "look like different runs", "repeats the episodes")
    )


def test_the_only_copy_of_a_run_is_not_overwritten(tmp_path):
    report(tmp_path / "out", write_run(tmp_path / "old", [7]))
    shutil.rmtree(tmp_path / "old")
    report(tmp_path / "out", tmp_path / "out")
    assert "earlier-1.csv.gz" in report(tmp_path / "out", write_run(tmp_path / "new", [1]))[1]
    assert column(report(tmp_path / "again", tmp_path / "out/earlier-1.csv.gz")[0], "final_score") == ["7.0"]


def test_refusals(tmp_path):
    out = tmp_path / "out"
    assert "does not exist" in refusal("report", tmp_path / "x", "-o", out)
    assert "no monitor files" in refusal("report", tmp_path, "-o", out)
    write_run(tmp_path, [1], "asf")
    assert "The labels are: asf" in refusal("report", tmp_path, "--baseline", "ppo", "-o", out)
    assert "before 1,000" in refusal("report", tmp_path, "--steps", "1e3", "-o", out)
    assert not out.exists()
