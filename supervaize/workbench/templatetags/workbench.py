import secrets
from datetime import datetime
from decimal import Decimal
from typing import Any

from django import template
from django.conf import settings
from django.contrib.admin.views.main import PAGE_VAR, ChangeList
from django.forms import BoundField
from django.forms.widgets import ChoiceWidget
from django.utils import timezone
from django.utils.html import format_html
from django.utils.safestring import SafeString, mark_safe
from django.utils.text import capfirst
from django.utils.timesince import timesince, timeuntil
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from approvals.actions.diffs import MOST_CHANGES, Change
from approvals.actions.summary import summary
from supervaize.protocol.values import format_decimal, format_time, read_time
from supervaize.workbench import charts, line_diffs, markdown, tables, text
from supervaize.workspaces import written

register = template.Library()
register.simple_tag(lambda: secrets.token_hex(16), name="submission_id")
register.filter("shown", written.shown)
register.filter("plainly", text.plainly)
register.filter("summary", summary)
register.filter("duration", charts.duration)
register.filter("markdown", markdown.render)
register.filter("data_table", tables.data_table)

# A tone for the colour, and a sign, so that no state is told by colour alone.
_BADGES = {
    "queued": ("plain", "○", gettext_lazy("Queued")),
    "pending": ("waiting", "◷", gettext_lazy("Pending")),
    "awaiting": ("waiting", "◷", gettext_lazy("Awaiting")),
    "suspended": ("waiting", "◷", gettext_lazy("Waiting for a person")),
    "in_progress": ("busy", "▸", gettext_lazy("In progress")),
    "executing": ("busy", "▸", gettext_lazy("Executing")),
    "cancelling": ("plain", "⊘", gettext_lazy("Cancelling")),
    "cancelled": ("plain", "⊘", gettext_lazy("Cancelled")),
    "completed": ("good", "✓", gettext_lazy("Completed")),
    "failed": ("bad", "✕", gettext_lazy("Failed")),
    "approved": ("good", "✓", gettext_lazy("Approved")),
    "answered": ("good", "✓", gettext_lazy("Answered")),
    "rejected": ("bad", "✕", gettext_lazy("Rejected")),
    "request_changes": ("waiting", "↩", gettext_lazy("Changes requested")),
    "expired": ("plain", "⊘", gettext_lazy("Expired")),
    "approval": ("approval", "◆", gettext_lazy("Approval")),
    "clarification": ("busy", "?", gettext_lazy("Question")),
    "available": ("busy", "○", gettext_lazy("Not yet carried out")),
    "revoked": ("plain", "⊘", gettext_lazy("Revoked")),
    "withdrawn": ("plain", "↩", gettext_lazy("Withdrawn")),
    "frozen": ("bad", "■", gettext_lazy("Frozen")),
    "succeeded": ("good", "✓", gettext_lazy("Carried out")),
    "tool_error": ("bad", "!", gettext_lazy("The tool reported an error")),
    "running": ("busy", "▸", gettext_lazy("Being carried out")),
    "stranded": ("bad", "!", gettext_lazy("Stranded")),
    "unknown": ("bad", "!", gettext_lazy("Outcome unknown")),
    "started": ("good", "✓", gettext_lazy("Started")),
    "skipped": ("waiting", "⊘", gettext_lazy("Skipped")),
    "refused": ("bad", "✕", gettext_lazy("Cannot start")),
    "unmeetable": ("bad", "!", gettext_lazy("Cannot be met")),
    "unchecked": ("waiting", "!", gettext_lazy("Could not check")),
    "would_be_approved": ("good", "✓", gettext_lazy("Approved at once")),
    "would_be_rejected": ("bad", "✕", gettext_lazy("Rejected at once")),
    "would_be_pending": ("waiting", "◷", gettext_lazy("Goes to a person")),
    "would_be_refused": ("bad", "!", gettext_lazy("Cannot be asked")),
    "failing": ("bad", "!", gettext_lazy("Keeps failing")),
    "expiring": ("waiting", "!", gettext_lazy("Expires soon")),
    "idle": ("waiting", "!", gettext_lazy("Idle")),
    "online": ("good", "●", gettext_lazy("Online")),
    "offline": ("bad", "○", gettext_lazy("Offline")),
}


@register.filter
def badge(status: str) -> SafeString:
    tone, sign, label = _BADGES[status]
    markup = '<span class="badge {}"><span aria-hidden="true">{}</span> {}</span>'
    return format_html(markup, tone, sign, label)


def badge_label(status: str) -> str:
    return str(_BADGES[status][2]) if status in _BADGES else ""


@register.filter
def shortened(value: object, length: int) -> written.Written:
    return written.Written(text.shortened(value, length))


@register.inclusion_tag("workbench/_changes.html")
def changes_table(changes: list[Change]) -> dict[str, Any]:
    listed = [(change, _line_diff(change)) for change in changes[:MOST_CHANGES]]
    return {"changes": listed, "has_more": len(changes) > MOST_CHANGES}


def _line_diff(change: Change) -> SafeString | None:
    old, new = (node.value if node else "" for node in (change.before, change.after))
    is_comparable = change.before and change.after and line_diffs.can_compare(old, new)
    return line_diffs.draw(old, new) if is_comparable else None


@register.filter
def revealed(value: object) -> str:
    return written.revealed(str(value))


@register.filter
def revealing_choices(field: BoundField) -> BoundField:
    widget = field.field.widget
    if isinstance(widget, ChoiceWidget):
        widget.choices = [(value, revealed(label)) for value, label in widget.choices]
    return field


@register.filter
def moment(when: datetime | str) -> SafeString:
    when = read_time(when)
    return format_html('<time datetime="{}">{}</time>', format_time(when), text.local_time(when))


@register.filter
def relative(when: datetime) -> SafeString:
    seconds = (when - timezone.now()).total_seconds()
    if abs(seconds) < 60:
        words = _("in under a minute") if seconds > 0 else _("just now")
    elif seconds > 0:
        words = _("in %s") % timeuntil(when, depth=1 if seconds < 86_400 else 2)
    else:
        words = _("%s ago") % timesince(when, depth=1)
    markup = '<time datetime="{}" title="{}">{}</time>'
    return format_html(markup, format_time(when), text.local_time(when), words)


@register.filter
def cost(amount: Decimal) -> str:
    """A cost with two decimal places, and more only where they hold something."""
    whole, _point, fraction = format_decimal(amount).partition(".")
    return f"{whole}.{fraction.rstrip('0'):0<2}"


@register.filter
def with_headings(rows: list[list[str]], headers: list[dict[str, Any]]) -> list[SafeString]:
    """A list's rows. Each cell has its column's heading, which a phone shows beside it."""
    starts = [format_html('<td data-label="{}"', capfirst(header["text"])) for header in headers]
    pairs = (zip(cells, starts, strict=True) for cells in rows)
    return [
        mark_safe("".join(cell.replace("<td", start, 1) for cell, start in row)) for row in pairs
    ]


@register.simple_tag
def neighbouring_page(changelist: ChangeList, step: int) -> Any:
    number = changelist.page_num + step
    exists = 1 <= number <= changelist.paginator.num_pages
    return changelist.get_query_string({PAGE_VAR: number}) if exists else ""


@register.simple_tag
def ways_in() -> dict[str, bool]:
    password = settings.SUPERVAIZE_PASSWORD_LOGIN
    reset = password and bool(settings.SUPERVAIZE_SMTP)
    return {"password": password, "reset": reset, "sign_on": bool(settings.SUPERVAIZE_OIDC)}
