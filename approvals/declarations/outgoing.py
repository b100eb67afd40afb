"""The HTTP request for an action, built from its declaration and its arguments alone."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from typing import Any
from urllib.parse import quote, urlencode, urlsplit

from approvals.actions import paths
from approvals.actions.tree import Node, Tree
from supervaize.protocol import exact_json, limits
from supervaize.protocol.declarations import RunSpec
from supervaize.protocol.errors import Invalid
from supervaize.protocol.values import format_decimal

PLACEHOLDER = re.compile(r"\{([^{}/]+)\}")
# A server reads these as no segment, or as a step up.
_NO_SEGMENT = ("", ".", "..")
_IN_QUERY = ("GET", "DELETE")


@dataclass(frozen=True)
class Outgoing:
    url: str
    content_type: str | None = None
    body: bytes = b""


def build(run: RunSpec, tree: Tree, *, at: str = "arguments") -> Outgoing:
    """Raises Invalid, naming an argument below `at`, for one that could not be sent as it is."""
    parts, in_query = urlsplit(run.url), run.method in _IN_QUERY
    in_path = set(PLACEHOLDER.findall(parts.path))
    for node in tree.root.walk():
        _require_named(node, at, as_form=in_query or run.encoding == "form")
    path = "/".join(_segment(template, tree.root, at) for template in parts.path.split("/"))
    others = {name: value for name, value in tree.root.value.items() if name not in in_path}
    form = urlencode([pair for name, value in others.items() for pair in _pairs(name, value)])
    query = "&".join(filter(None, [parts.query, form if in_query else ""]))
    url = parts._replace(path=path, query=query).geturl()
    if len(url) > limits.URL_LENGTH:
        raise Invalid.at(at, f"These make an address of over {limits.URL_LENGTH:,} characters.")
    if in_query:
        return Outgoing(url)
    if run.encoding == "form":
        return Outgoing(url, "application/x-www-form-urlencoded", form.encode())
    return Outgoing(url, "application/json", exact_json.dumps(others).encode())


def _require_named(node: Node, at: str, *, as_form: bool) -> None:
    """Refuse a member that the schema does not name, or that a form would read as another."""
    if node.parent is None or not isinstance(name := node.path[-1], str):
        return
    declared = node.parent.declared
    # As in Stripe's `metadata`. At the top, any such key would be a parameter.
    is_free = len(node.path) > 1 and isinstance(declared.get("additionalProperties"), dict)
    if not (is_free or name in declared.get("properties", ())):
        raise _fault(node, at, "The action's declaration has no such argument.")
    if as_form and (not name or "[" in name or "]" in name):
        raise _fault(node, at, "A key that is empty or has brackets cannot be sent in a form.")


def _segment(template: str, root: Node, at: str) -> str:
    nodes = [root.child(name) for name in PLACEHOLDER.findall(template)]
    for node in nodes:
        if not (isinstance(node.value, str) or exact_json.is_number(node.value)):
            raise _fault(node, at, "This goes into the address, so give a text or a number.")
        if node.value in _NO_SEGMENT:
            raise _fault(node, at, "This goes into the address, so it cannot be empty, . or ..")
    return PLACEHOLDER.sub(lambda found: quote(_as_text(root.value[found[1]]), safe=""), template)


def _pairs(key: str, value: Any) -> Iterator[tuple[str, str]]:
    """A value as a form's pairs. A form cannot say null, so that gives none."""
    if isinstance(value, dict | list):
        for name, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _pairs(f"{key}[{name}]", item)
    elif value is not None:
        yield key, _as_text(value)


def _as_text(value: Any) -> str:
    if isinstance(value, Decimal):
        return format_decimal(value)
    return value if isinstance(value, str) else exact_json.dumps(value)


def _fault(node: Node, at: str, cause: str) -> Invalid:
    return Invalid.at(paths.dotted((at, *node.path)), cause)
