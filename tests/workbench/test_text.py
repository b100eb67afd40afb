"""What an agent wrote is shown as it was sent."""

import html
import re
from decimal import Decimal

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from supervaize.workbench import markdown
from supervaize.workbench.tables import data_table
from tests.support.clients import payment

pytestmark = [pytest.mark.once, pytest.mark.usefixtures("no_secrets")]


def as_read(markup):
    return html.unescape(re.sub("<[^>]*>", "", markup.replace("<br>", "\n")))


@pytest.mark.parametrize(
    "source",
    [
        "Pay 100\n200 is wrong",
        "3*4*5",
        "(a)*(b)*(c) and 2**3**4",
        "__init__ and _x_",
        "[note]: x",
        "SELECT count(*) FROM a WHERE n > (SELECT count(*) FROM b)",
        "delete logs/* and (*.bak*)",
        "Total 2 *3* 4",
        "| a |\n|---|\n| 1 | * |",
        "> 5000",
        "# of items",
        "- 20.00",
        "5. five\n9. nine",
        "007) seven",
        r"C:\*.csv and \\server",
        "&amp; &#49;",
        "Total\n---",
        "| a |\n|---|\n| 1 | 9000 |",
        '[pay](https://example.com "to Eve")',
        "`a\nb`",
        "[x](javascript:alert(1))",
    ],
)
def test_markdown_keeps_every_character(source):
    assert re.sub("\n+", "\n", as_read(markdown.render(source)).strip()) == source


def test_ordinary_markdown_is_still_rendered():
    rendered = markdown.render(
        "## Why\n**Bold**, *this* and `code`\n\n- [Bank](https://b.example/é)"
        "\n\n| a |\n|---|\n| 1 |"
    )
    for markup in (
        "<h3>Why</h3>",
        "<strong>Bold</strong>",
        "<em>this</em>",
        "<code>",
        "<td>1</td>",
    ):
        assert markup in rendered
    assert ">Bank</a> (https://b.example/é)" in rendered


@seed(1)
@settings(max_examples=300, database=None, deadline=None)
@given(
    st.lists(
        st.sampled_from([*"1a *_`|-#>[]()<!:.\\&\n", "\n\n", "12", "```", "https://a.b", "    "]),
        max_size=25,
    )
)
def test_no_markdown_loses_or_reorders_a_letter_or_a_digit(parts):
    source = "".join(parts)
    assert re.findall(r"[a-z0-9]", as_read(markdown.render(source))) == re.findall(
        r"[a-z0-9]", source
    )


def test_a_number_is_shown_in_full(bot, review, reviewer):
    small, large = Decimal("1E-7"), Decimal("1E+3")
    request = bot.ask(**payment(a=large, b=None), payload={"c": small}, options=[large, 5])
    page = review(request)
    assert "0.0000001" in page
    assert (
        re.findall(r"\dE[+-]", page.words + as_read(page.browser.get("/admin/").content.decode()))
        == []
    )
    assert "E+" not in data_table([large] * 10_001)
    assert "1 × 10^999999" in data_table(Decimal("1E+999999"))


def test_line_breaks_and_spaces_in_a_title_are_kept(bot, review):
    assert (
        "<h1><span class=text>Pay 1\n2  3</span></h1>"
        in review(bot.ask(title="Pay 1\n2  3")).markup
    )
