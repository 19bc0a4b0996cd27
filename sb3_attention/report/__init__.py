"""From episodes to scores, tables and plots. Does not import torch."""

from typing import TYPE_CHECKING

import lazy_loader

if TYPE_CHECKING:
    from sb3_attention.report.write import ReportWarning, read_runs, write_report

__all__ = ["ReportWarning", "read_runs", "write_report"]
# Imported on first use, so that `--help` does not wait for pandas and scipy.
__getattr__, __dir__, _ = lazy_loader.attach(__name__, submod_attrs={"write": __all__})
