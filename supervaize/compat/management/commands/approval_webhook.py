import secrets
import sys
from typing import Any

from django.core.management import CommandError

from supervaize.compat.agentfield import approval_webhook
from supervaize.workspaces.commands import CommandGroup

_SHORTEST_SECRET = 16


class Command(CommandGroup):
    help = "Let an outside approval service decide a workspace's requests, or stop letting it."

    def add_verbs(self) -> None:
        enable = self.verb("enable", self.enable, "slug")
        enable.add_argument("--secret-stdin", action="store_true", help="use the service's secret")
        self.verb("disable", self.disable, "slug")

    def enable(self, slug: str, secret_stdin: bool, **_: Any) -> None:
        """Set a new secret. One made here is printed, once."""
        secret = sys.stdin.readline().strip() if secret_stdin else secrets.token_hex(32)
        if len(secret) < _SHORTEST_SECRET:
            raise CommandError(f"The secret needs at least {_SHORTEST_SECRET} characters.")
        approval_webhook.set_secret(self.operator(slug), secret)
        self.stdout.write("Enabled." if secret_stdin else secret)

    def disable(self, slug: str, **_: Any) -> None:
        """Forget the webhook's secret, so that no outside service can decide."""
        approval_webhook.set_secret(self.operator(slug), None)
        self.stdout.write("Disabled.")
