"""Adding attention to a trained model without changing what it does."""

import io
import warnings
from typing import Any, TypeVar

import torch as th
from stable_baselines3 import A2C, PPO
from stable_baselines3.common.base_class import maybe_make_env
from stable_baselines3.common.policies import ActorCriticCnnPolicy, ActorCriticPolicy, MultiInputActorCriticPolicy
from stable_baselines3.common.torch_layers import CombinedExtractor, NatureCNN
from stable_baselines3.common.type_aliases import GymEnv
from torch import nn
from torch.nn import functional as F

from sb3_attention.errors import InputError
from sb3_attention.policies.heads.plain import BaselinePolicy
from sb3_attention.policies.migrations import as_saved
from sb3_attention.policies.resolve import policy_class
from sb3_attention.policies.spaces import check_fit
from sb3_attention.policies.torsos.cnn import VARIANTS, TunedCNN, TunedCombinedExtractor
from sb3_attention.registry import ALGORITHMS, Network, find_network

Model = TypeVar("Model", PPO, A2C)
_STOCK_POLICIES = (ActorCriticPolicy, ActorCriticCnnPolicy, MultiInputActorCriticPolicy, BaselinePolicy)
_CNNS = (NatureCNN, TunedCNN)


def add_attention(model: Model, name: str, env: GymEnv | str | None = None) -> Model:
    """
    A new model with attention, whose actions and values equal ``model``'s until it trains.

    It has the same hyperparameters and step count, and a new optimiser. ``model`` is not changed.

    :param model: A PPO or A2C model with one of SB3's own policies, or ``baseline``.
    :param name: Any policy but ``psan``, ``psadn`` and ``action-queries``.
    :param env: The environment to go on training in. The default is ``model``'s.
    """
    network = find_network(name)
    if network.kind.module not in ("plain", "gates"):
        raise InputError(f"{network.name!r} has no way round its attention, so no start leaves the model as it is. Use 'asf'.")
    if network.variant and not VARIANTS[network.variant].residual:
        raise InputError(
            f"{network.name!r} replaces a map with its attention's output, so no start leaves the model as it is. "
            "Use 'san', 'ssan', 'sadn' or 'ssadn', which add to the map."
        )
    if not isinstance(model, PPO | A2C) or type(model.policy) not in _STOCK_POLICIES:
        given = type(model).__name__ + (f" with {type(model.policy).__name__}" if hasattr(model, "policy") else "")
        raise InputError(
            f"add_attention takes a loaded PPO or A2C model with one of SB3's own policies, not {given}. "
            "For others, train from the start with resolve_policy."
        )
    kwargs = _policy_kwargs(model, network)
    saved = io.BytesIO()
    model.save(saved)
    saved.seek(0)
    env = model.get_env() if env is None else maybe_make_env(env, model.verbose)
    env = env and model._wrap_env(env, model.verbose)
    spaces = {"observation_space": env.observation_space, "action_space": env.action_space} if env else {}
    for key, space in spaces.items():
        # SB3 would also compare the bounds, which Gymnasium has changed since some models were saved.
        check_fit(getattr(model, key), space, key.replace("_space", "s"))
    new = type(model).load(saved, env=env, device=model.device, custom_objects=spaces)
    new.policy_class, new.policy_kwargs = policy_class(network, ALGORITHMS["ppo"]), kwargs
    with as_saved():
        new._setup_model()
    weights = _gated_weights(model.policy, new.policy) if network.kind.name else model.policy.state_dict()
    start = new.policy.state_dict()
    # What is left at its start is the attention, which adds zero.
    new.policy.load_state_dict({key: start[key] for key in start if ".attention." in key or ".gate." in key} | weights)
    if new.lr_schedule(1) == 0:
        warnings.warn("This model's learning rate is 0. load_agent restores that of the zoo's old agents.", stacklevel=2)
    if new.use_sde:
        new.policy.reset_noise()
    return new


def _policy_kwargs(model: Any, network: Network) -> dict[str, Any]:
    old = model.policy
    torso, torso_kwargs = type(old.features_extractor), dict(old.features_extractor_kwargs)
    kwargs = {**model.policy_kwargs, "net_arch": old.net_arch, "activation_fn": old.activation_fn}
    kwargs |= {"features_extractor_class": torso, "features_extractor_kwargs": torso_kwargs}
    if torso in (*_CNNS, CombinedExtractor, TunedCombinedExtractor):
        del kwargs["features_extractor_class"]
    elif network.variant:
        raise InputError(f"Self-attention goes inside SB3's NatureCNN, and this model has a {torso.__name__}. Use 'asf'.")
    if network.variant:
        torso_kwargs["zero_init"] = True
    if network.kind.name:
        # CnnPolicy's default network has one hidden layer, the torso's last, which then moves behind the gate.
        over_map = torso in _CNNS and not old.mlp_extractor.policy_net and not old.mlp_extractor.value_net
        kwargs["gate_over"] = "positions" if over_map else "features"
        if over_map:
            kwargs |= {"net_arch": [old.features_dim], "activation_fn": nn.ReLU}
            torso_kwargs.pop("features_dim", None)
    return kwargs


def _gated_weights(old: Any, new: Any) -> dict[str, th.Tensor]:
    """The old weights under ASF's names, with zeros for whatever reads the gated features."""
    weights, actor = old.state_dict(), "mlp_extractor.policy_net"
    if new.gate_over == "positions":
        weights = {key: value for key, value in weights.items() if "features_extractor.linear." not in key}
        for part, extractor in ((actor, old.pi_features_extractor), ("mlp_extractor.value_net", old.vf_features_extractor)):
            layer = extractor.linear[0]
            # From channel-major order to position-major.
            weights[f"{part}.0.weight"] = layer.weight.unflatten(1, (new.features_extractor.map_shape[0], -1)).mT.flatten(1)
            weights[f"{part}.0.bias"] = layer.bias
    if f"{actor}.0.weight" not in weights:
        # With no hidden layer, the output layer itself reads [v, gated v].
        width = weights["action_net.weight"].shape[1]
        weights["action_net.weight"] = F.pad(weights["action_net.weight"], (0, width))
        if old.use_sde:
            weights["log_std"] = F.pad(weights["log_std"], (0, 0, 0, width), value=-20.0)
        return weights
    for key in [key for key in weights if key.startswith(actor)]:
        index, name = key.removeprefix(f"{actor}.").split(".", 1)
        weights[f"{actor}.highway.{name}" if index == "0" else f"{actor}.rest.{int(index) - 1}.{name}"] = weights.pop(key)
    return {**weights, f"{actor}.gated_weight": th.zeros_like(new.mlp_extractor.policy_net.gated_weight)}
