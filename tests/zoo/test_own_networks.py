"""A user's policy class or extractor, by its dotted name."""

import copy
import sys
from pathlib import Path

import pytest
import rl_zoo3.train
import yaml
from rl_zoo3.enjoy import enjoy
from rl_zoo3.hyperparams_opt import HYPERPARAMS_SAMPLER
from stable_baselines3 import A2C, PPO
from stable_baselines3.common.torch_layers import NatureCNN

from sb3_attention import SelfAttentionCNN
from sb3_attention.report import read_runs
from sb3_attention.zoo.flags import parse_flags
from sb3_attention.zoo.manager import set_up
from sb3_attention.zoo.run import describe_run
from sb3_attention.zoo.trial import try_out
from tests.commands import SHORT, cli, python, refusal
from tests.zoo import nets
from tests.zoo.test_train import record

pytestmark = pytest.mark.filterwarnings("ignore::sb3_attention.report.ReportWarning")

NETS = "tests.zoo.nets"
QUICK = [*SHORT, "n_epochs:1"]
MODULE = "from tests.zoo import nets\n\nclass Mine(nets.Wide):\n    pass\n"


@pytest.fixture(autouse=True)
def forgets_the_folders_modules(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    for name in ("my_nets", "other_nets"):
        sys.modules.pop(name, None)


def model_in(folder, algorithm=PPO):
    return algorithm.load(next(Path(folder).rglob("*-v?.zip")))


def conf(env="Pixels-v0", **entry):
    Path("c.yml").write_text(yaml.safe_dump({env: {"policy": "CnnPolicy", "n_timesteps": 1, **entry}}))
    return ["--env", env, "-conf", "c.yml"]


@pytest.mark.slow
def test_an_extractor_is_trained_continued_and_reported_under_its_name(monkeypatch, capsys):
    flags = ["--env", "Pixels-v0", *QUICK]
    cli("train", "--policy", f"{NETS}:CBAM", *flags)
    file = "logs/CBAM/ppo/Pixels-v0_1/Pixels-v0.zip"
    policy = PPO.load(file).policy
    assert type(policy.features_extractor) is nets.CBAM and policy.action_net.in_features == 6

    for other in ("baseline", f"{NETS}.Wide", f"{NETS}.Plain"):
        assert "CBAM', and -i cannot change it" in refusal("train", "--policy", other, "-i", file, *flags)
    cli("train", "-i", file, *flags)
    cli("train", "--policy", f"{NETS}.CBAM", "-i", file.replace("_1", "_2"), *flags)
    assert PPO.load(file.replace("_1", "_3"))._n_updates == 3 * PPO.load(file)._n_updates
    assert read_runs("logs")[["label", "policy"]].values.tolist() == [["CBAM", f"{NETS}.CBAM"]]

    monkeypatch.setattr(sys, "argv", ["enjoy", "--env", "Pixels-v0", "-f", "logs/CBAM", "--no-render", "-n", "5"])
    enjoy()
    assert "Episode Reward" in capsys.readouterr().out


@pytest.mark.slow
def test_a_policy_class_is_trained_as_it_is(monkeypatch):
    monkeypatch.setattr("sb3_attention.zoo.speed.cpu_has_bf16", lambda: True)
    cli("train", "--policy", f"{NETS}.Plain", "--env", "Pixels-v0", "--fast", *QUICK)
    assert type(model_in("logs/Plain").policy) is nets.Plain
    assert record("logs/Plain/ppo/Pixels-v0_1", "args")["precision"] == "fp32"
    cli("train", "-i", "logs/Plain/ppo/Pixels-v0_1/Pixels-v0.zip", "--env", "Pixels-v0", *QUICK)
    assert read_runs("logs/Plain")[["label", "path"]].values.tolist() == [["Plain", "logs/Plain/ppo/Pixels-v0_2"]]


def test_a_subclass_of_ours_takes_a_precision():
    cli("train", "--policy", f"{NETS}.Gated", "--precision", "bf16", *QUICK)
    assert model_in("logs/Gated").policy.precision == "bf16"


def test_namesakes_from_the_current_folder_stay_apart(tmp_path):
    for module, env in (("my_nets", "Pixels-v0"), ("other_nets", "FloatImage-v0")):
        Path(f"{module}.py").write_text(MODULE)
        cli("train", "--policy", f"{module}.Mine", "--env", env, *QUICK)
    assert list(read_runs("logs/Mine").label) == ["Mine (policy=my_nets.Mine)", "Mine (policy=other_nets.Mine)"]
    file = "logs/Mine/ppo/Pixels-v0_1/Pixels-v0.zip"
    assert "holds the policy 'my_nets.Mine'" in refusal("train", "--policy", "other_nets.Mine", "-i", file)


@pytest.mark.slow
@pytest.mark.parametrize("name, label", [("baseline", "CBAM"), ("asf", "CBAM-asf")])
def test_an_extractor_under_one_of_our_policies_is_named_too(name, label):
    flags = ["--policy", name, "--env", "Pixels-v0", *QUICK, f"policy_kwargs:dict(features_extractor_class={NETS}.CBAM)"]
    cli("train", *flags)
    cli("train", "-i", f"logs/{name}/ppo/Pixels-v0_1/Pixels-v0.zip", *flags)
    assert list(read_runs("logs").label) == [label]


@pytest.mark.parametrize(
    "flags, message",
    [
        ("--policy CBAM", "my_nets.CBAM for CBAM in my_nets.py"),
        ("--policy nets/mine.py:CBAM", "not the dotted name of a class"),
        ("--policy absent.CBAM", "No module named 'absent'. Run the command in the folder"),
        (f"--policy {NETS}.cbam", "has no class 'cbam'. Did you mean 'CBAM'?"),
        (f"--policy {NETS}.ChannelsFirst", "neither a policy nor a features extractor"),
        (f"--policy {NETS}.Plain --algo dqn", "DQN cannot train Plain, which derives from ActorCriticPolicy"),
        (f"--policy {NETS}.Plain --precision bf16", "Plain has no argument 'precision'"),
        (f"--policy {NETS}.Wide -params policy_kwargs:dict(features_extractor_class=NatureCNN)", "would replace Wide"),
    ],
)
def test_a_wrong_name_gets_one_message(flags, message):
    assert message in refusal("train", *flags.split())
    assert list(Path().iterdir()) == []


@pytest.mark.parametrize("line, error", [("1 / 0", "ZeroDivisionError"), ("import absent", "No module named 'absent'")])
def test_an_error_in_the_users_module_is_located(line, error):
    Path("my_nets.py").write_text(f"x = 1\n{line}\n")
    message = refusal("train", "--policy", "my_nets.Mine")
    assert "its module fails" in message and error in message and "my_nets.py, line 2" in message


@pytest.mark.parametrize(
    "entry, params, extractor",
    [
        (dict(policy_kwargs={"features_extractor_class": f"{NETS}:CBAM"}), [], nets.CBAM),
        (dict(policy_kwargs=f"dict(features_extractor_class={NETS}.CBAM, activation_fn=nn.ELU)"), [], nets.CBAM),
        (dict(policy_kwargs="{'features_extractor_class': SelfAttentionCNN}"), [], SelfAttentionCNN),
        (dict(policy=f"{NETS}.CBAM"), [], nets.CBAM),
        ({}, [f"policy:{NETS}:CBAM"], nets.CBAM),
        ({}, [f"policy_kwargs:dict(features_extractor_class={NETS}.CBAM)"], nets.CBAM),
    ],
)
def test_an_extractor_by_name_in_the_hyperparameters(entry, params, extractor):
    cli("train", *conf(**entry), *QUICK, *params)
    assert type(model_in("logs").policy.features_extractor) is extractor
    assert list(read_runs("logs").label) == ["CBAM" if extractor is nets.CBAM else "san"]


def test_an_extractors_arguments_are_read_by_their_types():
    kwargs = {"features_extractor_kwargs": {"features_dim": "1e1"}}
    cli("train", "--policy", f"{NETS}.CBAM", *conf(policy_kwargs=kwargs), *QUICK)
    assert model_in("logs").policy.action_net.in_features == 10


@pytest.mark.parametrize(
    "entry, message",
    [
        (dict(policy_kwargs={"features_extractor_class": "CBAM"}), "with its module: my_nets.CBAM"),
        (dict(policy_kwargs="dict(features_extractor_class=SelfAtentionCNN)"), "Did you mean 'SelfAttentionCNN'"),
        (dict(policy_kwargs=f"dict(features_extractor_class={NETS}.CBMA)"), "Did you mean 'CBAM'"),
        (dict(policy_kwargs="dict(feature_extractor_class=NatureCNN)"), "Did you mean 'features_extractor_class'"),
        (dict(policy_kwargs={"features_extractor_class": "san"}), "--policy san"),
        (dict(policy_kwargs={"features_extractor_class": f"{NETS}.Plain"}), "is a policy, not a features extractor"),
        (dict(features_extractor_class=f"{NETS}.CBAM"), "belongs under policy_kwargs"),
        (dict(policy="CBAM"), "with its module: my_nets.CBAM"),
        (dict(policy="CNNPolicy"), "Did you mean 'CnnPolicy'"),
    ],
)
def test_a_wrong_extractor_is_shown_the_spelling_that_works(entry, message):
    refused = refusal("train", *conf(**entry))
    assert "In c.yml" in refused and message in refused


@pytest.mark.parametrize(
    "env, entry, message",
    [
        ("FloatImage-v0", {}, "Box of shape (3, 40, 44)"),
        ("FloatImage-v0", dict(policy_kwargs={"normalize_images": False}), "obs.transpose(2, 0, 1)"),
        ("FloatImage-v0", dict(policy=f"{NETS}.CBAM"), "obs.transpose(2, 0, 1)"),
        ("Pixels-v0", dict(normalize=True), "norm_obs=False"),
    ],
)
def test_a_channels_last_float_image_is_explained(env, entry, message):
    assert message in refusal("train", *conf(env, **entry))


def test_the_advice_on_channels_works(capsys):
    fixed = conf("FloatImage-v0", env_wrapper=f"{NETS}.ChannelsFirst", policy_kwargs={"normalize_images": False})
    cli("train", *fixed, *QUICK)
    assert type(model_in("logs").policy.features_extractor) is NatureCNN
    cli("train", "--policy", "baseline", "--env", "FloatImage-v0", *QUICK)
    assert model_in("logs/baseline").policy.features_extractor.cnn[0].in_channels == 3
    padded = {"features_extractor_kwargs": {"padding": 2}}
    cli("train", *conf("FloatImage-v0", policy=f"{NETS}.CBAM", policy_kwargs=padded), *QUICK)
    assert capsys.readouterr().out.count("CBAM seems to take the image's 40 rows for channels") == 1


def test_a_run_leaves_the_zoo_and_its_own_description_as_they_were():
    before = dict(vars(rl_zoo3.train))
    flags = parse_flags(
        ["--algo", "a2c", "--policy", "asf", "-n", "7", "-params", "gamma:0.5", "normalize:dict(norm_obs=False)"]
    )
    run = try_out(describe_run(flags)).run
    described = copy.deepcopy(run)
    assert list(Path().iterdir()) == []
    manager = set_up(run)
    assert (manager.algo, manager.n_timesteps, manager.save_path) == ("a2c", 7, "logs/asf/a2c/CartPole-v1_1")
    # As the stock zoo records it, so that the runs compare.
    assert record(manager.save_path, "config")["normalize"] == {"norm_obs": False, "gamma": 0.5}
    refusal("train", "--policy", "nope")
    assert vars(rl_zoo3.train) == before and run == described


@pytest.mark.slow
def test_a_search_keeps_the_extractor_and_so_does_its_best_file():
    samplers = dict(HYPERPARAMS_SAMPLER)
    flags = ["-optimize", "--no-optim-plots", "--n-trials", 1, "--optimization-log-path", "trials", "--seed", 0, "-n", 64]
    cli("train", "--algo", "a2c", "--policy", f"{NETS}.Wide", *flags, "-params", "n_envs:1")
    assert samplers == HYPERPARAMS_SAMPLER
    trial = A2C.load("trials/trial_0/best_model.zip")
    cli("train", "--algo", "a2c", "-conf", "logs/Wide/a2c/CartPole-v1_1/best.yml", "-f", "best", "-n", 8, "--eval-freq", -1)
    assert type(trial.policy.features_extractor) is nets.Wide and str(model_in("best", A2C).policy) == str(trial.policy)


@pytest.mark.slow
def test_the_stock_enjoy_plays_a_network_from_the_current_folder():
    Path("my_nets.py").write_text(MODULE)
    cli("train", "--policy", "my_nets:Mine", *QUICK)
    assert "Episode Reward" in python("-m", "rl_zoo3.enjoy", "-f", "logs/Mine", "--no-render", "-n", 600).stdout
