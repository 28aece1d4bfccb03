"""What a graph's input says of the work that it asks for, and what only of its own delivery."""

import re
from functools import lru_cache
from itertools import islice
from typing import Literal

from twice.formats.inference import vocabulary as v
from twice.formats.inference.fields import (
    ids_in,
    is_date,
    is_period,
    is_stamp,
    looks_random,
    short_digest,
)
from twice.formats.inference.names import Name, read_name

# event: it has the id of something that happens once. subject: that of an order or the like, or a
# party and a month. id: some other id, which a scheduled job may send each time. hint: only an
# amount, or an id with free text, which two requests may rightly share. party: only a customer or
# the like, which tells nothing unless money is sent.
Naming = Literal["event", "subject", "id", "hint", "party"]
# Each of an input's ids begins with one: it names the work; it is the date that the work is for; or
# it only occurs, as in free text.
OF_THE_WORK, DATE, IN_PASSING = "#", "@", "~"

_IDS = ("one-off", "other-id", "bare-id", "run-id", "fresh")
_DIGIT = re.compile("[0-9]")
_EVENT_ID = re.compile(r"'(evt|msg|wh)[-_]", re.IGNORECASE)
_READ = 2000
_MAX_IDS = 16
_FIELD = re.compile(r"""'([\w-]+)':(?!None|''|[{[])('[^']*'|"[^"]*"|[^,}]*)""")
_HOLDER = re.compile(r"'([\w-]+)':\{[^{}]*$")
# Such as Ev77, A-17, #12 or 104233, and no year, time or count.
# It begins at a digit and looks back, since that is many times quicker on prose.
_ID = re.compile(
    r"[0-9](?:(?<=[A-Za-z].)[0-9]|(?<=[A-Za-z][-_].)|(?<=#.)|[0-9]{4}|[0-9]{3}(?<!20[0-9]{2}))"
)


def naming(spelled: str) -> Naming | None:
    """None for a "yes" or a channel's name. `spelled` has each field as 'name':value."""
    spelled = spelled[:_READ]
    parts = _FIELD.split(spelled)
    between, values = parts[::3], parts[2::3]
    has_party = has_subject = has_text = has_id = has_hint = False
    for name, value in zip(parts[1::3], values, strict=True):
        read = read_name(name)
        # A job's name, such as "hourly-digest", is no id.
        is_id = read.meaning in _IDS and bool(_DIGIT.search(value)) and not is_of_delivery(name)
        is_id = is_id and (read.meaning != "fresh" or bool(read.words & v.IDENTIFIER))
        if is_id and (read.words & v.HAPPENING or _EVENT_ID.match(value)):
            return "event"
        has_party |= read.meaning == "standing"
        has_subject |= read.meaning == "one-off"
        has_text |= read.meaning == "text"
        has_id |= is_id
        has_hint |= is_id or read.amount_rank is not None
        is_prose = read.meaning in ("text", "detail") and value[:1] in "'\""
        has_hint |= is_prose and bool(_ID.search(value))
    has_period = has_party and any(is_period(value.strip("'\"")) for value in values)
    # Each message about a ticket has the ticket's id.
    if (has_subject and not has_text) or has_period:
        return "subject"
    if has_id and not has_text:
        return "id"
    # A message may be a bare string, or a role with its text.
    if has_subject or has_hint or _ID.search("".join(between)):
        return "hint"
    return "party" if has_party and not has_text and "[" not in spelled else None


def input_ids(spelled: str) -> tuple[str, ...]:
    """Short digests of its ids and dates, by which a write shows what it has from the input."""
    spelled = spelled[:_READ]
    found: dict[str, str] = {}
    # A message may be a bare string, or a role with its text.
    prose = [_FIELD.sub("", spelled)] if "[" in spelled or spelled[0] != "{" else []
    for field in _FIELD.finditer(spelled):
        if not _DIGIT.search(field[2]):
            continue
        name, value = field[1], field[2].strip("'\"")
        if name.lower() in v.IDENTIFIER and (holder := _HOLDER.search(spelled, 0, field.start())):
            name = f"{holder[1]}.{name}"
        read = read_name(name)
        if read.meaning == "text" or (read.meaning == "detail" and value.count(" ") > 1):
            prose.append(value)
            continue
        is_paid_for = _is_paid_for(read)
        is_private = read.meaning in ("personal", "secret") and not is_paid_for
        if is_private or is_of_delivery(name) or is_stamp(read, value):
            continue
        if is_date(value) or read.words & v.APPOINTED:
            found[value] = DATE
        elif is_paid_for or (
            read.meaning in ("one-off", "other-id") and not read.words & v.HAPPENING
        ):
            found[value] = OF_THE_WORK
        elif read.amount_rank is None and ids_in(value) == [value]:
            is_named = read.meaning == "detail" and (
                read.words & v.IDENTIFIER or not looks_random(value)
            )
            found.setdefault(value, OF_THE_WORK if is_named else IN_PASSING)
    words = (word for word in " ".join(prose).split() if not word.isalpha())
    for value in ids_in(" ".join(islice(words, 2 * _MAX_IDS))):
        # A longer number may be a phone's.
        if not (value.isdecimal() and len(value) > 7):
            found.setdefault(value, IN_PASSING)
    return tuple([mark + short_digest(value) for value, mark in islice(found.items(), _MAX_IDS)])


def _is_paid_for(read: Name) -> bool:
    """A policy's number counts as personal, and still says what a payment is for."""
    private = read.words & (v.PERSONAL | v.PERSONAL_WITH_NUMBER) - {"id"}
    is_a_thing = read.meaning == "standing" or (
        read.meaning == "personal" and private == {"policy"}
    )
    return is_a_thing and not read.words.isdisjoint(v.PAID_FOR)


@lru_cache(maxsize=1024)
def is_of_delivery(name: str) -> bool:
    """Whether a queue or a webhook's receiver sets this field anew at each delivery."""
    words = read_name(name).words
    is_counted_or_timed = words & v.HANDED_OVER and words & (v.CLOCK | {"count", "handle", "tag"})
    # A parcel's date of delivery is part of the job.
    is_a_date = "delivery" in words and words & v.CLOCK
    is_of_a_try = words & v.OF_A_TRY or words == {"span", "id"}
    return bool(is_of_a_try or (is_counted_or_timed and not is_a_date))
