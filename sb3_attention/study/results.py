"""A finished study's report."""

from pathlib import Path

from sb3_attention.hyperparams_path import CONFS
from sb3_attention.report.document import Section
from sb3_attention.report.reference import PAPERS
from sb3_attention.report.write import write_report
from sb3_attention.runs.atari import game_of
from sb3_attention.runs.folder import STUDY_RECORD, RunFolder, read_record
from sb3_attention.study.job import has_ended
from sb3_attention.study.locks import locked


def write_results(root: Path) -> list[Section]:
    """Report on every finished run in the study's folder, so that seeds and games added in parts add up."""
    finished = [path.parent for path in sorted(root.glob(f"*/*/*/{STUDY_RECORD}")) if has_ended(read_record(path))]
    with locked(root / ".report.lock"):
        return write_report(finished, root / "report", published=_papers_of(finished))


def _papers_of(folders: list[Path]) -> list[str]:
    """The published figures for Atari runs on a paper's hyperparameters: that paper's, and the zoo's."""
    runs = [RunFolder.read(folder).args for folder in folders]
    confs = {Path(args.get("conf_file") or "").name for args in runs if game_of(str(args.get("env")))}
    papers = [name for name in PAPERS if CONFS[name].name in confs]
    return [*papers, "zoo"] if papers else []
