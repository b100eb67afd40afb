"""`make typescript-types`: prints the TypeScript package's types, from the OpenAPI schema."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[3] / "supervaize/sdk/typescript"


def generated():
    with tempfile.TemporaryDirectory() as home:
        command = [sys.executable, "-m", "supervaize", "spectacular", "--format", "openapi-json"]
        schema = subprocess.check_output(command, env={**os.environ, "SUPERVAIZE_HOME": home})
        # The package writes its own routes, so it needs only their messages and records.
        file = Path(home, "openapi.json")
        file.write_text(json.dumps({**json.loads(schema), "paths": {}}))
        tool = PACKAGE / "node_modules/.bin/openapi-typescript"
        return subprocess.check_output([tool, file, "--default-non-nullable=false"], text=True)


if __name__ == "__main__":
    sys.stdout.write(generated())
