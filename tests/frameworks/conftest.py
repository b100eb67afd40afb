import pytest


@pytest.fixture
def office(live, tmp_path, monkeypatch):
    """A live workspace that this process's SDK points at, with an empty bank."""
    live.variables = {**live.bot.variables, "BANK": str(tmp_path / "bank")}
    for name, value in live.variables.items():
        monkeypatch.setenv(name, value)
    return live


@pytest.fixture
def approving(office):
    assert office.manager.put("/v1/policies/All", {"effect": "approve"}).ok
    return office
