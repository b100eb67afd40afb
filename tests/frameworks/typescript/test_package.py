"""The package as npm gives it, its types, and its pages in the manual."""

import json
import shutil
import subprocess

import pytest

from tests.frameworks.typescript.package import PACKAGE, generated
from tests.support.live import ROOT
from tests.support.manual import PROGRAMS

pytestmark = pytest.mark.frameworks

MISTAKES = """
import { Account, requiresApproval } from "supervaize";
import { z } from "zod";
const schema = z.object({ amount: z.int() });
const pay = requiresApproval({ id: "a", name: "pay", schema }, ({ amount }) => amount + 1);
const total: number = await pay({ amount: 1 });
// @ts-expect-error
await pay({ amount: "1" });
// @ts-expect-error
requiresApproval({ id: "a", schema, titel: "Pay" }, () => total);
// @ts-expect-error
await new Account().resolve("a", { user_id: "ada", decision: "aproved" });
"""
MY_APP = """
import type { LanguageModel } from "ai";
// @ts-expect-error
import { scripted } from "./model.js";
export const model: LanguageModel = scripted([[{ order: "1042", amount: 8990 }]]);
"""


def test_the_types_are_those_of_the_schema():
    is_current = (PACKAGE / "src/schema.ts").read_text() == generated()
    assert is_current, "Run `make typescript-types`."


def test_the_packed_example_runs_in_an_empty_folder(approving, tmp_path):
    source, empty = tmp_path / "source", tmp_path / "empty"
    shutil.copytree(PACKAGE, source, ignore=shutil.ignore_patterns("node_modules", "dist"))
    (source / "node_modules").symlink_to(PACKAGE / "node_modules")
    packed = subprocess.check_output(["npm", "pack", "--silent"], cwd=source, text=True).strip()
    empty.mkdir()
    subprocess.run(["npm", "install", "--offline", "--prefix", empty, source / packed], check=True)
    assert [one.name for one in (empty / "node_modules").glob("[!.]*")] == ["supervaize"]
    example = "node_modules/supervaize/examples/refund.js"
    options = {"program": "node", "variables": approving.variables, "cwd": empty, "stdout": -1}
    printed = approving.site.spawn(example, **options).stdout.read()
    assert printed == b"Refunded 89.90 for order 1042\n"


def test_the_manuals_programs_compile_and_run(office, app, node):
    programs = {name: PROGRAMS[name] for name in ("refund.ts", "report.ts", "with_ai_sdk.ts")}
    for name, code in (programs := programs | {"no.ts": MISTAKES, "my_app.ts": MY_APP}).items():
        (app / name).write_text(code)
    flags = ["--strict", "--module", "nodenext", "--target", "es2022", "--skipLibCheck"]
    subprocess.run([PACKAGE / "node_modules/.bin/tsc", *flags, *programs], cwd=app, check=True)

    def output(program, **decision):
        script = node(program)
        assert office.manager.decide(office.pending()[0], **decision).ok
        return script.stdout.read().decode()

    edit = {"decision": "approved", "arguments": {"amount": 6000}}
    assert output("refund.js", **edit) == "Paying 6000\nRefunded\n"
    assert node("refund.js").stdout.read() == b"Refunded\n"
    assert output("report.js", fields={"value": "card"}) == "card\n"
    paying, answer = output("with_ai_sdk.js", **edit).splitlines()
    assert (paying, "Its result: Refunded" in answer) == ("Paying 6000", True)


def test_the_manual_names_the_versions_that_are_tested():
    pinned = json.loads((PACKAGE / "package.json").read_text())["devDependencies"]
    page = (ROOT / "docs/reference/typescript.md").read_text()
    assert all(f"{name} {pinned[name.lower()]}" in page for name in ("TypeScript", "ai", "zod"))
