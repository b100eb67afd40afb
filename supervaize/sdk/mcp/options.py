"""What the gateway was told on its command line."""

import os
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from urllib.parse import urlsplit


@dataclass(frozen=True)
class Options:
    command: list[str]
    url: str | None
    headers: dict[str, str]
    allow: list[str]
    editable: list[tuple[str, str]]
    wait: float

    def allows(self, tool: str) -> bool:
        return any(fnmatchcase(tool, pattern) for pattern in self.allow)

    def editable_in(self, tool: str) -> list[str]:
        return [path for name, path in self.editable if name == tool]

    @property
    def folder(self) -> str | None:
        """Where a command runs, which decides what its relative paths mean."""
        return str(Path.cwd()) if self.command else None

    @property
    def environment(self) -> dict[str, str]:
        """The variables that a command gets."""
        names = os.environ if self.command else ()
        return {name: os.environ[name] for name in names if not name.startswith("SUPERVAIZE_")}

    @property
    def server_in_words(self) -> str:
        """The server's host or program. The rest of an address or command may hold a secret."""
        return str(urlsplit(self.url).hostname) if self.url else Path(self.command[0]).name
