"""What a run's ``args.yml`` and ``config.yml`` say about it."""

import json
import re
from typing import Any

from sb3_attention.registry import NETWORKS, is_dotted, is_users, name_network, network_of_class, short_name
from sb3_attention.runs.atari import atari_wrapper_kwargs, game_of
from sb3_attention.runs.folder import RunFolder
from sb3_attention.runs.policy_kwargs import as_mapping, comparable
from sb3_attention.runs.run import UNKNOWN

LINEAR_SCHEDULE = r"lin(?:ear)?_"
_BUILT_IN_EXTRACTORS = ("NatureCNN", "FlattenExtractor", "CombinedExtractor", "TunedCNN", "TunedCombinedExtractor")


def frame_skip_of(folder: RunFolder, env: str, notes: list[str]) -> int:
    """A monitor lies under ``AtariWrapper``, and so counts what that skips."""
    if folder.config:
        wrapper = atari_wrapper_kwargs(folder.config)
        return 1 if wrapper is None else int(wrapper.get("frame_skip", 4))
    if game_of(env) is None:
        return 1
    notes.append("Atari runs without a config.yml are taken to log four frames a step, as under make_atari_env.")
    return 4


def policy_of(folder: RunFolder, env: str) -> str:
    """A network's name, or that of a user's class. The records are read as text, and nothing in them is run."""
    # `--policy` writes a dotted name to config.yml too, where the stock zoo has it.
    if (flag := str(folder.args.get("policy") or "")) and not (is_dotted(flag) and "policy" in folder.config):
        return flag
    named, kwargs = str(folder.config.get("policy", UNKNOWN)), as_mapping(folder.config.get("policy_kwargs"))
    is_alias = re.fullmatch(r"(Mlp|Cnn|MultiInput|Linear)(Lstm)?Policy", named)
    on_pixels = atari_wrapper_kwargs(folder.config) is not None and game_of(env)
    if (is_users(named) and not is_alias) or (named.startswith("Mlp") and on_pixels):
        return named
    is_ours = named.startswith("sb3_attention.")
    network = (is_ours and network_of_class(short_name(named))) or NETWORKS["baseline"]
    # As in the policy, an argument overrides what its class holds by default.
    variant = str(as_mapping(kwargs.get("features_extractor_kwargs")).get("variant") or "").lower() or network.variant
    head = network.kind.name
    if network.kind.module == "gates" and kwargs.get("per_action") in (True, False):
        head = "asf" if kwargs["per_action"] else "state-attention"
    # The class's own name ends whatever expression gives it.
    extractor = [UNKNOWN, *re.findall(r"\w+", str(kwargs.get("features_extractor_class") or named))][-1]
    torsos = dict.fromkeys([short_name(named), *_BUILT_IN_EXTRACTORS], variant) | {"SelfAttentionCNN": variant or "san"}
    return name_network(torsos.get(extractor, extractor), head)


def planned_steps(folder: RunFolder) -> int:
    """``config.yml`` ignores ``-n``."""
    return int(float(max(folder.args.get("n_timesteps") or 0, 0) or folder.config.get("n_timesteps") or 0))


def settings_of(folder: RunFolder) -> dict[str, Any]:
    settings = comparable({key: own for key, own in folder.config.items() if key not in ("policy", "n_timesteps", "callback")})
    if any(re.match(LINEAR_SCHEDULE, str(value)) for value in settings.values()):
        # The length of a run sets the pace of its schedules.
        settings["n_timesteps"] = planned_steps(folder)
    extra = {
        "env_kwargs": folder.env_kwargs,
        # Other callbacks only watch, as far as the records can tell.
        "value_loss": "BaselinesValueLoss" in str(folder.config.get("callback")) and "baselines",
        "native_env": folder.args.get("native_env"),
        "precision": folder.args.get("precision") == "bf16" and "bf16",
        "pretrained": bool(folder.args.get("trained_agent")),
    }
    # Through JSON, so that a run compares equal to itself from an archive.
    return json.loads(json.dumps(settings | {key: value for key, value in extra.items() if value}, default=str))


def parent_of(folder: RunFolder) -> dict[str, Any]:
    """The zoo records the path that ``-i`` was given. Our ``train`` adds what does not depend on a path."""
    if not folder.args.get("trained_agent"):
        return {}
    known = dict(folder.args.get("parent") or {})
    return {
        "model": str(folder.args["trained_agent"]),
        **{key: float(known[key]) for key in ("started", "steps") if key in known},
        **({"id": str(known["id"])} if known.get("id") else {}),
    }
