import pytest


@pytest.fixture(autouse=True)
def on_local_with_short_pauses(monkeypatch):
    monkeypatch.setenv("CHALK_BACKEND", "local")
    monkeypatch.setattr("chalk.jobs.retries._FIRST_PAUSE_S", 0.01, raising=False)
