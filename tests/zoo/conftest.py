import optuna
import pytest


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def short_trials(monkeypatch):
    """A search takes the least of each whole number, such as the length of a rollout."""
    suggest = optuna.Trial.suggest_int
    monkeypatch.setattr(optuna.Trial, "suggest_int", lambda trial, name, low, _: suggest(trial, name, low, low))
