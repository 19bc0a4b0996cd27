"""``-i``. The zoo trains the policy in that file, whatever else it is told."""

import argparse
from pathlib import Path
from typing import Any

from stable_baselines3.common.policies import BasePolicy

from sb3_attention.errors import InputError
from sb3_attention.loading.models import ALGOS, load_model
from sb3_attention.policies.dotted import import_class
from sb3_attention.policies.resolve import extractor_class, is_ours, network_of, policy_name, users_class
from sb3_attention.registry import NETWORKS, is_dotted
from sb3_attention.runs.folder import RunFolder
from sb3_attention.runs.reading import read_run

# These pairs store the same things.
_ALIKE = [{"PPO", "A2C"}, {"TD3", "DDPG"}]


def read_parent(flags: argparse.Namespace) -> tuple[str | None, dict[str, Any]]:
    """
    Check the flags against the model of ``-i``.

    :return: The ``--policy`` that the run has, and what ``args.yml`` records of its parent.
    """
    path, asked = Path(flags.trained_agent), flags.policy
    if not (path.suffix == ".zip" and path.is_file()):
        raise InputError(f"-i needs a model's .zip file, and {path} is not one.")
    model = load_model(path, None)
    if len(pair := {type(model).__name__, ALGOS[flags.algo].__name__}) > 1 and pair not in _ALIKE:
        raise InputError(f"{path} was trained with {type(model).__name__}, and --algo {flags.algo} cannot continue it.")
    own, found = users_class(model.policy), policy_name(model.policy)
    recorded = _recorded_policy(path)
    # `--policy baseline` can be given a user's extractor, but it is no name for just any network of theirs.
    if asked and (not _is_named(model.policy, asked, recorded) or (own and asked == "baseline" != recorded)):
        held = f"{own.__module__}.{found}" if own and is_dotted(asked) else found
        raise InputError(f"{path} holds the policy {held!r}, and -i cannot change it to {asked!r}. Leave out --policy, or -i.")
    if "policy_kwargs" in (flags.hyperparams or {}):
        print("-i keeps the policy_kwargs of its file, so those of -params have no effect.")
    return asked or _implied_policy(model.policy, recorded), _describe_parent(path, model.num_timesteps)


def _describe_parent(model: Path, steps: int) -> dict[str, Any]:
    """What finds the parent after either run has moved. One from the stock zoo has no id, but has its start."""
    try:
        parent = read_run(RunFolder.of_model(model).path, [])
    except InputError:
        return {"steps": steps}
    return {"steps": steps, "id": parent.id, "started": parent.started}


def _implied_policy(policy: BasePolicy, recorded: str | None) -> str | None:
    """``None`` leaves the run as the stock zoo would make it."""
    own = users_class(policy)
    if own and recorded and _is_named(policy, recorded, recorded):
        return recorded
    if not is_ours(type(policy)):
        return None
    # A class from a script is stored in the model, and has no name to import it by.
    if own and own.__module__ != "__main__" and own.__qualname__ == policy_name(policy):
        return f"{own.__module__}.{own.__name__}"
    return network_of(policy) if network_of(policy) in NETWORKS else None


def _is_named(policy: BasePolicy, name: str, recorded: str | None) -> bool:
    if not is_dotted(name):
        return network_of(policy) == name
    named = import_class(name)
    # An extractor's name alone asks for no attention behind it, which `policy_name` would show.
    is_alone = policy_name(policy) == named.__name__ or name == recorded
    return named is type(policy) or (named is extractor_class(policy) and is_alone)


def _recorded_policy(model: Path) -> str | None:
    """The ``--policy`` of the run that holds the model."""
    try:
        return RunFolder.of_model(model).args.get("policy")
    except InputError:
        return None
