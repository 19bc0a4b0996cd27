"""Where the project's hyperparameter files are."""

from pathlib import Path

from sb3_attention.registry import normalise_name

_PACKAGE = Path(__file__).resolve().parent
# A wheel holds the folder inside the package; a checkout holds it beside the package.
HYPERPARAMS = (_PACKAGE if (_PACKAGE / "hyperparams").is_dir() else _PACKAGE.parent) / "hyperparams"

CONFS = {path.stem.replace("_", "-"): path for path in sorted(HYPERPARAMS.glob("*.yml"))}


def named_conf(conf: str | None) -> Path | None:
    """The project's file that ``-conf`` names, if it names one."""
    return CONFS.get(normalise_name(conf or ""))
