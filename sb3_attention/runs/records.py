"""What a run's ``args.yml`` and ``config.yml`` say about it."""

import json
import re
from typing import Any

from sb3_attention.registry import NETWORKS
from sb3_attention.runs.atari import atari_wrapper_kwargs, game_of
from sb3_attention.runs.folder import RunFolder

UNKNOWN = "unknown"
LINEAR_SCHEDULE = r"lin(?:ear)?_"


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
    if folder.args.get("policy"):
        return str(folder.args["policy"])
    named, kwargs = str(folder.config.get("policy", UNKNOWN)), str(folder.config.get("policy_kwargs", ""))
    variant = re.search(r"""variant['"]?\s*[=:]\s*['"](\w+)""", kwargs)
    if named.startswith("sb3_attention."):
        found = next((name for name, network in NETWORKS.items() if named.endswith(f".{network.class_name}")), None)
        if named.endswith("ASFPolicy") and found != "san-asf":
            return "state-attention" if re.search(r"per_action\W+False", kwargs) else "asf"
        return found or (variant[1].lower() if variant else "baseline")
    is_stock = re.fullmatch(r"(stable_baselines3\..*|sb3_contrib\..*|(Mlp|Cnn|MultiInput|Linear)(Lstm)?Policy)", named)
    if not is_stock or (named.startswith("Mlp") and atari_wrapper_kwargs(folder.config) is not None and game_of(env)):
        return named
    extractor = re.search(r"""features_extractor_class['"]?\s*[=:]\s*(?:\w+\()?['"]?([\w.]+)""", kwargs)
    name = extractor[1].split(".")[-1] if extractor else "NatureCNN"
    if name == "SelfAttentionCNN":
        return variant[1].lower() if variant else "san"
    return "baseline" if name in ("NatureCNN", "FlattenExtractor", "CombinedExtractor") else name


def planned_steps(folder: RunFolder) -> int:
    """``config.yml`` ignores ``-n``."""
    return int(float(max(folder.args.get("n_timesteps") or 0, 0) or folder.config.get("n_timesteps") or 0))


def settings_of(folder: RunFolder) -> dict[str, Any]:
    settings = {key: value for key, value in folder.config.items() if key not in ("policy", "n_timesteps", "callback")}
    if any(re.match(LINEAR_SCHEDULE, str(value)) for value in settings.values()):
        # The length of a run sets the pace of its schedules.
        settings["n_timesteps"] = planned_steps(folder)
    extra = {
        "env_kwargs": folder.env_kwargs,
        "native_env": folder.args.get("native_env"),
        "precision": folder.args.get("precision") == "bf16" and "bf16",
        "pretrained": bool(folder.args.get("trained_agent")),
    }
    # Through JSON, so that a run compares equal to itself from an archive.
    return json.loads(json.dumps(settings | {key: value for key, value in extra.items() if value}, default=str))


def written_at(folder: RunFolder) -> list[str]:
    logs = folder.args.get("log_folder")
    return [f"{logs}/{folder.args.get('algo')}/{folder.path.resolve().name}"] if logs else []


def parent_of(folder: RunFolder) -> dict[str, Any]:
    """The zoo records the path that ``-i`` was given. Our ``train`` adds what does not depend on a path."""
    if not folder.args.get("trained_agent"):
        return {}
    known = dict(folder.args.get("parent") or {})
    return {
        "model": str(folder.args["trained_agent"]),
        **{key: float(known[key]) for key in ("started", "steps") if key in known},
    }
