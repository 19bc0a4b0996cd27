"""A study trains what was asked for, and goes on with what it began. These runs train in this process."""

import sys
from pathlib import Path

import numpy as np
import pytest
import yaml
from gymnasium.envs.classic_control import CartPoleEnv
from stable_baselines3 import DQN, PPO

from sb3_attention.errors import InputError
from sb3_attention.policies.migrations import as_saved
from sb3_attention.study.running import prepare
from tests.study.helpers import trained

TINY = {"n_envs": 2, "n_steps": 8, "batch_size": 16, "n_epochs": 1}


@pytest.fixture(autouse=True)
def imports_from_the_folder(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)


def prepared(**keys):
    study = {
        "policies": "baseline",
        "envs": "CartPole-v1",
        "n_timesteps": 64,
        "zoo_args": "--eval-freq -1",
        "hyperparams": TINY,
    }
    Path("s.yml").write_text(yaml.safe_dump(study | keys))
    return prepare("s.yml")


@pytest.mark.slow
def test_no_two_runs_share_an_environments_stream(monkeypatch):
    reset, streams = CartPoleEnv.reset, []
    monkeypatch.setattr(CartPoleEnv, "reset", lambda env, seed=None, **_: streams[-1].add(seed) or reset(env, seed=seed))
    streams.append(set())
    zoo_args = "--eval-freq 32 --n-eval-envs 3 --eval-episodes 3"
    for job in prepared(seeds=[0, 1, 2, 2**32 - 1], hyperparams=TINY | {"n_envs": 8}, zoo_args=zoo_args).jobs:
        streams.append(set())
        trained([job])
        assert yaml.unsafe_load((job.folder / "CartPole-v1/args.yml").read_text())["seed"] == job.seed
    seeds = [seed for run in streams[1:] for seed in run - {None}]
    assert len(seeds) == len(set(seeds)) == 32 and max(seeds) < 2**31
    # Seed 0 is the zoo's own.
    assert streams[1] == {*range(8), None}


def test_seeds_that_would_share_streams_are_refused():
    with pytest.raises(InputError, match="seeds 1 and 214742"):
        prepared(seeds=[1, 214_742])


CONF = """
import functools, logging, time
import numpy as np
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.utils import LinearSchedule

SCALE = 1

def named(r):
    return 1 * r  # as it is

def scaled(by):
    return lambda r: by * r

class Timed(BaseCallback):
    def __init__(self, level):
        super().__init__()
        self.level, self.made = level, time.perf_counter()

    def _on_step(self):
        return True

wrapper = {{"gymnasium.wrappers.TransformReward": dict(func={})}}
hyperparams = {{"default": dict(policy="MlpPolicy", n_timesteps=64, callback=Timed(1), env_wrapper=[wrapper])}}
"""


def with_conf(source, conf="reward_conf", **keys):
    sys.modules.pop("reward_conf", None)
    Path("reward_conf.py").write_text(source)
    return prepared(conf=conf, **keys)


@pytest.mark.parametrize(
    "function, old, new",
    [
        ("lambda r: r", "r: r", "r: -100 * r"),
        ("lambda r: SCALE * r", "SCALE = 1", "SCALE = 2"),
        ("lambda r: named(r)", "1 * r", "2 * r"),
        ("lambda r, by=SCALE: by * r", "SCALE = 1", "SCALE = 2"),
        ("scaled(1)", "scaled(1)", "scaled(2)"),
        ("functools.partial(np.multiply, np.float32(1))", "(1))", "(2))"),
        ("LinearSchedule(1, 0, 1)", "(1, 0", "(2, 0"),
        ("lambda r: r * len(hyperparams) * bool(logging.root)", "bool(", "-bool("),
        ("named", "Timed(1)", "Timed(2)"),
    ],
)
def test_a_change_within_a_python_object_is_refused(function, old, new):
    source = CONF.format(function)
    (job,) = with_conf(source).jobs
    job.folder.mkdir(parents=True)
    job.update_record(state="finished", settings=job.settings)
    assert len(with_conf("# A remark.\n" + source.replace("as it is", "so"), seeds=[0, 1]).todo) == 1
    for seeds in ([0, 1], [1]):
        with pytest.raises(InputError, match="other settings"):
            with_conf(source.replace(old, new), seeds=seeds)


def test_a_conf_that_is_given_by_its_path_is_compared_too():
    source = CONF.format("lambda r: SCALE * r")
    (job,) = with_conf(source, "reward_conf.py").jobs
    job.folder.mkdir(parents=True)
    job.update_record(state="finished", settings=job.settings)
    with pytest.raises(InputError, match="other settings"):
        with_conf(source.replace("SCALE * r", "-SCALE * r"), "reward_conf.py")
    # An earlier record of such a file lacks the source.
    earlier = [{"gymnasium.wrappers.TransformReward": {"func": {"object": "<lambda>", "uses": {"SCALE": 1}}}}]
    job.update_record(settings=job.settings | {"env_wrapper": earlier})
    assert with_conf(source, "reward_conf.py").todo == []


def test_training_keeps_freed_memory(monkeypatch):
    calls = []
    monkeypatch.setattr("sb3_attention.zoo.manager.keep_freed_memory", lambda: calls.append(1))
    trained(prepared(n_timesteps=16).jobs)
    assert calls == [1]


def test_a_record_that_has_only_the_objects_names_still_fits():
    (job,) = with_conf(CONF.format("lambda r: r")).jobs
    job.folder.mkdir(parents=True)
    names = {"callback": "Timed", "env_wrapper": [{"gymnasium.wrappers.TransformReward": {"func": "<lambda>"}}]}
    job.update_record(state="finished", settings=job.settings | names)
    job.check_unchanged()


@pytest.mark.slow
def test_another_number_of_evaluation_episodes_is_refused_before_anything_goes():
    (job,) = trained(prepared(stop_at=32, zoo_args="--eval-freq 16 --eval-episodes 2").jobs)
    with pytest.raises(InputError, match="--eval-episodes 2"):
        prepared(zoo_args="--eval-freq 16 --eval-episodes 3")
    trained(prepared(stop_at=48, zoo_args="--eval-freq -1 --eval-episodes 3").jobs)
    trained(prepared(zoo_args="--eval-freq 16 --eval-episodes 2").jobs)
    assert np.load(job.folder / "evaluations.npz")["timesteps"].tolist() == [16, 32, 64]


def test_a_resume_that_cannot_begin_leaves_the_final_model(monkeypatch):
    (job,) = trained(prepared(stop_at=32).jobs)
    (job.folder / "evaluation.json").write_text("{}")
    going_on = prepared().jobs
    monkeypatch.setattr(CartPoleEnv, "__init__", lambda *_: 1 / 0)
    with pytest.raises(InputError, match="ZeroDivisionError"):
        trained(going_on)
    assert PPO.load(job.folder / "CartPole-v1.zip").num_timesteps == 32 and (job.folder / "evaluation.json").exists()
    assert job.stopped_at == 32


def test_a_planned_pause_keeps_the_replay_buffer():
    keys = dict(algo="dqn", hyperparams={"buffer_size": 100_000, "learning_starts": 8, "train_freq": 8, "gradient_steps": 1})
    (job,) = trained(prepared(stop_at=32, **keys).jobs)
    # Whole, the buffer has 4 MB.
    assert job.checkpoint.stat().st_size < 2e6
    trained(prepared(stop_at=48, **keys | {"zoo_args": "--eval-freq -1 --save-replay-buffer"}).jobs)
    model = DQN.load(job.folder / "CartPole-v1.zip")
    model.load_replay_buffer(job.folder / "replay_buffer.pkl")
    assert model.replay_buffer.size() == 48 and "lost_replay_buffer" not in job.record()


@pytest.mark.parametrize("tuned", [{"optimizer_kwargs": {"eps": 0.5}}, "dict(optimizer_kwargs=dict(eps=0.5))"])
@pytest.mark.parametrize(
    "own", [{"optimizer_kwargs": {"weight_decay": 0.25}}, "dict(optimizer_kwargs=dict(weight_decay=0.25))"]
)
def test_nested_policy_kwargs_are_merged(tuned, own):
    (job,) = trained(
        prepared(policies={"policy": "asf", "policy_kwargs": own}, hyperparams=TINY | {"policy_kwargs": tuned}).jobs
    )
    defaults = PPO.load(job.folder / "CartPole-v1.zip").policy.optimizer.defaults
    assert (defaults["eps"], defaults["weight_decay"]) == (0.5, 0.25)


def test_a_method_that_began_with_them_replaced_goes_on_so():
    tuned, own = {"optimizer_kwargs": {"eps": 0.5}}, {"optimizer_kwargs": {"weight_decay": 0.25}}
    keys = dict(policies={"policy": "asf", "policy_kwargs": own}, hyperparams=TINY | {"policy_kwargs": tuned})
    (job,) = prepared(**keys).jobs
    job.folder.mkdir(parents=True)
    job.update_record(state="finished", settings=job.settings | {"policy_kwargs": f"{{**{tuned}, **{own}}}"})
    (job,) = trained(prepared(seeds=[0, 1], **keys).todo)
    assert PPO.load(job.folder / "CartPole-v1.zip").policy.optimizer.defaults["eps"] == 1e-8
    # A refusal shows the user's change alone.
    with pytest.raises(ValueError, match="ortho_init") as refused:
        prepared(**keys | {"hyperparams": TINY | {"policy_kwargs": tuned | {"ortho_init": False}}})
    assert "eps" not in str(refused.value).partition("other settings")[2]


def test_a_method_that_began_with_them_merged_goes_on_so():
    tuned, own = {"optimizer_kwargs": {"eps": 0.5}}, {"optimizer_kwargs": {"weight_decay": 0.25}}
    keys = dict(policies={"policy": "asf", "policy_kwargs": own}, hyperparams=TINY | {"policy_kwargs": tuned})
    trained(prepared(**keys).jobs)
    (job,) = trained(prepared(seeds=[0, 1], **keys).todo)
    assert PPO.load(job.folder / "CartPole-v1.zip").policy.optimizer.defaults["eps"] == 0.5


@pytest.mark.slow
@pytest.mark.parametrize("env", ["OpenGrid-v0", "Codes-v0"])
def test_a_method_of_the_last_release_reads_its_observation_as_it_did(env):
    """Today the first shape is refused, and the second gives a token for each entry."""
    keys = dict(envs=env, policies="action-queries", zoo_args="--eval-freq -1 --gym-packages tests.envs", n_timesteps=32)
    with as_saved():
        (first,) = trained(prepared(**keys, stop_at=16).jobs)
    record = {key: value for key, value in first.record().items() if key not in ("rules_version", "merges_nested")}
    (first.folder / "study-run.yml").write_text(yaml.safe_dump(record))
    old = PPO.load(first.final_model)
    models = [PPO.load(job.final_model) for job in trained(prepared(**keys, seeds=[0, 1]).todo)]
    assert [(model.num_timesteps, str(model.policy)) for model in models] == [(32, str(old.policy))] * 2
