"""One list of middleware serves the pages and the API, in production too."""

import httpx
import pytest

SETTINGS = """
from supervaize.settings import *

MIDDLEWARE = [*MIDDLEWARE, "own_settings.stamp"]


def stamp(get_response):
    def respond(request):
        response = get_response(request)
        response["X-Stamp"] = "own"
        return response

    return respond
"""


@pytest.mark.once
def test_what_is_added_runs_for_the_api_too(own_site):
    (own_site.home / "own_settings.py").write_text(SETTINGS)
    key = own_site.workspace().bot.key
    own = {"DJANGO_SETTINGS_MODULE": "own_settings", "PYTHONPATH": str(own_site.home)}
    own_site.environment |= own
    own_site.serve("--no-workers")
    for path in ("/v1/jobs", "/admin/login/"):
        reply = httpx.get(own_site.url + path, headers={"Authorization": f"Bearer {key}"})
        assert (reply.status_code, reply.headers.get("X-Stamp")) == (200, "own")
