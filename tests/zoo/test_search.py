"""`-optimize`, and training from what it finds."""

from pathlib import Path

import optuna
import pytest
import yaml
from rl_zoo3.exp_manager import ExperimentManager
from sqlalchemy import Engine, event

import tests.envs  # noqa: F401
from sb3_attention import load_agent
from sb3_attention.policies.resolve import policy_name
from tests.commands import cli, refusal

SEARCH = ["-optimize", "--no-optim-plots", "--sampler", "random", "--seed", 0, "-n", 64]
STORAGE = ["--storage", "sqlite:///search.db", "--study-name", "s"]


@pytest.fixture(autouse=True)
def without_waiting_for_the_disk():
    """SQLite would wait after each value that a trial samples."""

    def on_connect(connection, _):
        connection.execute("PRAGMA synchronous=OFF")

    event.listen(Engine, "connect", on_connect)
    yield
    event.remove(Engine, "connect", on_connect)


@pytest.fixture
def trials(monkeypatch):
    """The model of each trial, none of which trains. The second scores best."""
    models = []

    def learn(model, steps, callback=(), **_):
        models.append(model)
        for each in callback:
            each.last_mean_reward = float(len(models) == 2)

    for name in ("ppo.PPO", "dqn.DQN", "td3.TD3"):
        monkeypatch.setattr(f"stable_baselines3.{name}.learn", learn)
    monkeypatch.setattr(ExperimentManager, "learn", lambda *_: None)
    return models


def conf(env, **entry):
    Path("c.yml").write_text(yaml.safe_dump({env: {"policy": "MlpPolicy", "n_timesteps": 1, **entry}}))
    return ["--env", env, "-conf", "c.yml"]


@pytest.mark.parametrize(
    "kwargs", [{"gate_activation": "sigmoid", "ortho_init": False}, "dict(gate_activation='sigmoid', ortho_init=False)"]
)
@pytest.mark.slow
def test_trials_keep_the_files_options_and_sample_the_others(trials, kwargs):
    cli("train", "--policy", "asf", *conf("CartPole-v1", policy_kwargs=kwargs), *SEARCH, "--n-trials", 5)
    policies = [model.policy for model in trials]
    assert {(policy_name(policy), policy.gate_activation, policy.ortho_init) for policy in policies} == {
        ("asf", "sigmoid", False)
    }
    assert len({policy.diversity_coef for policy in policies}) > 1 and len({str(policy.net_arch) for policy in policies}) > 1


@pytest.mark.parametrize(
    "algo, env, name, sampled",
    [
        ("ppo", "CartPole-v1", "baseline", set()),
        ("ppo", "CartPole-v1", "state-attention", {"gate_activation"}),
        ("ppo", "Quadrants-v0", "psan", {"inner_channels", "scale"}),
        ("ppo", "DictChoices-v0", "san", {"inner_channels", "scale", "zero_init"}),
        (
            "ppo",
            "Quadrants-v0",
            "san-asf",
            {"gate_activation", "gate_over", "diversity_coef", "inner_channels", "scale", "zero_init"},
        ),
        ("dqn", "Quadrants-v0", "sadn", {"inner_channels", "scale", "zero_init"}),
        ("td3", "Pendulum-v1", "asf", {"gate_activation"}),
    ],
)
@pytest.mark.slow
def test_the_best_trial_can_be_trained_from(trials, algo, env, name, sampled):
    base = ["train", "--algo", algo, "--policy", name, "--eval-freq", -1]
    file = conf(env, policy_kwargs="dict(optimizer_class=th.optim.RMSprop)", **({"buffer_size": 16} if algo != "ppo" else {}))
    cli(*base, *file, *SEARCH, "--n-trials", 3, *STORAGE)
    ours = {"gate_activation", "gate_over", "diversity_coef", "inner_channels", "scale", "zero_init"}
    assert optuna.load_study(storage=STORAGE[1], study_name="s").best_params.keys() & ours == sampled

    def described(model):
        blocks = [module.scale for module in model.policy.modules() if hasattr(module, "f1")]
        options = [getattr(model.policy, option, None) for option in ("gate_activation", "gate_over", "diversity_coef")]
        return (
            str(model.policy),
            policy_name(model.policy),
            blocks,
            options,
            model.policy.optimizer_class,
            model.gamma,
            model.batch_size,
            repr(model.action_noise),
        )

    assert {policy_name(model.policy) for model in trials} == {name}
    cli(*base, "--env", env, "-conf", f"logs/{name}/{algo}/{env}_1/best.yml", "-f", "best")
    assert described(load_agent("best")[0]) == described(trials[1])
    cli(*base, *file, *STORAGE, "--trial-id", 0, "-f", "first")
    assert described(load_agent("first")[0]) == described(trials[0])


def test_a_search_without_policy_keeps_the_files_network(trials):
    kwargs = "dict(features_extractor_class=__import__('sb3_attention').SelfAttentionCNN)"
    cli("train", *conf("Quadrants-v0", policy="CnnPolicy", policy_kwargs=kwargs), *SEARCH, "--n-trials", 1)
    assert policy_name(trials[0].policy) == "san"


@pytest.mark.slow
def test_a_finished_search_gives_its_best_again(trials):
    for _ in range(2):
        cli("train", "--policy", "asf", *SEARCH, *STORAGE, "--max-total-trials", 2)
    first, second = (path.read_text() for path in Path("logs").rglob("best.yml"))
    assert first == second and len(trials) == 2
    assert "has no trial 9" in refusal("train", "--policy", "asf", *STORAGE, "--trial-id", 9)


def test_a_trial_needs_its_storage():
    assert "--storage" in refusal("train", "--policy", "asf", "--trial-id", 3)


@pytest.mark.slow
def test_a_real_search(short_trials, capsys):
    flags = ["--n-trials", 2, "--optimization-log-path", "trials", "-params", "n_envs:1"]
    cli("train", "--algo", "a2c", "--policy", "asf", *SEARCH, *flags)
    assert policy_name(load_agent("trials/trial_0/best_model.zip", "CartPole-v1")[0].policy) == "asf"
    assert "-conf logs/asf/a2c/CartPole-v1_1/best.yml" in capsys.readouterr().out
