"""Building a run's model once, to complete its description and to find what cannot work before its folder is made."""

from dataclasses import replace
from typing import Any, NamedTuple

from gymnasium import spaces
from sb3_contrib.common.maskable.utils import is_masking_supported
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.vec_env import VecEnv
from torch import nn

from sb3_attention.errors import InputError
from sb3_attention.loading.models import ALGOS, MASKABLE, load_model
from sb3_attention.policies.resolve import dotted_name, network_of, policy_name, resolve_policy, users_class
from sb3_attention.policies.spaces import count_axes, parts_of
from sb3_attention.policies.torsos.axes import settled_layout
from sb3_attention.registry import NETWORKS, is_dotted
from sb3_attention.zoo.manager import scratch_env
from sb3_attention.zoo.run import RunDescription, settings_errors
from sb3_attention.zoo.search import open_options
from sb3_attention.zoo.speed import choose_precision, device_buffer_class, uses_cuda_graphs


class Trial(NamedTuple):
    """
    :param run: Ready for ``set_up``.
    :param model: A model like the run's, on the CPU and with no room in its replay buffer.
    """

    run: RunDescription
    model: BaseAlgorithm


def try_out(run: RunDescription) -> Trial:
    """Choose the policy's class, and what the speed flags mean for it. Training seeds itself, so this leaves no trace."""
    flags = run.flags
    with settings_errors(flags.env, run.conf):
        if run.eval_env_kwargs != run.env_kwargs:
            with scratch_env(run, 1, eval_env=True):
                pass
        with scratch_env(run, 1 if flags.algo == "ars" else min(run.n_envs, 2)) as (env, kwargs):
            if flags.algo == MASKABLE and not is_masking_supported(env):
                raise InputError(f"MaskablePPO needs an action_masks() method, which {flags.env} lacks. Use --algo ppo.")
            run = _with_policy(run, run.policy, env) if run.policy else run
            model = load_model(run.model_file, flags.algo, env) if run.model_file else _build(run, env, kwargs)
    _warn_of_misread_image(model)
    own = users_class(model.policy)
    # The stock zoo trains a `policy: my.Class` too, so reports call that by its dotted name whoever trained it.
    if own and (run.policy or own is not type(model.policy)):
        run = replace(run, records=run.records | {"policy_name": policy_name(model.policy)})
    if flags.optimize_hyperparameters:
        run = replace(run, searched=open_options(model.policy, flags.algo, run.model_kwargs["policy_kwargs"]))
    if run.policy:
        print(f"Policy: {policy_name(model.policy)} ({run.hyperparams['policy']})")
    return Trial(_with_speed_settings(run, model), model)


def _with_policy(run: RunDescription, name: str, env: VecEnv) -> RunDescription:
    precision = {"precision": "bf16"} if run.flags.precision == "bf16" else {}
    policy, kwargs = resolve_policy(name, run.flags.algo, env, run.model_kwargs["policy_kwargs"] | precision)
    hyperparams = run.hyperparams | {"policy": name if is_dotted(name) else dotted_name(policy)}
    return replace(run, hyperparams=hyperparams, model_kwargs={"policy": policy, "policy_kwargs": kwargs})


def _with_speed_settings(run: RunDescription, model: BaseAlgorithm) -> RunDescription:
    """``args.yml`` records these, and ``config.yml`` does not."""
    flags, own_precision = run.flags, getattr(model.policy, "precision", "fp32")
    precision = choose_precision(flags, model) if run.policy or flags.precision else own_precision
    graphs = bool(run.policy) and uses_cuda_graphs(flags, model)
    buffer_class = device_buffer_class(flags, model) if run.policy else None
    options = ({"precision": precision} if precision != own_precision else {}) | ({"cuda_graphs": True} if graphs else {})

    kwargs = run.model_kwargs | ({"rollout_buffer_class": buffer_class} if buffer_class else {})
    kwargs["policy_kwargs"] = kwargs["policy_kwargs"] | options
    if run.model_file and options:
        # A model that is loaded takes its policy_kwargs from its file.
        kwargs["custom_objects"] = {"policy_kwargs": model.policy_kwargs | options}
    if flags.fast:
        chosen = ["--native-env" if run.native_kwargs else "stock environment", f"--precision {precision}"]
        chosen += [words for words, is_on in (("--cuda-graphs", graphs), ("rollouts on the device", buffer_class)) if is_on]
        print(f"--fast: {', '.join(chosen)}")
    records = {"precision": precision, "cuda_graphs": graphs, "device_buffer": bool(buffer_class)}
    return replace(run, model_kwargs=kwargs, records=run.records | records)


def _build(run: RunDescription, env: VecEnv, kwargs: dict[str, Any]) -> BaseAlgorithm:
    algorithm = ALGOS[run.flags.algo]
    # A copy, since SB3 writes to policy_kwargs.
    kwargs = kwargs | run.model_kwargs | {"policy_kwargs": dict(run.model_kwargs["policy_kwargs"])}
    if issubclass(algorithm, OffPolicyAlgorithm):
        kwargs["buffer_size"] = 16
    try:
        model = algorithm(env=env, device="cpu", **kwargs)
        # Layers that do not fit each other show only when something passes through them.
        model.predict(env.observation_space.sample())
    except (RuntimeError, AssertionError) as error:
        # SB3's own assertions about other settings need no advice on images.
        if not (isinstance(error, RuntimeError) or "NatureCNN" in str(error)):
            raise
        reason, shape = str(error).partition("\n")[0], _channels_last_floats(env.observation_space)
        raise ValueError(f"the policy cannot act: {reason}\n{_advice(shape) if shape else ''}".strip()) from error
    if run.policy in NETWORKS and (found := network_of(model.policy)) in NETWORKS and found != run.policy:
        raise InputError(f"These policy_kwargs turn {run.policy!r} into {found!r}. Ask for that policy by name.")
    return model


def _warn_of_misread_image(model: BaseAlgorithm) -> None:
    """With padding, a user's convolutions can run across a channels-last image and raise nothing."""
    shape, own = _channels_last_floats(model.observation_space), users_class(model.policy)
    first = next((layer for layer in model.policy.modules() if isinstance(layer, nn.Conv2d)), None)
    is_stated = model.policy_kwargs.get("channels_first") is not None
    if shape and own and first and not is_stated and first.in_channels == shape[0] != shape[2]:
        print(f"Warning: {own.__name__} seems to take the image's {shape[0]} rows for channels. {_advice(shape)}")


def _channels_last_floats(space: spaces.Space) -> tuple[int, ...] | None:
    """The shape of an image that SB3 leaves with its channels last, if the observation has one."""
    for part in parts_of(space).values():
        if count_axes(part) == 3 and not is_image_space(part) and (layout := settled_layout(part)) and layout.axes == "HWC":
            return part.shape
    return None


def _advice(shape: tuple[int, ...]) -> str:
    return (
        f"The image, of shape {shape}, has its channels last. SB3 puts them first only for uint8 pixels from 0 to 255, "
        "and `normalize` turns those into floats unless it has norm_obs=False. "
        "Give it such pixels. Or wrap the environment so that it returns obs.transpose(2, 0, 1), in a Box of shape "
        f"{(shape[2], *shape[:2])}, and put normalize_images=False in policy_kwargs. "
        "This package's own networks, such as --policy baseline, read either order."
    )
