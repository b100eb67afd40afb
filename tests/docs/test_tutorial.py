"""The tutorial, followed in a browser against the demo, with its own commands and values."""

import os
import re
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.support.browsing import log_in
from tests.support.live import ROOT
from tests.support.manual import PROGRAMS, blocks

pytestmark = pytest.mark.once

TUTORIAL = "docs/tutorial.md"


def fill_in_the_policy(page):
    rows = re.findall(r"^\| (.+) \| `(.+)` \|$", (ROOT / TUTORIAL).read_text(), re.MULTILINE)
    assert len(rows) == 9
    for labels, values in rows:
        for label, value in zip(labels.split(", "), values.split("`, `"), strict=True):
            if label == "What happens":
                page.get_by_label(value).check()
            elif label in ("Agent", "Comparison"):
                page.get_by_label(label).first.select_option(label=value)
            elif label in ("Currency", "Counted in"):
                page.get_by_label(label).first.select_option(value)
            else:
                page.get_by_label(re.compile(f"^{re.escape(label)}:?$")).first.fill(value)


def test_the_tutorial(own_site, visit, tmp_path):
    (tmp_path / "refund.py").write_text(PROGRAMS["refund.py"])
    printed = own_site.demo()
    variables = {name: printed[name] for name in ("SUPERVAIZE_URL", "SUPERVAIZE_API_KEY")}
    first, *small, third = "".join(blocks(TUTORIAL, "sh")[1:]).splitlines()
    paid, repeated, refused = blocks(TUTORIAL, "text")

    def run(line):
        return own_site.spawn(*line.split()[1:], variables=variables, stdout=-1, text=True)

    def press(name):
        page.get_by_role("button", name=name).click()

    page = visit(url=own_site.url)
    log_in(page, own_site.url, printed["Username"], printed["Password"])
    waiting = run(first)
    page.get_by_role("link", name="Refund order 1042?").click()
    page.get_by_label("Amount").fill("0")
    press("Approve")
    expect(page.get_by_text("Nothing was decided")).to_be_visible()
    page.get_by_label("Amount").fill("60.00")
    press("Approve")
    press("Confirm and approve")
    assert waiting.stdout.read() == paid
    assert run(first).stdout.read() == repeated

    page.get_by_role("link", name="Policies").click()
    page.get_by_role("link", name="New policy").click()
    fill_in_the_policy(page)
    press("Try it on recent requests")
    press("Save")
    expect(page.get_by_role("link", name="My small refunds")).to_be_visible()
    for line in small:
        assert run(line).stdout.read().startswith("The bank pays 45.00 EUR")

    waiting = run(third)
    page.goto("/admin/")
    page.get_by_role("link", name="Refund order 1045?").click()
    expect(page.get_by_text("budget of 100.00 EUR")).to_be_visible()
    page.get_by_label("Comment").fill("Ask for a receipt")
    press("Reject")
    assert waiting.stdout.read() == refused

    (commands,) = blocks("docs/how-to/start-a-recurring-job.md", "sh")
    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    shell = own_site.spawn("-ec", commands, program="sh", variables=path, stdout=-1, text=True)
    assert "mornings" in shell.stdout.read()
    assert shell.wait() == 0
