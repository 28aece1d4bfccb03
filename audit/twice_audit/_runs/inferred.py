"""What an undeclared write is about, from the fields that the journal kept of it."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from twice.formats.attributes import UNKNOWN_KEY
from twice.formats.inference import vocabulary
from twice.formats.inference.choice import Chosen, Inference, Reference, infer
from twice.formats.inference.fields import FRESH, HIDDEN, is_period, looks_random
from twice.formats.inference.figures import UNSTATED
from twice.formats.inference.names import read_name, words_of
from twice.formats.inference.purpose import (
    MESSAGES,
    asks,
    field_words,
    is_paged,
    last_words,
    sounds_like_a_read,
    tells_someone,
)
from twice.formats.profiles import Profiles
from twice_audit._ids import stable_id
from twice_audit.model.base import Money
from twice_audit.model.effects import Inferred, Request
from twice_audit.model.spans import Span

_PAYEES = {"payee", "beneficiary", "recipient", "iban"}
_MADE = vocabulary.TELLING.union(vocabulary.ONE_OFF)


class Gist(NamedTuple):
    """Digests of what a write says, without what changes between tries."""

    # Of its references; of those and its amount; of those and its other lasting fields.
    references: str
    core: str
    whole: str
    # The same, without ids that may have been made up, if it has other things to go by.
    lasting: str
    # Of its free text, if it has any.
    text: str | None
    has_amount: bool
    has_references: bool
    # Whether it names something other than a party.
    is_specific: bool
    # Whether it names something that is done once, so that any second write is a surprise.
    is_one_off: bool
    # Of the status that it sets, if it sets one.
    status: str | None

    @property
    def wording(self) -> str | None:
        """Where little else tells two writes apart, their words do."""
        is_told = self.is_specific or (self.has_amount and self.has_references)
        return None if is_told else self.text


def inference_of(span: Span, profiles: Profiles) -> Inference | None:
    if span.fields is None:
        return None
    chosen = profiles.chosen_fields(span.destination) or Chosen()
    profile = profiles.named(span.provider)
    if not chosen.units and (profile.units == "minor" or any(w.amount for w in profile.effects)):
        chosen = chosen._replace(units=profile.units)
    if chosen.amount is None and (span.kind in MESSAGES or tells_someone(span.path)):
        chosen = chosen._replace(amount="")
    found = infer(span.fields, span.path, chosen)
    write = profile.write(*span.destination) if span.subject and not chosen.references else None
    if write and span.subject and all(r.value != span.subject for r in found.references):
        field = write.subject.partition("|")[0] or "path"
        if read_name(field).meaning != "standing":
            subject = Reference(field, span.subject, "one-off")
            found = found._replace(references=(subject, *found.references))
    return found


def with_inference(request: Request, span: Span, profiles: Profiles) -> tuple[Request, Gist | None]:
    """Settings overrule a profile, and a profile overrules inference."""
    if not (found := inference_of(span, profiles)):
        return request, None
    chosen, amount = profiles.chosen_fields(span.destination), found.amount
    amount = amount if amount and amount.figure else None
    inferred = Money(amount.major, amount.currency or UNSTATED) if amount and amount.major else None
    write = profiles.named(span.provider).write(*span.destination)
    is_set = chosen is not None and any(each is not None for each in chosen[1:])
    money = inferred if is_set or not (request.money or (write and write.amount)) else request.money
    is_named = chosen is not None and chosen.references is not None
    gist = _gist(found, span, has_amount=bool(amount or money))
    told = Inferred(
        references=tuple((r.field, r.value if r.is_shown else "") for r in found.references),
        amount_field=amount.field if amount else None,
        figure=amount.figure if amount else None,
        currency=amount.currency if amount else None,
        currency_field=amount.currency_field if amount else None,
        is_telling=gist.has_amount or gist.is_specific,
    )
    subject = found.subject if is_named else request.subject or found.subject
    return replace(request, subject=subject, money=money, inferred=told), gist


def row_of(span: Span, profiles: Profiles) -> tuple[Span, str | None]:
    """For a write that sets a row or an address: its key, if that may be new at each try.

    Such an address is then no longer among the span's fields, since it is no reference.
    """
    fields = span.fields or ()
    if not fields:
        return span, None
    if span.row_key is None:
        key = [f for f in fields if f.startswith("path.")][-1:] * span.path.endswith("{id}")
    elif span.row_key == UNKNOWN_KEY:
        key = [fields[0]]
    else:
        key = [f for f in fields if f.partition("=")[0] in span.row_key.split(",")]
    made_up = [
        name
        for name, _, value in (field.partition("=") for field in key)
        if (value[:1] in HIDDEN + FRESH or looks_random(value))
        and read_name(name).meaning not in ("standing", "personal")
    ]
    if not made_up:
        return span, None
    rest = span if span.row_key else replace(span, fields=tuple(f for f in fields if f not in key))
    found = inference_of(rest, profiles)
    if not found or not found.amount or not found.references:
        return span, None
    if span.row_key:
        # An order's own id is a key that lasts.
        is_doubtful = not any(each.field in made_up for each in found.references)
    else:
        is_doubtful = any(each.weight == "one-off" for each in found.references)
    return (rest, stable_id(key)) if is_doubtful else (span, None)


def _gist(found: Inference, span: Span, *, has_amount: bool) -> Gist:
    amount, weights = found.amount, {reference.weight for reference in found.references}
    references = stable_id(span.route, sorted(each[:2] for each in found.references))
    figure = amount and (str((amount.major or amount.figure).normalize()), amount.currency)
    core = stable_id(references, figure)
    # What has a balance is dealt with again and again.
    is_balance = amount and read_name(amount.field).words & vocabulary.CHANGE
    names_a_thing = "other" in weights and not is_balance
    recurs = any(field_words(each.field) & vocabulary.RECURRING for each in found.references)
    is_for_a_period = bool(weights) and any(is_period(d.partition("=")[2]) for d in found.details)
    lasting = [each for each in found.details if each not in found.doubtful]
    status = [each for each in found.details if field_words(each) & {"status", "state", "stage"}]
    return Gist(
        references,
        core,
        stable_id(core, found.details),
        stable_id(core, lasting if weights or (has_amount and lasting) else found.details),
        stable_id(found.texts) if found.texts else None,
        has_amount,
        has_references=bool(weights),
        is_specific=bool(weights - {"standing"}),
        is_one_off="one-off" in weights
        or (has_amount and ((names_a_thing and not recurs) or is_for_a_period)),
        status=stable_id(status) if status else None,
    )


def changes_nothing(span: Span) -> bool:
    """Whether a write that nothing vouches for is a question or a log line."""
    return sounds_like_a_read(span.path, span.fields, span.status) and not _may_have_made_something(
        span
    )


def rehearsals(writes: Sequence[Span]) -> set[str]:
    """Those such as `/payouts/validate`, where `/payouts` is then sent the same. Oldest first."""
    asking = [s for s in writes if asks(s.path) and sounds_like_a_read(s.path, s.fields, s.status)]
    if not asking:
        return set()

    def payment(span: Span, path: str) -> object:
        found = infer(span.fields or (), path)
        references = frozenset(each.value for each in found.references)
        return span.host, path, references, found.amount and found.amount.figure

    sent = {payment(s, s.path.rstrip("/")): s.start for s in writes if s.fields}
    return {
        span.id
        for span in asking
        if span.role == "presumed"
        and sent.get(payment(span, span.path.rstrip("/").rpartition("/")[0]), 0) > span.start
    }


def _may_have_made_something(span: Span) -> bool:
    """Whether it was given an id, or got no answer, and speaks of a payment or of a new thing."""
    if not span.provider_id and span.outcome in ("applied", "refused"):
        return False
    fields = span.fields or ()
    if infer(fields, span.path).amount:
        has_payee = any(field_words(field) & _PAYEES for field in fields)
        return has_payee or not vocabulary.PAYING.isdisjoint(words_of(span.path))
    # As a customer's `query` that opens a ticket.
    is_made = not _MADE.isdisjoint(last_words(span.path)[-1:])
    return is_made and not asks(span.path) and not is_paged(span.fields)
