import httpx
import pytest

from supervaize.sdk.client.connection import Connection
from supervaize.sdk.client.link import Link
from tests.support.tenant import in_process


@pytest.fixture
def connected(bot, monkeypatch):
    """Has the SDK's blocking calls reach this process's API, and so this test's database."""

    def forward(request):
        sent = request.method, request.url.raw_path.decode(), request.read()
        headers = {name.title(): value for name, value in request.headers.items()}
        headers.pop("Content-Length", None)
        response = in_process(*sent, headers)
        return httpx.Response(response.status_code, content=response.content)

    connection = Connection("http://testserver", bot.key, transport=httpx.MockTransport(forward))
    monkeypatch.setattr(Link, "connection", connection)
