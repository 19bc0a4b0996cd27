"""Makes a model file whose layers do not match an error."""

from typing import Any

from torch import nn


def refuse_mismatched_layers(module: nn.Module) -> None:
    """
    Keep SB3's ``load`` from ignoring layers of ``module`` that a file lacks.

    If torch's error mentions ``pi_features_extractor``, SB3 takes the file for one from before 1.7,
    and loads whatever fits. That name is an alias of ``features_extractor``, so report the latter.
    """
    module.register_load_state_dict_post_hook(_report_without_alias)


def _report_without_alias(_module: nn.Module, mismatches: Any) -> None:
    for keys in (mismatches.missing_keys, mismatches.unexpected_keys):
        keys[:] = dict.fromkeys(key.replace("pi_features_extractor", "features_extractor") for key in keys)
