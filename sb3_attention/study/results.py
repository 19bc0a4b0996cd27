"""A finished study's report."""

from pathlib import Path

from sb3_attention.report.document import Section
from sb3_attention.report.write import write_report
from sb3_attention.runs.folder import STUDY_RECORD, read_record
from sb3_attention.study.job import has_ended
from sb3_attention.study.locks import locked


def write_results(root: Path) -> list[Section]:
    """Report on every finished run in the study's folder, so that seeds and games added in parts add up."""
    finished = [str(path.parent) for path in sorted(root.glob(f"*/*/*/{STUDY_RECORD}")) if has_ended(read_record(path))]
    with locked(root / ".report.lock"):
        return write_report(finished, root / "report")
