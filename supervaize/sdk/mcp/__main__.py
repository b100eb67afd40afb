"""The command line. It imports the gateway late, since the `mcp` package is an extra."""

import argparse
import os
import re
from functools import partial
from importlib import import_module
from importlib.util import find_spec

from supervaize.protocol.errors import Invalid
from supervaize.protocol.values import check_http_url
from supervaize.sdk.client.link import Link
from supervaize.sdk.mcp.options import Options


def main() -> None:
    parser = _parser()
    given = parser.parse_args()
    if bool(given.command) == bool(given.url):
        parser.error("Give the server's command after --, or its --url.")
    if given.header and not given.url:
        parser.error("--header needs --url.")
    if find_spec("mcp") is None:
        parser.error("Install the mcp extra first: supervaize-sdk[mcp] or supervaize[mcp].")
    try:
        Link().connection  # noqa: B018 - checks the address and the key
    except Invalid as error:
        parser.error(f"SUPERVAIZE_URL and SUPERVAIZE_API_KEY must be set. {error}")
    options = Options(
        given.command, given.url, dict(given.header), given.allow, given.editable, given.wait
    )
    import_module("supervaize.sdk.mcp.serving").run(options)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="supervaize-mcp",
        usage="%(prog)s [options] (-- COMMAND... | --url URL)",
        description="An MCP server in front of another, which has each tool call approved first.",
    )
    add = partial(parser.add_argument, action="append", default=[])
    add("--allow", metavar="PATTERN", help="tools that need no approval, such as 'read_*'")
    add("--editable", metavar="TOOL:PATH", type=_editable, help="what a reviewer may change")
    add("--header", metavar="NAME:VALUE", type=_header, help="for --url; ${VARIABLE} is filled in")
    parser.add_argument(
        "--wait", metavar="SECONDS", type=_seconds, default=45, help="for a decision (default 45)"
    )
    parser.add_argument("--url", type=_url, help="a server that speaks Streamable HTTP")
    parser.add_argument("command", nargs="*", help="a server on standard input and output")
    return parser


def _editable(text: str) -> tuple[str, str]:
    tool, _, path = text.partition(":")
    if not (tool and path):
        raise argparse.ArgumentTypeError("write it as TOOL:PATH, such as refund:amount")
    return tool, path


def _header(text: str) -> tuple[str, str]:
    for variable in re.findall(r"\$\{(\w+)}", text):
        if variable not in os.environ:
            raise argparse.ArgumentTypeError(f"the variable {variable} is not set")
    name, _, value = re.sub(r"\$\{(\w+)}", lambda found: os.environ[found[1]], text).partition(":")
    if not (name.strip() and value.strip() and value.isascii() and value.strip().isprintable()):
        raise argparse.ArgumentTypeError("write it as NAME:VALUE, in ASCII")
    return name.strip(), value.strip()


def _seconds(text: str) -> float:
    if not re.fullmatch(r"\d+(\.\d+)?", text):
        raise argparse.ArgumentTypeError("give a number of seconds, such as 45")
    return float(text)


def _url(text: str) -> str:
    try:
        return check_http_url(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


if __name__ == "__main__":
    main()
