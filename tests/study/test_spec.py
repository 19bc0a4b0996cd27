import errno
import os
import re
import shlex
from pathlib import Path

import pytest
import submitit

from sb3_attention.study import checkpoint, slurm
from sb3_attention.study.job import Job
from sb3_attention.study.local import Pool, worker_env
from sb3_attention.study.plan import plan
from sb3_attention.study.spec import STUDIES, load_study
from tests.commands import cli, python, refusal


def written(text, encoding="utf-8"):
    Path("s.yml").write_bytes(text.encode(encoding))
    return Path("s.yml")


@pytest.mark.slow
@pytest.mark.parametrize(
    "name, runs, steps",
    [("asf-atari", 522, 20e6), ("self-attention-atari", 210, 40e6), ("asf-lunarlander", 15, 1e6), ("quick", 6, 20480)],
)
def test_the_shipped_studies(name, runs, steps):
    jobs = plan(load_study(STUDIES[name]), Path("logs"), build_models=False)
    assert len({job.folder for job in jobs}) == runs and {job.end for job in jobs} == {steps}


@pytest.mark.parametrize("stop_at", [None, 30_000_000])
def test_another_length_replaces_a_shipped_studys_own_stop(stop_at):
    assert load_study(STUDIES["asf-atari"], n_timesteps=40_000_000, stop_at=stop_at).stop_at == stop_at


CLEAN = """policies: [state-attention]
envs: [MsPacmanNoFrameskip-v4]
seeds: [3]
n_timesteps: 1000000
hyperparams: {ent_coef: 0.02}
"""


@pytest.mark.parametrize(
    "text, encoding",
    [
        ("policies: State_Attention\nenvs: MsPacman\nseeds: 3\nn_timesteps: 1e6\nhyperparams: {ent_coef: 2e-2}", "utf-8"),
        (CLEAN.replace("1000000", "1_000_000").replace("\n", "\r\n").replace("MsPac", "mspac"), "utf-8-sig"),
        (CLEAN.replace("1000000", "'1.0E6'").replace("[3]", "['3']") + "algo: PPO\nzoo_args:\nconf:\n", "utf-16"),
    ],
)
def test_files_as_people_type_them(text, encoding):
    assert plan(load_study(written(text, encoding)), Path(), build_models=False) == plan(
        load_study(written(CLEAN)), Path(), build_models=False
    )


@pytest.mark.parametrize(
    "line, message",
    [
        ("seed: 1", "Did you mean 'seeds'"),
        ("seeds: [1, 1.0]", "1 more than once"),
        ("seeds: 0-2", "whole numbers"),
        ("n_timesteps: 1,000", "whole numbers"),
        ("seeds: 0\nseeds: 1", "'seeds' more than once"),
        ("policies: [asf, ASF]", "label of its own"),
        ("policies: [asff]", "Did you mean 'asf'"),
        ("policies: []", "at least one"),
        ("policies: [{policy: asf, label: ../x}]", "cannot name a folder"),
        ("policies: [{policy: asf, kwargs: {}}]", "Did you mean 'policy_kwargs'"),
        ("policies: [asf, san]", "san on CartPole-v1: Self-attention needs an image"),
        ("policies: [mine.Policy]", "No module named 'mine'"),
        ("envs: [MsPacmen]", "Did you mean 'MsPacman'"),
        ("envs: [Pong, PongNoFrameskip-v4]", "more than once"),
        ("hyperparams: {ent_cof: 1}", "ent_cof"),
        ("hyperparams: {n_envs: 0}", "Cannot train on CartPole-v1"),
        ("policies: {policy: asf, label: 0.10}", "in quotes"),
        ("hyperparams: [a]", "'key: value'"),
        ("zoo_args: --seed 3", "cannot hold --seed"),
        ("zoo_args: [--colour]", "unrecognized arguments: --colour"),
        ("hyperparams: &a {b: *a}", "at most 20,000 values"),
        ("seeds: [", "line 3"),
        ("seeds:\xa01\nalgo: ppo", "no-break space"),
        ("seeds: " + "[" * 60 + "]" * 60, "at most 50 levels"),
    ],
)
def test_a_study_is_checked_whole_before_anything_starts(line, message):
    base = [each for each in ("policies: asf", "envs: CartPole-v1") if each[:5] != line[:5]]
    assert message in refusal("study", written("\n".join([*base, line])))
    assert [path.name for path in Path().iterdir()] == ["s.yml"]


def test_a_label_from_a_mac_or_a_web_page():
    study = load_study(written("{policies: {policy: asf, label: Zoe\u0308\xa0asf}, envs: a}"))
    assert study.policies[0].label == "Zoë asf"


def test_numbers_keep_the_type_that_their_use_needs():
    text = "{policies: asf, envs: CartPole-v1, hyperparams: {batch_size: 1e2, gamma: '0.9'}, zoo_args: [--eval-freq, 1e4]}"
    (job,) = plan(load_study(written(text)), Path(), build_models=False)
    assert repr((job.settings["batch_size"], job.settings["gamma"], job.argv[:2])) == "(100, 0.9, ['--eval-freq', '10000'])"


def test_a_damaged_checkpoint_costs_nothing_else():
    for name in ("checkpoint.zip", "best_model.zip"):
        Path(name).write_text("PK")
    with pytest.raises(ValueError, match=r"checkpoint\.zip is damaged"):
        checkpoint.roll_back(Job("asf", "CartPole-v1", 0, Path(), [], {}, {}))
    assert Path("best_model.zip").exists()


def test_flags_narrow_a_dry_run(monkeypatch, capsys):
    monkeypatch.setattr("sb3_attention.study.estimate.measure_speed", lambda *_: 100)
    cli("study", "asf-atari", "--envs", "Pong", "Alien", "--policies", "ASF", "--seeds", 4, "-n", "1e5", "--dry-run")
    out = capsys.readouterr().out
    # Twelve bytes for each of 5.2 million parameters, twice.
    assert "2 run(s), 200,000 steps in all. Still to finish: 2, needing about 12" in out
    assert "logs/asf-atari/asf/ppo/AlienNoFrameskip-v4_5" in out and out.count("asf on Atari: 100 steps") == 1
    assert list(Path().iterdir()) == []


def test_threads_and_gpus_are_shared_out(monkeypatch):
    monkeypatch.setattr("torch.get_num_threads", lambda: 8)
    monkeypatch.setattr("torch.cuda.device_count", lambda: 2)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5,7")
    shares = [worker_env(slot, 3) for slot in range(3)]
    assert [(env["OMP_NUM_THREADS"], env["CUDA_VISIBLE_DEVICES"]) for env in shares] == [("2", "5"), ("2", "7"), ("2", "5")]


@pytest.mark.slow
def test_a_worker_gets_its_threads_whatever_is_set(monkeypatch):
    monkeypatch.setattr("torch.get_num_threads", lambda: 2)
    monkeypatch.setenv("MKL_NUM_THREADS", "2")
    assert python("-c", "import torch; print(torch.get_num_threads())", env=worker_env(0, 2)).stdout == "1\n"


def test_a_named_device_keeps_its_meaning(monkeypatch):
    (job,) = plan(
        load_study(written("{policies: asf, envs: CartPole-v1, zoo_args: --device cuda:1}")), Path(), build_models=False
    )
    seen = []

    def start(*_, env, **__):
        seen.append(env["CUDA_VISIBLE_DEVICES"])
        raise KeyboardInterrupt

    monkeypatch.setattr("torch.cuda.device_count", lambda: 2)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5,7")
    monkeypatch.setattr("subprocess.Popen", start)
    with pytest.raises(KeyboardInterrupt):
        Pool([job], 1, print).run(print)
    assert seen == ["5,7"]


@pytest.mark.parametrize("number", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_a_file_system_without_flock_is_refused(monkeypatch, number):
    def flock(*_):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr("fcntl.flock", flock)
    assert "has no flock" in refusal("study", "quick", "--dry-run")
    assert list(Path().iterdir()) == []


def test_a_dry_run_shows_what_sbatch_would_get(capsys):
    words = ["partition=gpu", "time=2:00:00", "gpus=1", "mem=16G", "comment=a b", "setup=module load cuda"]
    cli("study", "quick", "--dry-run", "--jobs", 3, "--slurm", *words)
    out = capsys.readouterr().out
    shown = shlex.split(next(line for line in out.splitlines() if line.startswith("sbatch options")))[2:]
    script = submitit.slurm.slurm._make_sbatch_string("true", "logs", **slurm.parse_options(words))
    given = [shlex.split(line)[1] for line in script.splitlines() if line.startswith("#SBATCH")]
    assert set(shown) == {flag for flag in given if not re.match("--(output|nodes|open-mode|wckey)", flag)}
    assert "At most 3 run(s)" in out and "module load cuda" in out


@pytest.mark.parametrize("text, minutes", [("90", 90), ("1:30", 2), ("12:00:00", 720), ("1-2", 1560), ("2-0:30", 2910)])
def test_slurm_times(text, minutes):
    assert slurm.parse_options([f"time={text}"])["time"] == minutes


@pytest.mark.parametrize("word", ["gpu", "time=soon", "partition=a\nrm x", "array=1-3", "cpus=many"])
def test_slurm_refusals(word):
    assert "--slurm" in refusal("study", "quick", "--slurm", word)
