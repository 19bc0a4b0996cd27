"""Studies on the papers' hyperparameters."""

from pathlib import Path

import pytest
import yaml

from sb3_attention.hyperparams_path import CONFS
from sb3_attention.report import read_runs
from sb3_attention.study.description import describe_job, settings_of
from sb3_attention.study.results import write_results
from sb3_attention.study.running import prepare
from tests.report.logs import write_run

CALLBACK = "sb3_attention.BaselinesValueLoss"
# What the first two releases recorded for a run of asf-atari.
FIRST_SETTINGS = {
    **dict(batch_size=256, clip_range="lin_0.1", clip_range_vf="lin_0.1", ent_coef=0.01, frame_stack=4, gae_lambda=0.95),
    **dict(gamma=0.99, learning_rate="lin_2.5e-4", max_grad_norm=0.5, n_envs=8, n_epochs=4, n_steps=128, vf_coef=0.25),
    **dict(env_wrapper=["stable_baselines3.common.atari_wrappers.AtariWrapper"], n_timesteps=20_000_000, policy="asf"),
}


def jobs_of(study, *policies, seed=0):
    return prepare(study, Path("logs"), envs=["Pong"], policies=list(policies), seeds=[seed], check=False).jobs


def begun(conf, game="Pong", policy="asf", **record):
    folder = write_run(Path("logs", policy), range(5), policy, f"{game}NoFrameskip-v4", args={"conf_file": str(conf)})
    (folder / "study-run.yml").write_text(yaml.safe_dump({"format": 1, "label": policy, "state": "finished", **record}))


def test_asf_trains_as_the_authors_code_does():
    jobs = jobs_of("asf-atari", "baseline", "state-attention", "asf", "san-asf", "tests.zoo.nets.Wide")
    assert {(job.total, job.end, job.settings["callback"]) for job in jobs} == {(22_000_000, 20_000_000, CALLBACK)}
    assert [job.settings.get("policy_kwargs") for job in jobs] == [None, None, *[{"diversity_coef": 0.1}] * 2, None]


def test_self_attention_has_the_value_loss():
    (job,) = jobs_of("self-attention-atari", "san")
    assert (job.total, job.end, job.settings["callback"]) == (40_000_000, 40_000_000, CALLBACK)


@pytest.mark.parametrize("seed", [0, 1])
def test_a_study_that_began_under_the_first_settings_goes_on_under_them(seed):
    begun("/an/old/install/hyperparams/asf.yml", settings=FIRST_SETTINGS)
    (job,) = jobs_of("asf-atari", "asf", seed=seed)
    job.check_unchanged()
    assert job.settings == FIRST_SETTINGS == settings_of(describe_job(job))


@pytest.mark.parametrize(
    "conf, record", [("mine.yml", {}), (CONFS["asf"], {"state": "failed"}), (CONFS["asf"], {"conf_version": 2})]
)
def test_other_runs_in_its_folder_do_not_hold_a_study_back(conf, record):
    begun(conf, "Alien", **record)
    assert jobs_of("asf-atari", "asf")[0].settings["callback"] == CALLBACK


def test_the_two_value_losses_are_two_methods():
    write_run(Path("logs"), range(100), "asf")
    write_run(Path("logs"), range(100), "asf", seed=1, callback=CALLBACK)
    with pytest.warns(UserWarning):
        assert sorted(read_runs("logs").label) == ["asf (value_loss=baselines)", "asf (value_loss=default)"]


def test_the_diversity_term_is_part_of_the_policy():
    write_run(Path("logs"), range(100), "baseline")
    write_run(Path("logs"), range(100), "asf", policy_kwargs={"diversity_coef": 0.1})
    with pytest.warns(UserWarning) as notes:
        read_runs("logs", steps=500)
    assert not [note for note in notes if "more than the policy" in str(note.message)]


@pytest.mark.parametrize(
    "conf, policy, figure", [("asf", "asf", "33.5"), ("self-attention", "san", "33.9"), (None, "asf", None)]
)
def test_the_report_has_the_papers_figures(conf, policy, figure, monkeypatch):
    monkeypatch.setattr("sb3_attention.report.measured.Measured.sections", lambda _: [])
    for game in ("Freeway", "MsPacman"):
        begun(CONFS.get(conf, ""), game, policy)
    write_results(Path("logs"))
    lines = Path("logs/report/report.md").read_text().splitlines()
    freeway, mspacman = ([line for line in lines if line.startswith(f"| {game}")] for game in ("Freeway", "MsPacman"))
    if figure is None:
        assert freeway == []
    else:
        assert (
            figure in freeway[0] and "the zoo published no ppo agent for this game" in freeway[1] and "1,754.4" in mspacman[1]
        )
