"""Long texts, our own messages and times, as pages show them."""

import re
from datetime import datetime

from django.utils import formats, timezone
from django.utils.html import format_html
from django.utils.safestring import SafeString
from django.utils.text import Truncator

from supervaize.protocol.values import read_time
from supervaize.workspaces.masking import masked
from supervaize.workspaces.written import highlighted

_LEADING_KEY = re.compile(r"^(?:max_cases|max_cost|max_duration|stop_on_error): (.)")
_UTC_TIME = re.compile(r"(?<=start by )\d{4}-\d\d-\d\dT[\d:.]+(?:Z|\+00:00)")


def shortened(value: object, length: int) -> str:
    """The start of a text. It is masked first, or half of a secret could be left."""
    return Truncator(masked(str(value))[: 2 * length]).chars(length)


def plainly(message: str) -> str:
    """A message that we wrote for the API, without its leading key and with local times."""
    sentence = _LEADING_KEY.sub(lambda key: key[1].upper(), message)
    return _UTC_TIME.sub(lambda found: local_time(read_time(found[0])), sentence)


def local_time(when: datetime) -> str:
    return formats.date_format(timezone.localtime(when), "j M Y, H:i:s T")


def long_text(text: str) -> SafeString:
    return format_html('<pre class="long" tabindex="0">{}</pre>', highlighted(text))
