"""Hyperparameters as people type them: the value that was meant, or a refusal that names it."""

import re
from pathlib import Path

import gymnasium as gym
import pytest
import rl_zoo3
import yaml
from torch import nn

import tests.envs  # noqa: F401
from sb3_attention import ASFPolicy
from sb3_attention.study.description import describe_job
from sb3_attention.study.plan import plan
from sb3_attention.study.spec import load_study
from sb3_attention.zoo.manager import set_up
from sb3_attention.zoo.trial import try_out
from tests.commands import cli, refusal


def study(line, where="study", head="policies: asf\nenvs: CartPole-v1"):
    """A study with this hyperparameter, in its own file or in its conf."""
    if where == "study":
        Path("s.yml").write_text(f"{head}\nhyperparams:\n  {line}\n")
    else:
        Path("c.yml").write_text(f"default:\n  n_timesteps: 99\n  {line}\n")
        Path("s.yml").write_text(f"{head}\nconf: c.yml\n")
    return Path("s.yml")


def model_of(path):
    (job,) = plan(load_study(path), Path("logs"), build_models=False)
    return set_up(try_out(describe_job(job)).run).model


@pytest.mark.parametrize("where", ["study", "conf"])
@pytest.mark.parametrize(
    "line, read, meant",
    [
        ('use_sde: "false"', lambda model: model.use_sde, False),
        ("normalize_advantage: 'No'", lambda model: model.normalize_advantage, False),
        ("normalize: 'False'", lambda model: model.get_vec_normalize_env(), None),
        ("normalize: {norm_obs: 'false'}", lambda model: model.get_vec_normalize_env().norm_obs, False),
        ("normalize: \"{'norm_obs': 'false'}\"", lambda model: model.get_vec_normalize_env().norm_obs, False),
        ("monitor_kwargs: {info_keywords: [a]}", lambda model: model.env.envs[0].info_keywords, ("a",)),
        ("target_kl: None", lambda model: model.target_kl, None),
        ("clip_range_vf: null", lambda model: model.clip_range_vf, None),
        ("n_steps: 010", lambda model: model.n_steps, 10),
        ("n_epochs: 08", lambda model: model.n_epochs, 8),
        ("batch_size: 64.0", lambda model: model.batch_size, 64),
        ("vf_coef: 1.000", lambda model: model.vf_coef, 1.0),
        ("learning_rate: 3e-4", lambda model: model.lr_schedule(1), 3e-4),
        ("policy_kwargs: {ortho_init: 'false'}", lambda model: model.policy.ortho_init, False),
        ("policy_kwargs: \"dict(ortho_init='false')\"", lambda model: model.policy.ortho_init, False),
        ("policy_kwargs: {net_arch: [064, '8']}", lambda model: model.policy.net_arch, [64, 8]),
        (
            "policy_kwargs: {optimizer_kwargs: {amsgrad: 'no'}}",
            lambda model: model.policy.optimizer.defaults["amsgrad"],
            False,
        ),
        ("env_kwargs: {sutton_barto_reward: 'false'}", lambda model: model.env.envs[0].unwrapped._sutton_barto_reward, False),
        (
            "env_wrapper: {rl_zoo3.wrappers.TimeFeatureWrapper: {test_mode: 'off'}}",
            lambda model: model.env.envs[0]._test_mode,
            False,
        ),
    ],
)
def test_the_value_that_was_meant(line, read, meant, where):
    assert repr(read(model_of(study(line, where)))) == repr(meant)


@pytest.mark.parametrize("where", ["study", "conf"])
@pytest.mark.parametrize(
    "line, named",
    [
        ("ent_coef: 0,01", "ent_coef: '0,01'"),
        ("policy_kwargs: {diversity_coef: 0,1}", "diversity_coef: '0,1'"),
        ("n_timesteps: 20.000", "n_timesteps: '20.000'"),
        ("n_timesteps: 20.480", "n_timesteps: 20.48"),
        ("n_steps: 1.024", "n_steps: 1.024"),
        ("n_steps: 1:30", "n_steps: '1:30'"),
        ("n_steps: 2 048", "n_steps: '2 048'"),
        ("n_epochs: yes", "n_epochs: True"),
        ("n_epochs: 0", "n_epochs: 0"),
        ("gamma:", "gamma: None"),
        ("gamma: 99", "gamma: 99"),
        ("ent_coef: .inf", "ent_coef: inf"),
        ("ent_coef: .nan", "ent_coef: nan"),
        ("ent_coef: lin_0.01", "ent_coef: 'lin_0.01'"),
        ("ent_coef: [0.01, 0.02]", "ent_coef: [0.01, 0.02]"),
        ("learning_rate: cos_0.001", "learning_rate: 'cos_0.001'"),
        ("learning_rate: lin_0,001", "learning_rate: 'lin_0,001'"),
        ("use_sde: maybe", "use_sde: 'maybe'"),
        ("max_grad_norm: None", "max_grad_norm: 'None'"),
        ("policy_kwargs:\n    net_arch: 64, 64", "net_arch: '64, 64'"),
        ("seed: 3", "seed: 3"),
        ("n_step: 3", "Did you mean 'n_steps'?"),
    ],
)
def test_a_dry_run_names_the_file_key_and_value(line, named, where):
    message = refusal("study", study(line, where), "--dry-run")
    assert named in message and "s.yml" in message and ("c.yml" in message) == (where == "conf")


@pytest.mark.parametrize(
    "text, named",
    [
        ("n_timesteps: 20.000", "n_timesteps takes whole numbers"),
        ("hyperparams: {ent_coef: 0,01}", "ent_coef: '0,1' is read as two entries"),
        ("policies: [{policy: asf, policy_kwargs: {ortho_init: 2}}]", "ortho_init: 2"),
        ("algo: dqn\nhyperparams: {train_freq: [1, episode], n_envs: 2}", "needs n_envs: 1"),
        ("algo: td3\nenvs: Pendulum-v1\nhyperparams: {noise_type: gauss}", "noise_type: 'gauss'"),
        ("algo: sac\nenvs: Pendulum-v1\nhyperparams:\n  ent_coef: 0,1", "ent_coef: '0,1'"),
        ("envs: Pendulum-v1\nhyperparams:\n  env_kwargs:\n    g: 9,81", "env_kwargs.g: '9,81'"),
        ("policies: tests.study.test_values.Misfit", "cannot act"),
        ("zoo_args: -params n_timesteps:20.000", "n_timesteps: '20.000'"),
        ("zoo_args: -params gamma:0,99", "gamma: (0, 99)"),
        ("zoo_args: -params ent_coef:0,01", "-params ent_coef:0,01"),
        ("algo: a2c\nhyperparams: {normalize_advantage: true, n_steps: 1, n_envs: 1}", "more than one sample"),
        ("algo: dqn\nhyperparams: {buffer_size: 1e13}", "buffer_size: 10000000000000"),
        ("zoo_args: --eval-episodes 0", "--eval-episodes 0"),
        ("zoo_args: --log-interval 0", "--log-interval 0"),
        ("zoo_args: --track", "needs wandb"),
    ],
)
def test_what_else_a_run_would_crash_on(text, named):
    base = [each for each in ("policies: asf", "envs: CartPole-v1") if not re.search(f"^{each[:5]}", text, re.MULTILINE)]
    Path("s.yml").write_text("\n".join([*base, text]))
    message = refusal("study", "s.yml", "--dry-run")
    assert named in message and "s.yml" in message


class Misfit(ASFPolicy):
    def _build(self, schedule):
        super()._build(schedule)
        self.action_net = nn.Linear(3, 2)


def test_a_count_on_the_command_line(capsys):
    with pytest.raises(SystemExit, match="2"):
        cli("study", "quick", "-n", "20.000", "--dry-run")
    assert "'20.000' is not a whole number" in capsys.readouterr().err


def test_a_conf_past_the_limits():
    lines = "".join(f"\n  a{n}: &a{n} [*a{n - 1}, *a{n - 1}]" for n in range(1, 19))
    assert "at most 200,000 values" in refusal("study", study(f"a0: &a0 1{lines}", "conf"), "--dry-run")


def test_noise_for_each_action():
    model = model_of(study("noise_std: [0.25]\n  buffer_size: 9", head="policies: asf\nenvs: Pendulum-v1\nalgo: td3"))
    assert model.action_noise._sigma.tolist() == [0.25]


def test_params_are_read_as_a_files_values_are():
    head = "policies: asf\nenvs: CartPole-v1\nzoo_args: -params n_steps:010 normalize_advantage:false vf_coef:1.000"
    model = model_of(study("n_envs: 1", head=head))
    assert repr((model.n_steps, model.normalize_advantage, model.vf_coef)) == "(10, False, 1.0)"


def test_a_released_run_with_a_switch_in_quotes():
    """It trained with the switch on, whatever the text said."""
    (job,) = plan(load_study(study("normalize_advantage: true")), Path("logs/s"))
    job.update_record(state="finished", settings=job.settings | {"normalize_advantage": "false"})
    cli("study", "s.yml", "--dry-run")
    assert "normalize_advantage: 'false' -> False" in refusal("study", study("normalize_advantage: 'false'"), "--dry-run")


@pytest.mark.parametrize("path", sorted(Path(rl_zoo3.__file__).parent.glob("hyperparams/*.yml")), ids=lambda path: path.stem)
def test_the_zoos_own_hyperparameters_stay_as_they_are(path):
    from rl_zoo3.utils import ALGOS

    from sb3_attention.zoo.hyperparams import read_hyperparams

    checked = 0
    for env, entry in yaml.safe_load(path.read_text()).items():
        algo = entry.pop("model_class", path.stem)
        # Their environments and wrappers are not all installed.
        installed = env in gym.registry and "ae.wrapper" not in str(entry)
        entry = {key: value for key, value in entry.items() if installed or not re.search("env_|callback", key)}
        if algo in ALGOS and path.stem != "her":
            assert read_hyperparams(entry, algo, env) == entry
            checked += 1
    assert checked or path.stem == "her"
