"""Telling which of an agent's own options mean yes and which no."""

import re
from typing import Any

_NO = re.compile(
    r"\b(no|not|n|nope|never|none|false|don.?t|won.?t|cannot|can.?t|stop\w*|halt\w*|hold|wait|skip\w*"
    r"|reject\w*|den(y|ied)|declin\w*|refus\w*|disapprov\w*|unapprov\w*|disallow\w*|dismiss\w*"
    r"|abort\w*|cancel\w*|block\w*|veto\w*|discard\w*|abandon\w*|defer\w*|postpon\w*|later"
    r"|nothing|nay|negative|disagree|terminat\w*|roll ?back|undo|revert|needs? (more )?work"
    r"|revis\w*|rework|redo|changes|send back|non|nein|nicht|nee|nej|não|nie|нет|rejet\w*|annul\w*"
    r"|ablehn\w*|abgelehnt|abbrechen|rechaz\w*|deneg\w*|rifiut\w*|rejeit\w*|afwijzen|отклон\w*)\b"
    r"|[❌✗✖👎🚫⛔]|拒绝|拒否|却下|いいえ|^否$"
)
_YES = re.compile(
    r"\W*(yes|y|ok|okay|true|approved?|accept(ed)?|allow|confirm(ed)?|continue|proceed|go)\W*"
)


def reads_as_no(option: Any) -> bool:
    """Whether a choice holds a word for no, and does not begin with a word for yes."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", str(option)).casefold()
    begins_with_yes = re.match(r"\W*(yes|approve)\b(?!.*\b(nothing|none|later)\b)", words)
    return option is not None and bool(_NO.search(words)) and not begins_with_yes


def reads_as_yes(option: Any) -> bool:
    return bool(_YES.fullmatch(str(option).casefold()))
