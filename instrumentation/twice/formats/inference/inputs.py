"""Whether a graph's input names one piece of work, as a scheduled job's or a "yes" does not."""

import re

from twice.formats.inference.fields import is_period
from twice.formats.inference.names import read_name

_OF_ONE_PIECE = ("one-off", "other-id", "bare-id", "run-id")
_READ = 2000
_FIELD = re.compile(r"""'([\w-]+)':(?!None|''|[{[])('[^']*'|"[^"]*"|[^,}]*)""")
# Such as Ev77, A-17, #12 or 104233, and no year, time or count.
# It begins at a digit and looks back, since that is many times quicker on prose.
_ID = re.compile(
    r"[0-9](?:(?<=[A-Za-z].)[0-9]|(?<=[A-Za-z][-_].)|(?<=#.)|[0-9]{4}|[0-9]{3}(?<!20[0-9]{2}))"
)


def is_specific(spelled: str) -> bool:
    """`spelled` has each field as 'name':value, with text in quotes."""
    spelled = spelled[:_READ]
    has_party = has_period = False
    for name, value in _FIELD.findall(spelled):
        read = read_name(name)
        has_party |= read.meaning == "standing"
        has_period |= is_period(value.strip("'\""))
        if has_party and has_period:
            return True
        if read.meaning in _OF_ONE_PIECE or read.amount_rank is not None:
            return True
        if read.meaning in ("text", "detail") and value[:1] in "'\"" and _ID.search(value):
            return True
    # A message may be a bare string, or a role with its text.
    return bool(_ID.search(_FIELD.sub("", spelled)))
