"""Which writes the guard covers, and how far two of them are the same request."""

from enum import IntEnum
from typing import cast

from twice._guard.works import named
from twice.formats import attributes as names
from twice.formats.claims import Likeness
from twice.formats.inference.choice import Chosen, Inference, infer
from twice.formats.inference.fields import FRESH, MENTIONED, REST
from twice.formats.inference.names import words_of
from twice.formats.inference.purpose import MESSAGES, last_words, sounds_like_a_read, tells_someone
from twice.formats.inference.vocabulary import PAYING
from twice.formats.otlp import Attributes
from twice.formats.profiles import Place, Profiles

# Yesterday's token is of no use to today's run.
_SIGNING_IN = frozenset(words_of("token login logout signin auth authenticate session refresh"))
# A body that is in no format that Twice reads.
_NAMELESS = "*="


class Match(IntEnum):
    """The closest first."""

    EXACT = 0
    # It differs only in what a re-run makes afresh.
    SAME = 1
    # It has the same references and money, in other words. Where it is sent from must decide.
    REWORDED = 2
    # It has the same references and money, or cannot be read, and may be another request.
    UNSURE = 3
    CHANGED = 4
    # Its body has no fields, and differs. Where it is sent from must decide.
    UNREAD = 5
    OTHER = 6


def place_of(said: Attributes) -> Place:
    verb = said.get(names.METHOD) or said.get(names.VERB)
    return str(verb), str(said.get(names.HOST) or ""), str(said.get(names.PATH) or "")


def is_guarded(said: Attributes, *, is_declared: bool) -> bool:
    """Not what only asks, nor what leaves the same when it is done again."""
    verb, _, path = place_of(said)
    if verb in ("PUT", "DELETE") or said.get(names.IDEMPOTENT):
        return False
    if said[names.ROLE] != "presumed":
        return said[names.ROLE] == "effect"
    if not _SIGNING_IN.isdisjoint(last_words(path)[-1:]):
        return False
    return is_declared or not sounds_like_a_read(path, _fields(said))


def likeness_of(said: Attributes, profiles: Profiles) -> tuple[Likeness, str]:
    """And its references and money in words. `said` are the attributes of its span."""
    place = place_of(said)
    own_key = said.get(names.KEY) if said.get(names.KEY_ORIGIN) == "app" else None
    content = str(said.get(names.CONTENT) or "")
    envelope = named(own_key, said.get(names.PORT), said.get(names.KEY_ACCOUNT) if own_key else 0)
    is_message = said.get(names.KIND) in MESSAGES or tells_someone(place[2])
    is_named_so = not is_message and not PAYING.isdisjoint(last_words(place[2]))
    if (fields := _fields(said)) is None or any(each.startswith(_NAMELESS) for each in fields):
        return Likeness(content, envelope, pays=is_named_so), ""
    chosen = profiles.chosen_fields(place) or Chosen()
    if chosen.amount is None and is_message:
        chosen = chosen._replace(amount="")
    found = infer(fields, place[2], chosen)
    amount = found.amount and (found.amount.figure.normalize(), found.amount.currency)
    references = sorted(each[:2] for each in found.references)
    subject = said.get(names.SUBJECT)
    is_told = any(each.weight != "standing" for each in found.references)
    made_up = [
        each
        for each in found.details
        if each in found.doubtful or (each.partition("=")[2][:1] == FRESH and each[:3] != REST)
    ]
    likeness = Likeness(
        content,
        envelope,
        core=named(references, subject, amount),
        details=named([each for each in found.details if each not in made_up]),
        text=named(found.texts),
        made_up="" if is_told else named(made_up),
        has_references=bool(references or subject),
        is_one_off=any(each.weight == "one-off" for each in found.references),
        pays=bool(amount) or is_named_so,
    )
    return likeness, _in_words(said, found)


def compare(first: Likeness, again: Likeness) -> Match:
    """Both are writes of one piece of work, to one route."""
    if first.content and first.content == again.content:
        return Match.EXACT if first.envelope == again.envelope else Match.SAME
    if not (first.core and again.core):
        is_unseen = not (first.content and again.content)
        return Match.UNSURE if is_unseen or again.pays else Match.UNREAD
    if first.core != again.core:
        is_telling = any(each.has_references or each.pays for each in (first, again))
        return Match.CHANGED if is_telling else Match.OTHER
    if first.details != again.details:
        return Match.UNSURE if again.pays else Match.OTHER
    if first.made_up != again.made_up:
        return Match.UNSURE if again.pays or first.text == again.text else Match.OTHER
    return Match.SAME if first.text == again.text else Match.REWORDED


def _fields(said: Attributes) -> tuple[str, ...] | None:
    return cast(tuple[str, ...] | None, said.get(names.FIELDS))


def _in_words(said: Attributes, found: Inference) -> str:
    shown = [each for each in found.references if each.is_shown][:3]
    words = [f"{each.field.removesuffix(MENTIONED)}={each.value}" for each in shown]
    if said.get(names.AMOUNT):
        words.append(f"{said[names.AMOUNT]} {said[names.CURRENCY]}")
    elif amount := found.amount:
        words.append(f"{amount.field}={amount.figure} {amount.currency or ''}".strip())
    return ", ".join(words)
