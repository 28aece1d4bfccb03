"""What an undeclared write is about, from the fields that the journal kept of it."""

from collections.abc import Callable
from typing import NamedTuple

from msgspec.structs import replace

from twice.formats.attributes import UNKNOWN_KEY
from twice.formats.inference import vocabulary
from twice.formats.inference.choice import TRANSACTION, Chosen, Inference, Reference, infer
from twice.formats.inference.fields import (
    FRESH,
    HIDDEN,
    REST,
    TEXT,
    is_period,
    is_random,
    short_digest,
)
from twice.formats.inference.figures import UNSTATED, read_figure
from twice.formats.inference.inputs import DATE, IN_PASSING
from twice.formats.inference.names import read_name
from twice.formats.inference.purpose import MESSAGES, field_words, last_words, tells_someone
from twice.formats.profiles import Profiles
from twice_audit._ids import stable_id
from twice_audit._runs.own_names import own_names
from twice_audit._runs.spellings import plain_id
from twice_audit._runs.turns import Turn
from twice_audit.model.base import Money
from twice_audit.model.effects import Inferred, Request
from twice_audit.model.spans import Span

_STATUS = {"status", "state", "stage"}
# A field with one of these is known to tell two writes apart.
_TELLING = vocabulary.APPOINTED | vocabulary.CLOCK | _STATUS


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
    # The fields that `whole` leaves out because they seem to be made up.
    made_up: tuple[str, ...]
    # Set if only an unknown id makes it one-off. That may be a party's, so this has what else its
    # input names: another lot, say, or another month.
    occasion: tuple[str, ...] | None
    # Of what an app could not make up at each try, if it has other values too.
    outline: str | None
    # Whether one of those is the name that it gives to what it makes.
    has_own_name: bool
    # As `lasting`, however its references are spelled.
    respelled: str

    @property
    def wording(self) -> str | None:
        """Where little else tells two writes apart, their words do."""
        is_told = self.is_specific or (self.has_amount and self.has_references)
        return None if is_told else self.text


def inference_of(
    span: Span, profiles: Profiles, is_given: Callable[[str], bool] = lambda _: False
) -> Inference | None:
    if span.fields is None:
        return None
    chosen = profiles.chosen_fields(span.destination) or Chosen()
    profile = profiles.named(span.provider)
    if not chosen.units and (profile.units == "minor" or any(w.amount for w in profile.effects)):
        chosen = chosen._replace(units=profile.units)
    if chosen.amount is None and (span.kind in MESSAGES or tells_someone(span.path)):
        chosen = chosen._replace(amount="")
    found = infer(span.fields, span.path, chosen, is_given)
    write = profile.write(*span.destination) if span.subject and not chosen.references else None
    if write and span.subject and all(r.value != span.subject for r in found.references):
        field = write.subject.partition("|")[0] or "path"
        if read_name(field).meaning != "standing":
            subject = Reference(field, span.subject, "one-off")
            found = found._replace(references=(subject, *found.references))
    return found


def with_inference(
    request: Request, span: Span, profiles: Profiles, turn: Turn | None, tool: Span | None
) -> tuple[Request, Gist | None]:
    """Settings overrule a profile, and a profile overrules inference."""
    source = _Source(turn, tool)
    if not (found := inference_of(span, profiles, source.is_an_id)):
        return request, None
    chosen, amount = profiles.chosen_fields(span.destination), found.amount
    amount = amount if amount and amount.figure else None
    inferred = Money(amount.major, amount.currency or UNSTATED) if amount and amount.major else None
    write = profiles.named(span.provider).write(*span.destination)
    is_set = chosen is not None and any(each is not None for each in chosen[1:])
    money = inferred if is_set or not (request.money or (write and write.amount)) else request.money
    is_named = chosen is not None and chosen.references is not None
    # A person has said which the references are.
    given = [] if is_named else source.references(found)
    gist = _gist(found, span, given, source, has_amount=bool(amount or money), is_named=is_named)
    is_taken = span.status in (201, 202) or (span.answer == "done" and bool(gist.text))
    told = Inferred(
        references=tuple(
            (r.field, r.value if r.is_shown else "") for r in (*found.references, *given)
        ),
        amount_field=amount.field if amount else None,
        figure=amount.figure if amount else None,
        currency=amount.currency if amount else None,
        currency_field=amount.currency_field if amount else None,
        is_telling=gist.has_amount or gist.is_specific or is_taken,
    )
    subject = found.subject if is_named else request.subject or found.subject
    return replace(request, subject=subject, money=money, inferred=told), gist


def only_sets(span: Span) -> bool:
    """Whether it is a PATCH with nothing to add: no number, no text, and no list of operations."""
    if span.method != "PATCH" or not span.fields or span.status == 201 or span.key:
        return False
    sent = [field.partition("=")[::2] for field in span.fields if not field.startswith("path.")]
    return bool(sent) and not any(
        "*" in name or value[:1] == TEXT or read_figure(value) for name, value in sent
    )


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
        if value
        and (is_random(value) or (span.row_key and value[0] == HIDDEN))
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


class _Source:
    """Where a write's values come from, which says more than a name that is in no vocabulary."""

    def __init__(self, turn: Turn | None, tool: Span | None) -> None:
        self._marks = {each[1:]: each[0] for each in turn.ids} if turn else {}
        self._tool = tool if tool and tool.tool_call else None

    def references(self, found: Inference) -> list[Reference]:
        """Its details that are ids from the input."""
        if not self._marks:
            return []
        details = (detail.partition("=")[::2] for detail in found.details)
        return [
            Reference(name, value, "other")
            for name, value in details
            if read_name(name).meaning == "detail" and self.is_an_id(value)
        ]

    def is_an_id(self, value: str) -> bool:
        return bool(self._marks) and self._marks.get(short_digest(value), DATE) != DATE

    def gives(self, value: str) -> bool:
        """Whether the input or a model's arguments have it."""
        digest = short_digest(value)
        asked = (field.partition("=")[2] for field in (self._tool and self._tool.fields) or ())
        return digest in self._marks or any(short_digest(each) == digest for each in asked if each)

    def besides(self, references: list[Reference]) -> tuple[str, ...]:
        own = {short_digest(each.value) for each in references} if self._marks else set()
        named = (digest for digest, mark in self._marks.items() if mark != IN_PASSING)
        return tuple(sorted(set(named) - own))


def _gist(
    found: Inference,
    span: Span,
    given: list[Reference],
    source: _Source,
    *,
    has_amount: bool,
    is_named: bool,
) -> Gist:
    amount, known = found.amount, list(found.references)
    figure = amount and (str((amount.major or amount.figure).normalize()), amount.currency)
    named = {f"{each.field}={each.value}" for each in given}
    details = list(found.details)
    # What looks random, and was given by nobody.
    loose = [
        each
        for each in details
        if is_random(value := each.partition("=")[2]) and not source.gives(value)
        if each not in found.doubtful and not each.startswith(("path.", "where."))
        if read_name(each.partition("=")[0]).meaning == "detail"
    ]
    made_up: list[str] = []
    is_anchored = bool(given) or any(
        each.weight == "one-off" or (each.weight == "other" and source.is_an_id(each.value))
        for each in known
    )
    if is_anchored and has_amount and not is_named:
        own = [each for each in known if _is_its_own(each, found, span, source)]
        # These are still there only if it is the input that shows what its reference is.
        own_ids = [each for each in found.doubtful if not source.gives(each.partition("=")[2])]
        made_up = [*loose, *own_ids, *(f"{each.field}={each.value}" for each in own)]
        known = [each for each in known if each not in own]
        details = [each for each in details if each not in made_up]
    stated = stable_id(span.route, sorted(each[:2] for each in known))
    # No id of an effect may depend on which turn's input a reference is from.
    fixed = stable_id(stated, figure)
    every = [*known, *given]
    weights = {reference.weight for reference in every}
    # What has a balance is dealt with again and again.
    is_balance = amount and read_name(amount.field).words & vocabulary.CHANGE
    recurs = any(field_words(each.field) & vocabulary.RECURRING for each in known)
    is_for_a_period = bool(weights) and any(is_period(d.partition("=")[2]) for d in details)
    is_once = "one-off" in weights or (has_amount and is_for_a_period)
    may_be_once = has_amount and "other" in weights and not (is_balance or recurs or is_once)
    lasting = [d for d in details if d in named or (d not in found.doubtful and d not in loose)]
    status = [each for each in details if field_words(each) & _STATUS]
    outline, has_own_name = (None, False) if is_named else _outline(span, figure, found, source)
    plain = sorted((each.field, plain_id(each.field, each.value)) for each in known)
    return Gist(
        stated,
        stable_id(fixed, sorted(named)) if named else fixed,
        stable_id(fixed, details),
        stable_id(fixed, lasting if weights or (has_amount and lasting) else details),
        stable_id(found.texts) if found.texts else None,
        has_amount,
        has_references=bool(weights),
        is_specific=bool(weights - {"standing"}),
        is_one_off=is_once or may_be_once,
        status=stable_id(status) if status else None,
        made_up=tuple(made_up),
        occasion=source.besides(every) if may_be_once else None,
        outline=outline,
        has_own_name=has_own_name,
        respelled=stable_id(span.route, plain, figure, lasting),
    )


def _is_its_own(reference: Reference, found: Inference, span: Span, source: _Source) -> bool:
    """Whether it is an id for this one write, as a credit note's number is beside its invoice."""
    if reference.field.startswith(("path.", "where.")) or source.is_an_id(reference.value):
        return False
    if reference.weight == "other" and is_random(reference.value):
        return not source.gives(reference.value)
    words = read_name(reference.field).words - vocabulary.IDENTIFIER
    # A route that ends in `pay_invoice` makes a payment, and no invoice.
    made = set(last_words(span.path)).difference(vocabulary.ONE_OFF) | TRANSACTION
    made |= vocabulary.PAYING.intersection(last_words(span.path))
    return (
        reference != found.references[0]
        and reference.weight != "standing"
        and bool(words)
        and words <= made
    )


def _outline(
    span: Span, figure: object, found: Inference, source: _Source
) -> tuple[str | None, bool]:
    """It goes by no value's looks, so it holds where a made-up one happens not to look so."""
    references = {each.field: each for each in found.references}
    values = {name: each.value for name, each in references.items()}
    values |= (each.partition("=")[::2] for each in found.details)
    # A `name` that looks random, as a new machine's does, is no person's.
    for name in [n for n in references if is_random(values[n])]:
        if read_name(name).meaning == "personal":
            del references[name]
    parties = {name for name, each in references.items() if each.weight == "standing"}
    # Beside money and an id from the input, any other id or number may be a counter's.
    has_id = bool(figure) and any(source.is_an_id(values[name]) for name in values.keys() - parties)
    unsure = {
        name
        for name, value in values.items()
        if name not in parties
        and (has_id or (value[0] in HIDDEN + FRESH and name not in references))
        if name != REST and field_words(name).isdisjoint(_TELLING) and not is_period(value)
        if not source.gives(value)
    }
    # Beside money, a `name` is its payee's.
    own = () if figure and not has_id else own_names(values, span)
    names = {name for name in own if not source.is_an_id(values[name])}
    kept = sorted(each for each in values.items() if each[0] not in unsure | names)
    return stable_id(span.route, figure, kept) if unsure or names else None, bool(names)
