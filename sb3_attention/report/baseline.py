"""Which method the others are compared with."""

import re
from collections.abc import Sequence

from sb3_attention.errors import InputError, did_you_mean
from sb3_attention.registry import ALGORITHMS, NETWORKS
from sb3_attention.runs.folder_names import words
from sb3_attention.runs.run import UNKNOWN, Run

_NETWORK_WORDS = "|".join(name.replace("-", " ") for name in NETWORKS if name != "baseline")
_ATTENTION = f"att(?:n|ention)?|transformer|cbam|{_NETWORK_WORDS}"
# From the surest to the least sure.
_PLAIN_NAMES = (
    rf"\b(baselines?|(no|without|wo) ?({_ATTENTION}))\b",
    r"\b(base|vanilla|plain|stock|default|control)\b",
    r"\b(mlp|cnn|naturecnn)(policy)?\b",
    f"^({'|'.join(' '.join(words(name)) for name in ALGORITHMS)})$",
)


def has_attention(run: Run) -> bool:
    """Whether its records, or else its label, say so."""
    if run.policy in NETWORKS:
        return run.policy != "baseline"
    name = " ".join(words(f"{run.label} {run.name}"))
    return bool(re.search(rf"\b({_ATTENTION})\b", re.sub(_PLAIN_NAMES[0], "", name)))


def choose_baseline(runs: Sequence[Run], asked: str | None, notes: list[str]) -> str | None:
    """Its label, or ``None`` if neither the user, the records nor a name says which it is."""
    labels = list(dict.fromkeys(run.label for run in runs))
    if asked is not None and asked not in labels:
        raise InputError(f"No method is labelled {asked!r}.{did_you_mean(asked, labels)} The labels are: {', '.join(labels)}.")
    if asked is not None or "baseline" in labels or len(labels) == 1:
        return asked or ("baseline" if "baseline" in labels else None)
    rivals = {run.algo for run in runs if run.name != "baseline"} or {"ppo"}
    recorded = [run for run in runs if run.name == "baseline"]
    best = min(recorded, key=lambda run: (run.lacks_history, run.algo not in rivals)).label if recorded else _by_name(runs)
    notes.append(
        f"{best} serves as the baseline. --baseline chooses another."
        if best
        else "No method's name says that it is the baseline, so each is compared with each. --baseline names one."
    )
    return best


def _by_name(runs: Sequence[Run]) -> str | None:
    names = {run.label: words(run.label) for run in runs if not has_attention(run) and (run.policy == UNKNOWN or run.labelled)}
    for pattern in _PLAIN_NAMES:
        if found := {label: set(name) for label, name in names.items() if re.search(pattern, " ".join(name))}:
            # Of cnn and cnn_wide, the first. Of cnn and mlp, neither.
            plainest = (label for label in found if all(found[label] < found[other] for other in found.keys() - {label}))
            return next(plainest, None)
    return None
