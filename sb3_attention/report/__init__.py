"""From episodes to scores, tables and plots. Does not import torch."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__all__ = ["ReportWarning", "read_runs", "write_report"]

if TYPE_CHECKING:
    from sb3_attention.report.write import ReportWarning, read_runs, write_report
else:
    # Imported on first use, so that `--help` does not wait for pandas and scipy.
    def __getattr__(name: str) -> Any:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.write"), name)

    def __dir__() -> list[str]:
        return [*globals(), *__all__]
