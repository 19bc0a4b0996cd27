"""Where the project's hyperparameter files are."""

from pathlib import Path

from sb3_attention.registry import normalise_name

_PACKAGE = Path(__file__).resolve().parent
# A wheel holds the folder inside the package; a checkout holds it beside the package.
HYPERPARAMS = (_PACKAGE if (_PACKAGE / "hyperparams").is_dir() else _PACKAGE.parent) / "hyperparams"

CONFS = {name: HYPERPARAMS / f"{name.replace('-', '_')}.yml" for name in ("asf", "self-attention", "action-queries")}
# Version 2 gave the papers' files Baselines' value loss, and ASF's the authors' diversity term and annealing.
CONF_VERSION = 2


def conf_as_of(conf: str, version: int) -> str:
    """What one of the project's files held at an earlier version. Any other file stays as it is."""
    earlier = HYPERPARAMS / f"v{version}" / Path(conf).name
    return str(earlier) if Path(conf).resolve() in CONFS.values() and earlier.exists() else conf


def named_conf(conf: str | None) -> Path | None:
    """The project's file that ``-conf`` names, if it names one."""
    return CONFS.get(normalise_name(conf or ""))
