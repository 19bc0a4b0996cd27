"""From a run folder or a model's file to a live model and environment."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import gymnasium as gym
import yaml
from rl_zoo3.exp_manager import ExperimentManager
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.vec_env import VecEnv, unwrap_vec_normalize

from sb3_attention.errors import InputError
from sb3_attention.explain.play import wrap_as_trained
from sb3_attention.loading.environment import EnvRecipe, import_packages, read_env_kwargs
from sb3_attention.loading.models import load_model
from sb3_attention.policies.trained.any_count import for_other_count
from sb3_attention.runs.folder import RunFolder, find_run_folders, read_record


def load_agent(
    path: str | Path,
    env: str | gym.Env | VecEnv | Callable[..., gym.Env] | None = None,
    vecnormalize: str | Path | None = None,
    *,
    gym_packages: Sequence[str] = (),
    env_kwargs: dict[str, Any] | None = None,
    env_wrapper: Sequence[Any] | str | None = None,
    vec_env_wrapper: Sequence[Any] | str | None = None,
    frame_stack: int | None = None,
    n_envs: int = 1,
    render: bool = True,
    device: str = "cpu",
    seed: int = 0,
) -> tuple[BaseAlgorithm, VecEnv]:
    """
    A saved model, and an environment for it to play in. Loading runs code from the file, so load only what you trust.

    A run folder says how to build the environment, and any argument replaces that part. An off-policy model gets
    no room for a replay buffer: to train one on, use its algorithm's own ``load``. An agent that reads entities
    is loaded for as many as the environment has.

    :param path: A zoo run folder, a folder that holds just one, or a model's zip file.
    :param env: An id, ``"module:Id"``, ``"module:Class"``, a function that makes an environment, or one that is built.
    :param vecnormalize: The file that ``VecNormalize.save`` wrote. Playing does not update its statistics.
    :param gym_packages: Modules to import first.
    :param env_kwargs: Arguments of the environment, added to the run's own.
    :param env_wrapper: Classes or dotted names, each alone or as ``{name: arguments}``. So is ``vec_env_wrapper``.
    :param frame_stack: How many frames ``VecFrameStack`` stacks.
    :param render: Make it with ``render_mode="rgb_array"``, if it takes that.
    """
    run, file = locate(Path(path))
    import_packages([*(run.args.get("gym_packages") or []), *gym_packages])
    name = run.args.get("env") if env is None else env
    if name is None:
        raise InputError(f"{file} is not in a zoo run folder, so its environment is unknown. Name it with --env or env=.")
    model = load_model(file, run.args.get("algo"), device=device, config=run.config)
    # An environment that is built has its wrappers already, but the run's statistics still apply to a raw one.
    recipe = _recipe_of(run, name) if run.records and not isinstance(name, VecEnv) else EnvRecipe(name)
    shape = model.observation_space.shape or ()
    if not run.records and env_wrapper is None and _is_atari(name) and shape[1:] == (84, 84):
        # As `make_atari_env` builds it, which leaves an id's own frame skip under the wrapper's.
        recipe = EnvRecipe(name, {}, "stable_baselines3.common.atari_wrappers.AtariWrapper", None, shape[0])
    recipe.scores_unwrapped = bool(run.records) or _is_atari(name)
    if isinstance(name, gym.Env):
        recipe.env_kwargs = {}
    if env_kwargs:
        is_registered = isinstance(name, str) and name in gym.registry
        recipe.env_kwargs |= read_env_kwargs(env_kwargs, str(name)) if is_registered else env_kwargs
    recipe.env_wrapper = recipe.env_wrapper if env_wrapper is None else _listed(env_wrapper)
    recipe.vec_env_wrapper = recipe.vec_env_wrapper if vec_env_wrapper is None else _listed(vec_env_wrapper)
    recipe.frame_stack = frame_stack or recipe.frame_stack
    recipe.vecnormalize = recipe.vecnormalize if vecnormalize is None else Path(vecnormalize)
    trained_on = f" It was trained on {run.args['env']}." if "env" in run.args else ""
    try:
        built = recipe.build(n_envs, seed, render)
        if resized := for_other_count(model.policy, BaseAlgorithm._wrap_env(built).observation_space):
            model = load_model(file, run.args.get("algo"), device=device, config=run.config, spaces=resized)
        built = wrap_as_trained(model, built)
    except InputError as error:
        raise InputError(f"{file}: {error}{trained_on}") from error
    # For `get_vec_normalize_env`. Setting the model's environment would make this one its training environment.
    model._vec_normalize_env = unwrap_vec_normalize(built)
    return model, built


def _listed(wrappers: Any) -> Any:
    return list(wrappers) if isinstance(wrappers, tuple) else wrappers


def _is_atari(name: Any) -> bool:
    env_id = name.rpartition(":")[2] if isinstance(name, str) else ""
    return env_id in gym.registry and ExperimentManager.is_atari(env_id)


def plays_deterministically(env_id: str) -> bool:
    """As in the zoo's ``enjoy``: an agent samples its actions on Atari and MiniGrid only."""
    return not (env_id in gym.registry and (ExperimentManager.is_atari(env_id) or ExperimentManager.is_minigrid(env_id)))


def _recipe_of(run: RunFolder, env: Any) -> EnvRecipe:
    assert run.records is not None
    if not run.config:
        raise InputError(f"{run.records / 'config.yml'}, which names its wrappers, is missing.")
    # As in `enjoy`, which builds the Python objects in these records. So does loading the model.
    config, args = (read_record(run.records / name, yaml.UnsafeLoader) for name in ("config.yml", "args.yml"))
    return EnvRecipe(
        env,
        dict(args.get("env_kwargs") or config.get("env_kwargs") or {}),
        config.get("env_wrapper"),
        config.get("vec_env_wrapper"),
        config.get("frame_stack"),
        run.records / "vecnormalize.pkl" if config.get("normalize") else None,
    )


def locate(path: Path) -> tuple[RunFolder, Path]:
    """The run folder, which has no records if the model lies elsewhere, and the model's file."""
    if path.is_file():
        return RunFolder.of_model(path), path
    if not path.is_dir():
        raise InputError(
            f"{path} does not exist. Give a run folder, such as logs/asf/ppo/CartPole-v1_1, or a model's zip file."
        )
    folders = list(find_run_folders(path))
    if not folders:
        raise InputError(f"{path} holds no zoo run. Give a run folder or a model's zip file.")
    if len(folders) > 1 and folders[0] != path:
        raise InputError(f"{path} holds {len(folders)} runs. Give one of them, such as {folders[-1]}.")
    run = RunFolder.read(folders[0])
    if run.final_model is None or not run.final_model.is_file():
        others = sorted(run.path.glob("*.zip"))
        hint = f"Give a model's file, such as {others[0]}." if others else "Let its training finish first."
        raise InputError(f"{run.path} has no final model. {hint}")
    return run, run.final_model
