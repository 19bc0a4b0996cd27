"""What benchmark_results shows follows from its data."""

import pytest

from tests.commands import ROOT, cli

RESULTS = ROOT / "benchmark_results"


def assert_same(made, published, *names):
    for name in names:
        assert (made / name).read_text(encoding="utf-8") == (published / name).read_text(encoding="utf-8")


@pytest.mark.parametrize("source", ["asf", "self-attention", "zoo"])
def test_published_tables_are_the_commands(source, tmp_path):
    cli("report", "--published", source, "-o", tmp_path)
    assert_same(tmp_path, RESULTS / "published" / source, "report.md")
