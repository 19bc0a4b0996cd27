"""What benchmark_results shows follows from its data."""

import runpy

import pandas as pd
import pytest
import yaml
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

from sb3_attention import load_agent
from sb3_attention.explain import attention
from sb3_attention.report import read_runs
from sb3_attention.zoo.expressions import as_dict
from tests.commands import ROOT, cli, needs_box2d

RESULTS = ROOT / "benchmark_results"


def assert_same(made, published, *names):
    for name in names:
        assert (made / name).read_text(encoding="utf-8") == (published / name).read_text(encoding="utf-8")


@pytest.mark.slow
@pytest.mark.parametrize("source", ["asf", "self-attention", "zoo"])
def test_published_tables_are_the_commands(source, tmp_path):
    cli("report", "--published", source, "-o", tmp_path)
    assert_same(tmp_path, RESULTS / "published" / source, "report.md")


@pytest.mark.slow
@needs_box2d
def test_the_shipped_agent_lands():
    model = PPO.load(RESULTS / "lunarlander/agent/LunarLander-v3.zip")
    # Gymnasium counts 200 as solved.
    assert evaluate_policy(model, make_vec_env("LunarLander-v3", 5, seed=0), 10)[0] > 200


def test_the_shipped_token_agent_names_the_nearest_kind():
    model = PPO.load(RESULTS / "tokens/agent/NearestKind-v0.zip")
    assert evaluate_policy(model, make_vec_env("sb3_attention.envs:NearestKind-v0", 10, seed=0), 100)[0] > 0.9
    assert model.num_timesteps == 100_352


@pytest.mark.slow
def test_the_shipped_memory_agent_recalls():
    model, env = load_agent(RESULTS / "memory/agent", render=False)
    assert evaluate_policy(model, env, 10)[0] > 0.95


@pytest.mark.slow
def test_the_shipped_driver_attends_mostly_to_its_own_car():
    model, env = load_agent(RESULTS / "intersection/agent", render=False)
    env.seed(0)
    weights = attention(model, env.reset())["queries"]
    assert weights.shape == (1, 3, 15) and weights[..., 0].min() > 0.8 and model.num_timesteps == 50_000


@pytest.mark.filterwarnings("ignore::sb3_attention.report.ReportWarning")
def test_the_transformers_settings_are_those_that_tuning_chose():
    def resolved(entry):
        return {"batch_size": 128, **entry, "policy": None, "policy_kwargs": as_dict(entry["policy_kwargs"])}

    study = runpy.run_path(str(ROOT / "benchmarks/memory_study.py"))
    shipped = yaml.safe_load((ROOT / "hyperparams/transformer.yml").read_text())
    runs = read_runs(RESULTS / "memory/tuning.csv.gz").set_index(["env", "label"]).final_score
    for task in study["TASKS"]:
        best = max(study["SETTINGS"], key=lambda setting: runs[task, f"transformer-{setting}"])
        assert resolved(shipped[task]) == resolved(study["entry"](task, "transformer", best))


@pytest.mark.slow
@pytest.mark.parametrize("policy", ["action-queries", "asf", "san"])
def test_the_pong_agents_see(policy):
    model, env = load_agent(RESULTS / "pong/agents" / policy, render=False)
    model.set_random_seed(0)
    obs, lead = env.reset(), 0
    for _ in range(400):
        obs, reward, _, _ = env.step(model.predict(obs)[0])
        lead += reward[0]
    # A blind player falls about 10 points behind in as many steps.
    assert lead > -2


@pytest.mark.slow
def test_the_mspacman_agent_ends_the_main_command_and_sees():
    model, env = load_agent(RESULTS / "mspacman/agent", render=False)
    assert model.num_timesteps == 10_000_384
    assert round(read_runs(RESULTS / "mspacman/main-command.csv.gz").final_score[0]) == 1959
    model.set_random_seed(0)
    # A blind player scores about 700 at best.
    assert evaluate_policy(model, env, 2, deterministic=False)[0] > 1000


@pytest.mark.slow
@pytest.mark.parametrize(
    "experiment", [str(each.parent.relative_to(RESULTS)) for each in sorted(RESULTS.rglob("episodes.csv.gz"))]
)
def test_our_tables_follow_from_the_episodes(experiment, tmp_path):
    paper = ["--published", (RESULTS / experiment).name] if experiment.startswith("papers") else []
    cli("report", RESULTS / experiment / "episodes.csv.gz", *paper, "-o", tmp_path)
    assert_same(tmp_path, RESULTS / experiment, "report.md", "runs.csv")


@pytest.mark.parametrize("label", ["bfloat16", "float32", "stock"])
def test_the_counts_of_freeways_first_points_follow_from_the_episodes(label):
    page = (RESULTS / "papers/README.md").read_text(encoding="utf-8").splitlines()
    (row,) = [line for line in page if line.startswith(f"| `{label}` |")]
    episodes = pd.read_csv(RESULTS / "papers/first-point.csv.gz")
    runs = [run.score for _, run in episodes[episodes.label == label].groupby("seed")]
    assert all(scores.any() or len(scores) == 160 for scores in runs)
    early, late = (sum(scores.head(games).any() for scores in runs) for games in (32, 160))
    assert row.endswith(f"| {early} of {len(runs)} | {late} of {len(runs)} |")
