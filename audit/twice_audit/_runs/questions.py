"""Which requests that look like writes only ask, by their names, their answers and what follows."""

from collections import defaultdict
from collections.abc import Sequence
from decimal import Decimal

from msgspec.structs import replace

from twice.formats.inference import vocabulary
from twice.formats.inference.choice import Inference, infer
from twice.formats.inference.names import words_of
from twice.formats.inference.purpose import (
    asks,
    field_words,
    is_a_dry_run,
    is_paged,
    last_words,
    sounds_like_a_read,
    tells_someone,
)
from twice.formats.inference.verbs import acts, has_a_verb, only_asks
from twice_audit._runs.span_tree import SpanTree
from twice_audit.model.effects import Request
from twice_audit.model.spans import Span

_PAYEES = {"payee", "beneficiary", "recipient", "iban"}
_MADE = vocabulary.TELLING.union(vocabulary.ONE_OFF)


def changes_nothing(span: Span) -> bool:
    """Whether a write that nothing vouches for is, taken by itself, a question or a log line."""
    if not sounds_like_a_read(span.path, span.fields, span.status):
        return False
    if (
        asks(span.path)
        or is_a_dry_run(span.fields)
        or (not span.provider_id and span.outcome in ("applied", "refused"))
    ):
        return True
    if infer(span.fields or (), span.path).amount:
        return not (_has_a_payee(span) or _speaks_of_paying(span))
    # As a customer's `query` that opens a ticket.
    return _MADE.isdisjoint(last_words(span.path)[-1:]) or is_paged(span.fields)


def unanswered(reads: Sequence[Span], writes: Sequence[Span], tree: SpanTree) -> list[Span]:
    """Those named like a question that carry money and get no more than a receipt, or nothing.

    A check that leads up to a payment or to a gate is not among them.
    """
    found = []
    paid: _Payments | None = None
    for span in reads:
        if span.answer in ("mixed", "facts") or span.outcome == "refused" or not asks(span.path):
            continue
        if not (said := infer(span.fields or (), span.path)).amount:
            continue
        paid = paid or _Payments(writes)
        is_plain = _has_a_payee(span) or has_a_verb(last_words(span.path))
        names_a_thing = span.outcome == "applied" and any(
            each.weight != "standing" for each in said.references
        )
        is_weak = (names_a_thing or _speaks_of_paying(span)) and not _is_gated(span, tree)
        if (is_plain or is_weak) and not paid.has(said):
            found.append(span)
    return found


def before_a_payment(writes: Sequence[Span]) -> set[str]:
    """The ids of those that are told facts about money, which another write goes on to pay."""
    told = [span for span in writes if span.status == 200 and span.answer == "facts"]
    if not told or not (payments := [span for span in writes if _speaks_of_paying(span)]):
        return set()
    paid, last = _Payments(payments), max(span.start for span in payments)
    found = set()
    for span in told:
        is_a_deed = _speaks_of_paying(span) or acts("_".join(last_words(span.path)))
        may_be_one = span.start < last and not (is_a_deed or _has_a_payee(span))
        if may_be_one and paid.has(infer(span.fields or (), span.path)):
            found.add(span.id)
    return found


def with_question(request: Request, span: Span, *, has_amount: bool) -> Request:
    """With its answer's digest, if a write would hardly be given the same one twice."""
    name, is_a_tool = "_".join(last_words(span.path)), span.channel == "tool"
    if span.status not in (None, 200) or acts(name) or tells_someone(span.path):
        return request
    if span.answer != "facts" and (has_amount or not is_a_tool):
        return request
    may_pay = has_amount and not (is_a_tool or only_asks(name))
    return replace(request, question=span.answer_digest, may_pay=may_pay)


def _has_a_payee(span: Span) -> bool:
    return any(field_words(field) & _PAYEES for field in span.fields or ())


def _speaks_of_paying(span: Span) -> bool:
    return not vocabulary.PAYING.isdisjoint(words_of(span.path))


def _is_gated(span: Span, tree: SpanTree) -> bool:
    """Whether its own node paused, or one that came later."""
    own = tree.enclosing(span, "execution") or span
    return any(
        each.outcome == "interrupted" and (each.task == own.task or each.start > span.start)
        for each in tree.of_type("execution")
    )


class _Payments:
    """Looked up by amount and references, since a batch may pay thousands of equal amounts."""

    def __init__(self, writes: Sequence[Span]) -> None:
        self._made: dict[Decimal, list[Inference]] = defaultdict(list)
        self._named: dict[object, dict[tuple[str, ...], set[tuple[str, ...]]]] = {}
        for write in writes:
            if amount := (made := infer(write.fields or (), write.path)).amount:
                # A check and a payment may differ in their units.
                for figure in {amount.figure, amount.major or amount.figure / 100}:
                    self._made[figure].append(made)

    def has(self, checked: Inference) -> bool:
        """Whether one has its amount, and agrees with it in the references that both have."""
        if not checked.amount:
            return False
        shown = {each.field: each.value for each in checked.references if each.is_shown}
        figure = checked.amount.major or checked.amount.figure
        if (named := self._named.get((figure, *shown))) is None:
            named = self._named[figure, *shown] = defaultdict(set)
            for made in self._made[figure]:
                shared = {r.field: r.value for r in made.references if r.field in shown}
                named[tuple(shared)].add(tuple(shared.values()))
        return any(tuple(shown[f] for f in fields) in values for fields, values in named.items())
