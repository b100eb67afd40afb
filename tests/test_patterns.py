"""Every regular expression of ours takes time that is linear in its input."""

import ast
import importlib
import re
from pathlib import Path

import pytest

from approvals.files import VIEWABLE
from supervaize.operations.erasing import texts
from supervaize.workbench import search
from supervaize.workspaces.masking import Mask
from tests.support.backtracking import grows_faster_than_its_input

pytestmark = pytest.mark.once
ROOT = Path(__file__).parent.parent
FUNCTIONS = ("compile", "match", "fullmatch", "search", "sub", "split", "findall", "finditer")
# Examples of the patterns that are put together at run time.
MADE_FROM_DATA = {
    "approvals.files": b"|".join(VIEWABLE.values()),
    "approvals.policies.texts": r"[/\\]",
    "supervaize.operations.erasing.texts": texts._pattern_of("+1 111 111 1111").pattern,
    "supervaize.workbench.search": search._pattern("Société"),
    "supervaize.workspaces.masking": Mask({"a b/c": "A", "long \\ secret": "B"})._pattern.pattern,
}


def our_patterns():
    """Each pattern with its place, and whether it is only ever tried from a text's start."""
    files = [
        file
        for package in ("supervaize", "approvals", "cases", "scheduling")
        for file in (ROOT / package).rglob("*.py")
    ]
    sources = {file: file.read_text() for file in files}
    uses = r"(\w+)\.(?:search|sub|split|find\w+)\b"
    shared = {name for name in re.findall(uses, "".join(sources.values())) if name[0] != "_"}
    for file, source in sources.items():
        name = ".".join(file.relative_to(ROOT).with_suffix("").parts)
        tree = ast.parse(source) if "import re\n" in source else ast.Module([], [])
        searched = {*shared, *re.findall(uses, source)}
        named = {
            call: statement.targets[0].id
            for statement in tree.body
            if isinstance(statement, ast.Assign) and isinstance(statement.targets[0], ast.Name)
            for call in ast.walk(statement.value)
        }
        for call in ast.walk(tree):
            function = ast.unparse(call.func) if isinstance(call, ast.Call) else ""
            if function in (f"re.{one}" for one in FUNCTIONS):
                is_searched = named.get(call) in searched or call not in named
                anchored = not is_searched if function == "re.compile" else "match" in function
                yield f"{name}:{call.lineno}", compiled(name, call), anchored


def compiled(module, call):
    flags = call.args[1:] if call.func.attr == "compile" else []
    source = f"re.compile({', '.join(map(ast.unparse, [call.args[0], *flags]))})"
    is_plain = all(not isinstance(node, ast.Name) for node in ast.walk(call.args[0]))
    try:
        return eval(source, {"re": re} if is_plain else vars(importlib.import_module(module)))
    except NameError:
        assert module in MADE_FROM_DATA, f"{source} in {module} cannot be checked."
        return re.compile(MADE_FROM_DATA[module])


def test_no_pattern_of_ours_backtracks():
    patterns = list(our_patterns())
    slow = {
        place: text
        for place, pattern, anchored in patterns
        if (text := grows_faster_than_its_input(as_text(pattern), anchored=anchored))
    }
    assert len(patterns) > 60
    assert slow == {}


def as_text(pattern):
    is_bytes = isinstance(pattern.pattern, bytes)
    return re.compile(pattern.pattern.decode("latin-1")) if is_bytes else pattern


@pytest.mark.parametrize(
    ("pattern", "anchored"),
    [
        (r"[+-]?(\d+\.?\d*|\.\d+)", True),
        (r"<[^>]*>", False),
        (r"\s+$", False),
        (r"a.*b.*c", True),
        (r"x(\d+)(,?)(\d+)y", True),
    ],
)
def test_the_check_finds_patterns_that_do(pattern, anchored):
    assert grows_faster_than_its_input(re.compile(pattern), anchored=anchored)
