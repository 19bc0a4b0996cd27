"""``-i``. The zoo trains the policy in that file, whatever else it is told."""

import argparse
import os
from pathlib import Path
from typing import Any

from stable_baselines3.common.policies import BasePolicy

from sb3_attention.errors import InputError
from sb3_attention.loading.models import load_model
from sb3_attention.policies.dotted import import_class
from sb3_attention.policies.resolve import extractor_class, is_ours, network_of, policy_name, takes_argument, users_class
from sb3_attention.registry import NETWORKS, is_dotted
from sb3_attention.runs.folder import RunFolder
from sb3_attention.runs.reading import read_run
from sb3_attention.zoo.seam import ALGOS

# These pairs store the same things.
_ALIKE = [{"PPO", "A2C"}, {"TD3", "DDPG"}]


def settle_continued(args: argparse.Namespace) -> None:
    """Refuse the flags that the file contradicts, and fill in those that it implies."""
    path = args.trained_agent
    if not (path.endswith(".zip") and os.path.isfile(path)):
        raise InputError(f"-i needs a model's .zip file, and {path} is not one.")
    model = load_model(path, None)
    policy, found = model.policy, policy_name(model.policy)
    args.parent = _describe_parent(Path(path), model.num_timesteps)
    if len(pair := {type(model).__name__, ALGOS[args.algo].__name__}) > 1 and pair not in _ALIKE:
        raise InputError(f"{path} was trained with {type(model).__name__}, and --algo {args.algo} cannot continue it.")
    own = users_class(policy)
    recorded = _recorded_policy(Path(path)) if own else None
    if args.policy is None:
        args.policy = _implied_policy(policy, recorded)
    # `--policy baseline` can be given a user's extractor, but it is no name for just any network of theirs.
    elif not _holds(policy, args.policy) or (own and args.policy == "baseline" != recorded):
        held = f"{own.__module__}.{found}" if own and is_dotted(args.policy) else found
        raise InputError(
            f"{path} holds the policy {held!r}, and -i cannot change it to {args.policy!r}. Leave out --policy, or -i."
        )
    if not takes_argument(type(policy), "precision"):
        if args.precision == "bf16":
            raise InputError(f"{path} holds {type(policy).__name__}, which is not one of ours and needs --precision fp32.")
        args.precision = "fp32"
    if "policy_kwargs" in (args.hyperparams or {}):
        print("-i keeps the policy_kwargs of its file, so those of -params have no effect.")


def _describe_parent(model: Path, steps: int) -> dict[str, Any]:
    """What finds the parent after either run has moved. One from the stock zoo has no id, but has its start."""
    try:
        parent = read_run(RunFolder.of_model(model).path, [])
    except InputError:
        return {"steps": steps}
    return {"steps": steps, "id": parent.id, "started": parent.started}


def _implied_policy(policy: BasePolicy, recorded: str | None) -> str | None:
    """``None`` leaves the run as the stock zoo would make it."""
    if recorded and _holds(policy, recorded):
        return recorded
    if not is_ours(type(policy)):
        return None
    own = users_class(policy)
    # A class from a script is stored in the model, and has no name to import it by.
    if own and own.__module__ != "__main__" and own.__qualname__ == policy_name(policy):
        return f"{own.__module__}.{own.__name__}"
    return network_of(policy) if network_of(policy) in NETWORKS else None


def _holds(policy: BasePolicy, name: str) -> bool:
    if not is_dotted(name):
        return network_of(policy) == name
    named = import_class(name)
    # An extractor's name alone asks for no gate behind it.
    return named is type(policy) or (named is extractor_class(policy) and not hasattr(policy, "per_action"))


def _recorded_policy(model: Path) -> str | None:
    """The ``--policy`` of the run that holds the model."""
    try:
        return RunFolder.of_model(model).args.get("policy")
    except InputError:
        return None
