"""The manual's pages, and the examples in them."""

import re

from tests.support.live import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
# Each program begins with a comment that names its file.
PROGRAMS = {
    code.split()[1]: code
    for page in PAGES
    for language, code in FENCE.findall(page.read_text())
    if language in ("python", "js", "ts")
}


def blocks(page, language):
    return [code for kind, code in FENCE.findall((ROOT / page).read_text()) if kind == language]
