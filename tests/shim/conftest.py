import pytest

from support.model_server import model_server


@pytest.fixture
def server(monkeypatch):
    """The scripted model server, which new clients use by default."""
    with model_server() as running:
        monkeypatch.setenv("OPENAI_BASE_URL", f"{running.url}/v1")
        monkeypatch.setenv("ANTHROPIC_BASE_URL", running.url)
        monkeypatch.setenv("OPENAI_API_KEY", "none")
        monkeypatch.setenv("ANTHROPIC_API_KEY", "none")
        yield running
