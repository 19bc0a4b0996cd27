import pytest


@pytest.fixture
def without_plots(monkeypatch):
    """They take most of a small report's time."""
    for name in ("curve_grid", "intervals"):
        monkeypatch.setattr(f"sb3_attention.report.plots.{name}", lambda *_: dict.fromkeys(["png", "pdf", "svg"], b""))
