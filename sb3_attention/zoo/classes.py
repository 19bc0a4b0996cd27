"""Classes that the hyperparameters name as text. The zoo imports only a dotted ``policy``."""

import ast
from collections.abc import Container
from typing import Any

from stable_baselines3.common.torch_layers import BaseFeaturesExtractor

from sb3_attention.errors import InputError, did_you_mean
from sb3_attention.policies.dotted import import_class, import_extractor, with_module
from sb3_attention.registry import find_policy, is_dotted
from sb3_attention.typed_values import BadValue
from sb3_attention.zoo.seam import ALGOS

EXTRACTOR = "features_extractor_class"


def read_policy(policy: str, algo: str) -> str:
    """The hyperparameter ``policy``: one of the algorithm's aliases, or a dotted name that can be imported."""
    aliases = ALGOS[algo].policy_aliases
    if policy in aliases:
        return policy
    try:
        name = find_policy(policy) if is_dotted(policy) else with_module(policy)
        import_class(name)
    except InputError as error:
        if not is_dotted(policy) and (meant := did_you_mean(policy, aliases)):
            raise BadValue("policy", policy, f"is no policy of {algo}.{meant}") from error
        raise BadValue("policy", policy, f"cannot be used. {error}".rstrip(".")) from error
    return name


def is_extractor(policy: str) -> bool:
    return is_dotted(policy) and issubclass(import_class(policy), BaseFeaturesExtractor)


def with_extractor_class(policy_kwargs: dict[str, Any]) -> dict[str, Any]:
    """A copy with the class in place of an extractor's name."""
    if not isinstance(name := policy_kwargs.get(EXTRACTOR), str):
        return policy_kwargs
    try:
        return policy_kwargs | {EXTRACTOR: import_extractor(name)}
    except InputError as error:
        raise BadValue(f"policy_kwargs.{EXTRACTOR}", name, f"cannot be used. {error}".rstrip(".")) from error


def quote_extractor(source: str, defined: Container[str]) -> str:
    """
    Python for ``policy_kwargs``, with quotes around an extractor's name that would otherwise be a ``NameError``.

    :param defined: The names with which it will be evaluated.
    """
    try:
        tree = ast.parse(source.strip(), mode="eval")
    except SyntaxError:
        return source
    bound = {node.arg for node in ast.walk(tree) if isinstance(node, ast.arg)}
    before = ast.dump(tree)

    def quoted(key: object, value: ast.expr) -> ast.expr:
        parts = ast.unparse(value).split(".")
        # Any spelling of the key, so that a wrong one gets its own message.
        is_name = "extractor" in str(key) and all(part.isidentifier() for part in parts)
        if not is_name or isinstance(value, ast.Constant) or parts[0] in defined or parts[0] in bound:
            return value
        return ast.Constant(".".join(parts))

    for node in ast.walk(tree):
        if isinstance(node, ast.keyword):
            node.value = quoted(node.arg, node.value)
        elif isinstance(node, ast.Dict):
            node.values = [quoted(getattr(key, "value", ""), value) for key, value in zip(node.keys, node.values, strict=True)]
    return source if ast.dump(tree) == before else ast.unparse(tree)
